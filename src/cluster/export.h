// The source's side of a move. It copies the slots' keys while they serve, sends their part of the
// log until little is left, freezes them, sends the rest, and gives them away in the map.
#pragma once

#include "cluster/member.h"

namespace winnow::cluster {

// If this throws std::runtime_error, the slots may be frozen, and the map may have changed.
void export_slots(Member& member, const Move& move);

}  // namespace winnow::cluster
