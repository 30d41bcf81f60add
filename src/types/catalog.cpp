#include "types/catalog.h"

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
  const auto add = [&](const ValueType& type, CommandGroup commands) {
    catalog.types.push_back(&type);
    catalog.command_groups.push_back(commands);
  };
  // Strings are the keyspace's plain bytes, and need no ValueType.
  catalog.command_groups.push_back(string_commands());
  add(BloomValue::kType, bloom_commands());
  // Their commands are the Bloom filter's.
  catalog.types.insert(catalog.types.end(), {&WindowValue::kType, &ImportedValue::kType});
  add(CuckooValue::kType, cuckoo_commands());
  add(CountingValue::kType, counting_commands());
  add(RangeValue::kType, range_commands());
  catalog.command_groups.insert(catalog.command_groups.end(),
                                {state_commands(), rebuild_commands()});
  add(CountMinValue::kType, count_min_commands());
  add(HyperLogLogValue::kType, hyperloglog_commands());
  add(TopKValue::kType, top_k_commands());
  add(TDigestValue::kType, t_digest_commands());
  add(SortedSetValue::kType, sorted_set_write_commands());
  catalog.command_groups.insert(
      catalog.command_groups.end(),
      {sorted_set_lookup_commands(), sorted_set_range_commands(), sorted_set_pop_commands(),
       sorted_set_algebra_commands(), sorted_set_expiry_commands()});
  add(VersionedMapValue::kType, versioned_map_commands());
  add(TrieValue::kType, trie_commands());
  catalog.command_groups.push_back(ordered_commands());
  catalog.command_groups.push_back(plan_commands());
  return catalog;
}

}  // namespace winnow
