// It only plans. The servers carry out each move, so a run that is interrupted leaves nothing half
// done, and the next goes on from there.
#pragma once

#include <set>
#include <string>

#include "cli/cluster_view.h"

namespace winnow::cli {

using ShardIds = std::set<std::string>;

// Moves slots until all shards have as many, or with `leaving`, until those have none. Throws
// std::runtime_error if it gives up.
void spread_slots(ClusterView& cluster, const ShardIds& leaving = {});

}  // namespace winnow::cli
