// How a command writes to a layered filter.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>

#include "types/filter/filter_commands.h"
#include "types/layered/layered_value.h"

namespace winnow {

enum class Written : uint8_t {
  kYes,
  // The handler must return: it has replied, or moves to the background.
  kNo,
  // The key is locked exclusively, and holds no such filter.
  kNoFilter,
};

// Runs write(filter, host), beside other threads if it can. If that gives false, as for a filter
// that must grow, it runs again under the exclusive lock and must then do only what is left.
template <class V, class Write>
Written write_filter(Call& call, size_t items, Write write) {
  V* value = value_as<V>(call.keys.find(call.key));
  if (value != nullptr && !prepare_to_write(call, *value, value->is_slow_to_write(items)))
    return Written::kNo;
  if (!call.keys.is_exclusive()) {
    if (value != nullptr && is_shared_by_threads(call, value->filter())) {
      WritingHost host(call, V::kType, value->filter());
      if (write(value->filter(), host)) return Written::kYes;
      if (host.has_begun()) call.keys.never_give_up();
    }
    if (call.move_to_background_if(!call.keys.relock_exclusive())) return Written::kNo;
    value = value_as<V>(call.keys.find(call.key));
    if (value != nullptr && !prepare_to_write(call, *value, false)) return Written::kNo;
  }
  if (value == nullptr) return Written::kNoFilter;
  WritingHost host(call, V::kType, value->filter());
  write(value->filter(), host);
  return Written::kYes;
}

// The outcomes of one call's adds.
template <class V>
class Adds {
 public:
  Adds(Call& call, size_t items) : call_(call), outcomes_(items) {
    std::ranges::fill(outcomes(), AddOutcome::kNoRoom);
  }

  std::span<AddOutcome> outcomes() { return outcomes_.span(); }
  const Status& room() const { return room_; }

  // add_pending(filter, outcomes, host) is the filter's own.
  template <class AddPending>
  Written run(AddPending add_pending) {
    return write_filter<V>(call_, outcomes().size(), [&](auto& filter, FilterHost& host) {
      room_ = add_pending(filter, outcomes(), host);
      const auto is_refused = [](AddOutcome outcome) { return outcome == AddOutcome::kNoRoom; };
      if (room_ || !std::ranges::all_of(outcomes(), is_refused)) call_.keys.note_write(call_.key);
      return static_cast<bool>(room_);
    });
  }

  // The same, but a missing key gets a filter from plan(), if that gives one. False if the handler
  // must return.
  template <class AddPending, class Plan>
  bool run_or_create(AddPending add_pending, Plan plan) {
    const Written written = run(add_pending);
    if (written != Written::kNoFilter) return written == Written::kYes;
    const std::optional<Result<LayeredFilter::Blueprint>> blueprint = plan();
    const bool is_missing = call_.keys.find(call_.key) == nullptr;
    if (!is_missing || !blueprint) {
      call_.refuse_all(is_missing ? kNotFound : kWrongType);
      return false;
    }
    // If this moves the call, it runs again and finds the filter that it made.
    return install_value(call_, V::create(*blueprint, call_.keys.now(), call_.keys.budget())) &&
           run(add_pending) == Written::kYes;
  }

 private:
  Call& call_;
  Answers<AddOutcome> outcomes_;
  Status room_;
};

// A key that holds no V holds no item.
template <class V, class Values>
void find_values(const Call& call, Values values, std::span<bool> found) {
  const V* value = value_as<V>(call.keys.find(call.key));
  if (value == nullptr) return static_cast<void>(std::ranges::fill(found, false));
  ReadingHost host(call, value->filter());
  value->answer(found, [&] { return value->find(values, found, host); });
}

template <class V>
void query_items(Call& call, bool as_arrays) {
  reply_with_answers(call, ItemBatch(call, 2, as_arrays), [&](Items items, std::span<bool> found) {
    find_values<V>(call, items, found);
  });
}

// CF.DEL and CBF.DEL. It has replied unless it gives kNoFilter.
template <class V>
Written remove_items(Call& call) {
  const ItemBatch batch(call, 2, false);
  Answers<bool> removed(batch.items().size());
  const Written written = write_filter<V>(call, 0, [&](auto& filter, FilterHost& host) {
    filter.remove(batch.items(), removed.span(), host);
    call.keys.note_write(call.key);
    return true;
  });
  if (written == Written::kYes) call.reply.booleans<bool>(removed.span());
  return written;
}

// CF.COUNT and CBF.COUNT.
template <class V>
void count_items(Call& call) {
  const V* value = value_as<V>(call.keys.find(call.key));
  const ItemBatch batch(call, 2, false);
  if (value == nullptr) {
    for (size_t i = 0; i < call.run.size(); ++i) call.reply.count(0);
    return;
  }
  ReadingHost host(call, value->filter());
  if (batch.items().size() > 1) value->prefetch(batch.items());
  for (const std::string_view item : batch.items()) {
    uint64_t count = 1;
    bool found = false;
    value->answer({&found, 1}, [&] {
      count = value->filter().count(item, host);
      return count != 0 ? 1U : 0U;
    });
    call.reply.count(count);
  }
}

}  // namespace winnow
