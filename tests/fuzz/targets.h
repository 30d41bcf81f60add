// The parsers that are fuzzed. Each check aborts on a finding.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace winnow::fuzz {

using Inputs = std::vector<std::string>;

struct Target {
  std::string_view name;
  void (*check)(std::string_view input);
  // Sound inputs for the mutations to start from.
  Inputs (*seeds)();
};

// RESP and command arguments.
std::span<const Target> request_targets();
// RESTORE, LOADCHUNK and Redis's HyperLogLog strings.
std::span<const Target> value_targets();
// The log, snapshots and the replication stream.
std::span<const Target> record_targets();

}  // namespace winnow::fuzz
