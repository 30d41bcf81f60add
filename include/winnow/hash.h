// The item hash, XXH3-128. proto/hashing.md is its contract.
#pragma once

#include <cstdint>
#include <string_view>

namespace winnow {

struct Hash128 {
  uint64_t low;
  uint64_t high;
};

// Fixed, so that filters with equal parameters hold equal bytes.
inline constexpr uint64_t kDefaultSeed = 0;

Hash128 hash_item(std::string_view item, uint64_t seed = kDefaultSeed);

}  // namespace winnow
