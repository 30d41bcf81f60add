// All instances of a server, in bounded memory: some by name, and the rest summed by type.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "keyspace/keyspace.h"
#include "metrics/instance.h"

namespace winnow {

// The label of a sum, which no key has.
inline constexpr std::string_view kRestLabel = "\\other";

struct Survey {
  // Half of the places go to the largest, and the others by urgency and then by size.
  // They are in that second order.
  std::vector<Instance> listed;
  // One for each type that has unlisted instances.
  std::vector<Instance> rest;
  // How many of all instances have each.
  std::array<uint64_t, kConcerns> concerns = {};
};

// Its gravest concern, but no number of full filters displaces one that is being rebuilt.
Concern urgency_of(const Instance& instance);

// Of the keys that hold `part_of_name`. It takes one stripe's shared lock at a time, briefly.
Survey take_survey(Keyspace& keyspace, size_t max_listed, std::string_view part_of_name = {});

}  // namespace winnow
