// What a server makes of another's standing. Each may wait for the disk, and throw
// std::runtime_error.
#pragma once

#include <string>

#include "replication/node.h"

namespace winnow::replication {

// Returns if this server leads, and may give that replica its own data in the place of the other's.
void admit_replica(Node& node, const Standing& theirs, const std::string& address);

// For a replica that has stored this server's term, and so helps no rival.
void settle_in(Node& node, const Role& theirs, const std::string& address);

// The other is taking over. If this server accepts, it has given up its lease and confirms
// nothing more to a lower term.
Standing answer_claim(Node& node, const Standing& theirs, const std::string& address);

}  // namespace winnow::replication
