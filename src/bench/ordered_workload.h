// The data and the requests of the rows on sorted sets, versioned maps and tries.
#pragma once

#include <cstdint>
#include <string>

#include "bench/workload.h"

namespace winnow::bench {

// Member n belongs to key n mod keys.
std::string member_name(const Dataset& dataset, uint64_t number);
// The keys are missing.
void fill_ordered(const Target& target, const Dataset& dataset);
// Adds bring new members, unless the dataset has a universe. All else names preloaded ones.
Script build_ordered_round(const Workload& workload, uint64_t round);

}  // namespace winnow::bench
