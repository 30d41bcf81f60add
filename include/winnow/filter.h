// What every membership filter takes and gives.
#pragma once

#include <cstdint>

#include "winnow/structure.h"

namespace winnow {

enum class AddOutcome : uint8_t { kPresent = 0, kAdded = 1, kNoRoom = 2 };

struct FilterParams {
  // Well above the chance that two 128-bit hashes collide, at any size that fits a machine.
  static constexpr double kMinError = 1e-20;
  // For cuckoo and window filters. It keeps a slot of the last possible layer within one load.
  static constexpr double kMinFingerprintError = 1e-10;
  static constexpr double kMaxError = 0.25;
  static constexpr uint64_t kMaxCapacity = uint64_t{1} << 46;
  static constexpr uint32_t kMaxExpansion = 32768;

  // Items that the first layer takes.
  uint64_t capacity = 100;
  // Bound on the false positive rate of the whole filter, however far it grows.
  double error = 0.01;
  // Each layer takes this many times the items of the one before. 0: the filter never grows.
  uint32_t expansion = 2;
  // 0: the size decides.
  uint32_t shards = 0;
  uint64_t seed = kDefaultSeed;

  bool operator==(const FilterParams&) const = default;
};

Status validate(const FilterParams& params);

}  // namespace winnow
