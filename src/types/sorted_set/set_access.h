// How commands reach a sorted set, and what their replies share.
#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <span>

#include "types/ordered/ordered_commands.h"
#include "types/sorted_set/sorted_set_value.h"

namespace winnow {

// Each of these two gives false if the handler must return, to be called again. They may let the
// keys go meanwhile.
[[nodiscard]] bool lock_exclusively(Call& call);
// Afterwards no member of these keys has expired.
[[nodiscard]] bool remove_expired_members(Call& call, std::span<const Key> keys);

// Whether reading so many members is too much for an event loop, which takes `most` usual ones.
bool is_long(const SortedSetValue& set, size_t members, size_t most = OrderedValue::kMaxLoopEdits);
// For requests that each search every shard. The rest of the run comes again.
inline void limit_run(Call& call, const Shards& shards) {
  call.run =
      call.run.first(std::min(call.run.size(), OrderedValue::kMaxLoopEdits / shards.count()));
}

// The call's set, with no expired member; null if the key is missing. Empty if the handler must
// return.
std::optional<SortedSetValue*> open_set(Call& call);
// The same for a read that may be long. Off the event loop it keeps writers out by the key's lock:
// on a shard's, their event loops would sleep.
std::optional<SortedSetValue*> open_set_for_long_read(Call& call);

// Under the exclusive lock, once a Writer has ended: removes a plain set that is empty.
void finish_write(KeyAccess& keys, Key key, SortedSetValue& set);
// Whether erasing these ranks removes the key, which is quick at any size.
inline bool removes_key(const SortedSetValue& set, Ranks ranks) {
  return !set.is_reserved() && ranks.size() == set.shards().size();
}
void erase_ranks(KeyAccess& keys, Key key, SortedSetValue& set, Ranks ranks);

// Puts a set with the members that fill() adds in the place of the call's key, and replies with
// their count. A reserved set's shards are kept.
void store_members(Call& call, bool may_be_compact,
                   const std::function<Status(const std::function<Status(Members)>& add)>& fill);

enum class Scores : uint8_t {
  kNone,
  // Pairs in RESP3, and flat in RESP2.
  kByProtocol,
  kFlat,
  kPairs
};
void write_header(resp::ReplyWriter& reply, size_t members, Scores scores);
void write_members(resp::ReplyWriter& reply, Members members, Scores scores);
// Both, for some ranks of a set.
void write_range(resp::ReplyWriter& reply, const Shards& shards, Ranks ranks, bool is_reversed,
                 Scores scores);

}  // namespace winnow
