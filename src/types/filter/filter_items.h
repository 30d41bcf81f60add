// How commands add, find and remove items, whatever the filter's type.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string_view>

#include "types/filter/filter_value.h"
#include "types/item_batch.h"

namespace winnow {

inline constexpr std::string_view kNotFound = "ERR not found";
inline constexpr std::string_view kStillLoading =
    "ERR filter is still loading: send its last chunks first";

inline Company company_of(const Call& call) {
  return call.server.settings.threads > 1 && !call.keys.is_exclusive() ? Company::kWriters
                                                                       : Company::kNone;
}

// The filter that the commands of these types may use. A rebuild or a repair can change a filter's
// type under its clients, so one that either may have touched serves the commands of all types.
inline FilterValue* usable_filter(const Call& call, ValueTypes types) {
  const Entry* entry = call.keys.find(call.key);
  Value* value = entry != nullptr ? entry->value() : nullptr;
  if (value == nullptr || std::ranges::find(types, &value->type()) != types.end())
    return static_cast<FilterValue*>(value);
  FilterValue* filter = as_filter(entry);
  if (filter == nullptr) return nullptr;
  const bool has_been_rebuilt = filter->life() != nullptr && filter->life()->newest_version != 1;
  return has_been_rebuilt || filter->is_degraded() ? filter : nullptr;
}

// For the commands that are Winnow's own, where another type is an error and not a 0. `filter` is
// what the command found at its key.
[[nodiscard]] inline bool refuse_other_type(Call& call, const FilterValue* filter) {
  const bool is_other = filter == nullptr && call.keys.find(call.key) != nullptr;
  if (is_other) call.refuse_all(kWrongType);
  return is_other;
}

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

enum class Written : uint8_t {
  kYes,
  // The handler must return: it has replied, or moves to the background.
  kNo,
  // The key is locked exclusively, and find() gave null.
  kNoFilter,
};

// Runs write(*find()), beside other threads if it can. If that gives false, as for a filter that
// must grow, both run again under the exclusive lock, and write() must then do only what is left.
template <class Find, class Write>
Written write_filter(Call& call, size_t items, Find find, Write write) {
  bool is_prepared = false;
  if (!call.keys.is_exclusive()) {
    // A lone event loop has nobody to share the filter with.
    const bool has_company = call.server.settings.threads > 1 || !call.is_on_event_loop;
    if (FilterValue* filter = has_company ? find() : nullptr) {
      if (!prepare_to_write(call, *filter, filter->is_slow_to_write(items))) return Written::kNo;
      if (filter->writes_in_parallel(company_of(call)) && write(*filter)) return Written::kYes;
      is_prepared = true;
    }
    if (call.move_to_background_if(!call.keys.relock_exclusive())) return Written::kNo;
  }
  FilterValue* filter = find();
  if (filter == nullptr) return Written::kNoFilter;
  if (!prepare_to_write(call, *filter, !is_prepared && filter->is_slow_to_write(items)))
    return Written::kNo;
  write(*filter);
  return Written::kYes;
}

// An outcome for each of so many items that are still to be added.
class Outcomes : public Answers<AddOutcome> {
 public:
  explicit Outcomes(size_t items) : Answers(items) {
    std::ranges::fill(span(), AddOutcome::kNoRoom);
  }
};

// FilterValue::add, for a call that cannot start again once it has added something.
Status add_to_version(FilterValue& version, const Additions& additions, const FilterWrite& write);

// Adds to every version. A missing filter is made by create(), unless that is empty. An error says
// why some outcomes are kNoRoom. Nothing, if the handler must return.
using CreateFilter = std::function<Result<OwnedValue>()>;
std::optional<Status> add_items(Call& call, ValueTypes types, const Additions& additions,
                                const CreateFilter& create);
// The same, with a reply for each item: whether it was new, or why it was refused.
void add_and_reply(Call& call, ValueTypes types, const ItemBatch& batch, const CreateFilter& create,
                   std::span<const int64_t> integers = {});

// query(items, found) answers the queries of a call.
template <class Query>
void reply_with_answers(Call& call, const ItemBatch& batch, Query query) {
  Answers<bool> found(batch.items().size());
  query(batch.items(), found.span());
  batch.reply<bool>(call.reply, found.span(), [&](auto some) { call.reply.booleans(some); });
}

// For both, a null filter holds no item.
void query_items(Call& call, const FilterValue* filter, bool as_arrays);
void count_items(Call& call, const FilterValue* filter);

// From the version that serves. It has replied unless it gives kNoFilter.
template <class Find>
Written remove_items(Call& call, const ItemBatch& batch, Find find) {
  Answers<bool> removed(batch.items().size());
  const Written written = write_filter(call, 0, find, [&](FilterValue& filter) {
    filter.remove(batch.items(), removed.span(), {call.keys, call.key, filter.type()});
    call.keys.note_write(call.key);
    return true;
  });
  if (written == Written::kYes)
    batch.reply<bool>(call.reply, removed.span(), [&](auto some) { call.reply.booleans(some); });
  return written;
}

}  // namespace winnow
