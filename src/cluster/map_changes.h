// What an operator may do to the map. Each is one compare-and-swap, and throws std::runtime_error
// with the reason if it cannot be done. A shard is named by its id or by a server's address.
#pragma once

#include <string>

#include "cluster/member.h"

namespace winnow::cluster {

// Makes this server's group a shard. The first of a cluster gets all slots, and a later one none.
void join(Member& member);
// Takes the place of that shard, with whatever this server has of its keys.
void replace(Member& member, const std::string& shard);
// Removes a shard that has no slots.
void forget(Member& member, const std::string& shard);
// Begins to move slots of this server's shard.
void begin_move(Member& member, const std::string& target, const SlotSet& slots);
// Rolls back the move with that id, or with 0 any. False if there is none.
bool abort_move(Member& member, uint64_t move_id, const std::string& reason);
// Says where this shard's primary and replicas are, if the map has that wrong.
void announce(Member& member);

}  // namespace winnow::cluster
