// Makes a replica a primary: it stops the others from helping the former one, fetches what they
// have beyond its own, and degrades its filters unless that is sure to be every acknowledged write.
#pragma once

#include <stop_token>

#include "replication/node.h"

namespace winnow::replication {

// On the role's thread, with the journal mirroring. If it throws, it can be done again.
void take_over(Node& node, const std::stop_token& task);

}  // namespace winnow::replication
