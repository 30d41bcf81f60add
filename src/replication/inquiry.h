// What a server that is taking over can conclude from the answers to its claim.
//
// Each acknowledged write is on the former primary and on a quorum of the roster's replicas. A
// server that has answered confirms nothing more to that primary. So if the primary has answered,
// or all replicas but fewer than a quorum, then no more can be acknowledged, and the answerer that
// is furthest has all that was.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "replication/messages.h"

namespace winnow::replication {

// By address.
using Answers = std::map<std::string, Standing>;

struct Inquiry {
  Inquiry(const Standing& own, const Answers& answers);

  // The newest that anybody has.
  Roster roster;
  // Who should answer, and has not.
  Addresses silent;
  // Who is further than this server, and how far. Empty if nobody is.
  std::string source;
  uint64_t position = 0;
  // Why an acknowledged write may be missing, even with the source's. Empty if none can be.
  std::string doubt;
  // As in Role.
  Addresses rivals;
  Roster former;
  // For so long a server that has not answered may still be answering reads.
  int64_t wait_millis = 0;
};

}  // namespace winnow::replication
