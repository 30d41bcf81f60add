#pragma once

#include "cli/cluster_view.h"

namespace winnow::cli {

// Prints a table of the shards, and then throws std::runtime_error with what needs attention.
void show_status(ClusterView& cluster);

}  // namespace winnow::cli
