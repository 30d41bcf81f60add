// What the commands that create, dump and load filters share.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>

#include "types/design.h"
#include "types/filter/filter_items.h"
#include "types/value_commands.h"

namespace winnow {

inline constexpr std::string_view kItemExists = "ERR item exists";
inline constexpr CommandFlags kAdds = kWrite | kGrows | kStartsShared;

// Null, with the reply written, unless the key holds a value of one of the types.
FilterValue* find_filter(Call& call, ValueTypes types);
template <class V>
V* find_filter(Call& call) {
  const ValueType* type = &V::kType;
  return static_cast<V*>(find_filter(call, {&type, 1}));
}

// A RESERVE command, whose filters are of `types`.
void reserve_filter(Call& call, ReadDesign read_design, ValueTypes types);

// From the bf-* settings.
FilterParams default_params(const Call& call);

// RedisBloom's commands word the same mistakes differently.
struct Complaints {
  std::string_view not_a_number;
  std::string_view out_of_range;
};
inline constexpr Complaints kBadErrorRate{
    "ERR bad error rate", "ERR error rate must be in the range (0.000000, 1.000000)"};
inline constexpr Complaints kBadCapacity{"ERR bad capacity",
                                         "ERR capacity must be in the range [1, 1073741824]"};
inline constexpr std::string_view kBadExpansion = "ERR expansion must be in the range [0, 32768]";
double read_error_rate(ArgReader& args, Complaints complaints);
uint64_t read_capacity(ArgReader& args, Complaints complaints);
uint32_t checked_expansion(ArgReader& args, int64_t expansion, std::string_view complaint);

struct Reservation {
  FilterParams params;
  Deadline deadline = std::nullopt;
};
// Reads SEED, SHARDS or EX. Anything else fails `args`.
void read_common_option(const Call& call, ArgReader& args, Reservation& reservation);
// The error rate, the capacity and the options, as BF.RESERVE has them. take_own() gives whether it
// has read an option that only this command has.
Reservation read_reservation(const Call& call, ArgReader& args,
                             const std::function<bool()>& take_own);

// Replies to SCANDUMP. After the last chunk comes an empty one, or with `ends_with_null` none.
void dump_chunk(Call& call, const FilterValue& filter, int64_t iterator, bool ends_with_null);
// Replies to LOADCHUNK, whose chunk is its last argument.
void load_chunk(Call& call, int64_t iterator, ValueTypes types);

}  // namespace winnow
