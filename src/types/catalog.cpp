#include "types/catalog.h"

#include <array>

#include "command/builtin/builtin_commands.h"
#include "types/bloom/bloom_commands.h"
#include "types/bloom/bloom_value.h"
#include "types/count_min/count_min_commands.h"
#include "types/count_min/count_min_value.h"
#include "types/counting/counting_commands.h"
#include "types/cuckoo/cuckoo_commands.h"
#include "types/hyperloglog/hyperloglog_commands.h"
#include "types/hyperloglog/hyperloglog_value.h"
#include "types/imported/imported_value.h"
#include "types/life/life_commands.h"
#include "types/ordered/ordered_commands.h"
#include "types/plan_command.h"
#include "types/range/range_commands.h"
#include "types/range/range_value.h"
#include "types/sorted_set/sorted_set_commands.h"
#include "types/sorted_set/sorted_set_value.h"
#include "types/string/string_commands.h"
#include "types/t_digest/t_digest_commands.h"
#include "types/t_digest/t_digest_value.h"
#include "types/top_k/top_k_commands.h"
#include "types/top_k/top_k_value.h"
#include "types/trie/trie_commands.h"
#include "types/trie/trie_value.h"
#include "types/versioned_map/versioned_map_commands.h"
#include "types/versioned_map/versioned_map_value.h"
#include "types/window/window_value.h"

namespace winnow {

Catalog full_catalog() {
  Catalog catalog{.types = {}, .command_groups = builtin_commands()};
  // Strings are the keyspace's plain bytes, and need no ValueType.
  catalog.command_groups.append_range(std::array{string_commands(), state_commands(),
                                                 rebuild_commands(), ordered_commands(),
                                                 plan_commands()});
  catalog.add(BloomValue::kType, {bloom_commands()});
  // Their commands are the Bloom filter's.
  catalog.add(WindowValue::kType, {});
  catalog.add(ImportedValue::kType, {});
  catalog.add(CuckooValue::kType, {cuckoo_commands()});
  catalog.add(CountingValue::kType, {counting_commands()});
  catalog.add(RangeValue::kType, {range_commands()});
  catalog.add(CountMinValue::kType, {count_min_commands()});
  catalog.add(HyperLogLogValue::kType, {hyperloglog_commands()});
  catalog.add(TopKValue::kType, {top_k_commands()});
  catalog.add(TDigestValue::kType, {t_digest_commands()});
  catalog.add(SortedSetValue::kType, {sorted_set_write_commands(), sorted_set_lookup_commands(),
                                      sorted_set_range_commands(), sorted_set_pop_commands(),
                                      sorted_set_algebra_commands(), sorted_set_expiry_commands()});
  catalog.add(VersionedMapValue::kType, {versioned_map_commands()});
  catalog.add(TrieValue::kType, {trie_commands()});
  return catalog;
}

}  // namespace winnow
