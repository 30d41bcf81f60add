#include "types/filter/filter_items.h"

#include <spdlog/spdlog.h>

#include <vector>

#include "base/text.h"
#include "types/value_commands.h"

namespace winnow {
namespace {

bool is_pending(AddOutcome outcome) { return outcome == AddOutcome::kNoRoom; }

// One call's adds. Between its two holds of the key, a rebuild may begin or end.
class Adder {
 public:
  Adder(Call& call, const Additions& additions) : call_(call), additions_(additions) {}

  Status take_room() { return is_settled_by_next_ ? Status{} : std::move(room_); }

  // False if some items need the exclusive lock, or were refused.
  bool add_to(FilterValue& filter) {
    if (filter.life() != nullptr) {
      // The version that took the items first has been committed since.
      if (filter.version() == next_version_ && take_next_outcomes()) return true;
      if (!add_to_next_version(filter)) return false;
    }
    room_ = add_to_version(filter, additions_, {call_.keys, call_.key, filter.type()});
    return static_cast<bool>(room_);
  }

 private:
  // It gets every item, and before the version that serves. So whatever a client has seen added is
  // in both.
  bool add_to_next_version(FilterValue& filter) {
    const Rebuild* rebuild = filter.rebuild();
    if (rebuild == nullptr || rebuild->has(Rebuild::kHasFailed)) return true;
    const bool is_shared = !call_.keys.is_exclusive();
    if (is_shared && !rebuild->next->writes_in_parallel(company_of(call_))) return false;
    const uint64_t version = filter.life()->newest_version;
    if (std::exchange(next_version_, version) != version)
      next_outcomes_.assign(additions_.items.size(), AddOutcome::kNoRoom);
    if (std::ranges::none_of(next_outcomes_, is_pending)) return true;
    const Status room = add_to_version(
        *rebuild->next,
        {additions_.items, next_outcomes_, Repeats::kCountedAsNew, additions_.integers},
        {call_.keys, call_.key, filter.type(), true});
    if (room || is_shared) return static_cast<bool>(room);
    // To refuse the add would let a rebuild that is too small stop the source's writes.
    constexpr size_t kMaxShownBytes = 128;
    spdlog::warn("The rebuild of '{}' has failed, since version {} refused an add: {}",
                 printable(call_.key.name.substr(0, kMaxShownBytes)), version,
                 room.error().message);
    filter.fail_rebuild({call_.keys, call_.key, filter.type()});
    return true;
  }

  // Gives whether that settles all items.
  bool take_next_outcomes() {
    for (size_t i = 0; i < next_outcomes_.size(); ++i) {
      if (is_pending(additions_.outcomes[i])) additions_.outcomes[i] = next_outcomes_[i];
    }
    return is_settled_by_next_ = std::ranges::none_of(additions_.outcomes, is_pending);
  }

  Call& call_;
  const Additions& additions_;
  Status room_;
  bool is_settled_by_next_ = false;
  uint64_t next_version_ = 0;
  std::vector<AddOutcome> next_outcomes_;
};

}  // namespace

Status add_to_version(FilterValue& version, const Additions& additions, const FilterWrite& write) {
  Status room = version.add(additions, write);
  if (room || !std::ranges::all_of(additions.outcomes, is_pending)) {
    write.keys.note_write(write.key);
    write.keys.never_give_up();
  }
  return room;
}

std::optional<Status> add_items(Call& call, ValueTypes types, const Additions& additions,
                                const CreateFilter& create) {
  Adder adder(call, additions);
  while (true) {
    const Written written = write_filter(
        call, additions.items.size(), [&] { return usable_filter(call, types); },
        [&](FilterValue& filter) { return adder.add_to(filter); });
    if (written == Written::kYes) return adder.take_room();
    if (written == Written::kNo) return std::nullopt;
    const bool is_missing = call.keys.find(call.key) == nullptr;
    if (!is_missing || !create) {
      call.refuse_all(is_missing ? kNotFound : kWrongType);
      return std::nullopt;
    }
    // If the call then moves to the background, it runs again and finds the filter that it made.
    if (!install_value(call, create())) return std::nullopt;
  }
}

void add_and_reply(Call& call, ValueTypes types, const ItemBatch& batch, const CreateFilter& create,
                   std::span<const int64_t> integers) {
  Outcomes outcomes(batch.items().size());
  const auto room = add_items(
      call, types, {batch.items(), outcomes.span(), Repeats::kCountedAndTold, integers}, create);
  if (!room) return;
  batch.reply<AddOutcome>(call.reply, outcomes.span(), [&](std::span<const AddOutcome> some) {
    if (*room) return call.reply.booleans(some);
    for (const AddOutcome outcome : some) {
      is_pending(outcome) ? call.reply.error(room->error())
                          : call.reply.boolean(outcome == AddOutcome::kAdded);
    }
  });
}

void query_items(Call& call, const FilterValue* filter, bool as_arrays) {
  reply_with_answers(call, ItemBatch(call, 2, as_arrays), [&](Items items, std::span<bool> found) {
    if (filter == nullptr) return static_cast<void>(std::ranges::fill(found, false));
    filter->answer(found, [&] { return filter->find(company_of(call), items, found); });
  });
}

void count_items(Call& call, const FilterValue* filter) {
  const ItemBatch batch(call, 2, false);
  if (filter != nullptr && batch.items().size() > 1) filter->prefetch(batch.items());
  for (const std::string_view item : batch.items()) {
    uint64_t count = filter != nullptr ? 1 : 0;
    if (bool found = false; filter != nullptr) {
      filter->answer({&found, 1}, [&] {
        count = filter->count(company_of(call), item);
        return count != 0 ? 1U : 0U;
      });
    }
    call.reply.count(count);
  }
}

}  // namespace winnow
