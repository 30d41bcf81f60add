// Which stream of changes a journal holds. A position alone cannot say, since two servers may each
// have gone on from the same one. So a primary starts a branch whenever it starts to lead, and its
// replicas copy the list of them.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace winnow::replication {

struct Branch {
  // Random.
  uint64_t id = 0;
  // It ends where the next starts.
  uint64_t start = 0;
};
// Oldest first. A replica may have yet to reach the last ones. Empty for data of unknown descent.
using Lineage = std::vector<Branch>;

Lineage branched(Lineage lineage, uint64_t position);

struct Place {
  Lineage lineage;
  uint64_t position = 0;
  // The changes before this are known to have been acknowledged. Later ones may have been.
  uint64_t acknowledged = 0;
};

// Up to where the two hold the same changes. Empty if they are unrelated.
std::optional<uint64_t> shared_position(const Place& a, const Place& b);
// Whether a related `other` has writes that `primary` lacks, and that may have been acknowledged.
// Those past the start of one of the primary's own branches were given up knowingly.
bool lacks_writes_of(const Place& primary, const Place& other);

}  // namespace winnow::replication
