// What the commands of all filters share.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string_view>

#include "types/design.h"
#include "types/filter/filter_value.h"
#include "types/item_batch.h"
#include "types/value_commands.h"

namespace winnow {

inline constexpr std::string_view kNotFound = "ERR not found";
inline constexpr std::string_view kItemExists = "ERR item exists";
inline constexpr std::string_view kStillLoading =
    "ERR filter is still loading: send its last chunks first";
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

// False if the handler must return: it has replied, or moves to the background.
[[nodiscard]] inline bool prepare_to_write(Call& call, const FilterValue& filter, bool is_slow) {
  if (filter.is_loading()) {
    call.refuse_all(kStillLoading);
    return false;
  }
  if (call.move_to_background_if(is_slow)) return false;
  if (is_slow) filter.warm_up();
  return true;
}

// One reply for each: whether it was new, or why `room` refused it.
void write_outcomes(resp::ReplyWriter& reply, std::span<const AddOutcome> outcomes,
                    const Status& room);
void reply_with_outcomes(Call& call, const ItemBatch& batch, std::span<const AddOutcome> outcomes,
                         const Status& room);

// query(items, found) answers the queries of a call.
template <class Query>
void reply_with_answers(Call& call, const ItemBatch& batch, Query query) {
  Answers<bool> found(batch.items().size());
  query(batch.items(), found.span());
  batch.reply<bool>(call.reply, found.span(), [&](auto some) { call.reply.booleans(some); });
}

// For the queries that are Winnow's own, where another type is an error and not a 0.
template <class V>
[[nodiscard]] bool refuse_other_type(Call& call) {
  const Entry* entry = call.keys.find(call.key);
  const bool is_other = entry != nullptr && value_as<V>(entry) == nullptr;
  if (is_other) call.refuse_all(kWrongType);
  return is_other;
}

// Replies to SCANDUMP. After the last chunk comes an empty one, or with `ends_with_null` none.
void dump_chunk(Call& call, const FilterValue& filter, int64_t iterator, bool ends_with_null);
// Replies to LOADCHUNK, whose chunk is its last argument.
void load_chunk(Call& call, int64_t iterator, ValueTypes types);

}  // namespace winnow
