// Austin Appleby's MurmurHash64A, which data from Redis was made with.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>

namespace winnow {

inline uint64_t murmur_64a(std::string_view bytes, uint64_t seed) {
  constexpr uint64_t kFactor = 0xc6a4a7935bd1e995;
  const auto fold = [](uint64_t word) { return word ^ (word >> 47U); };
  const auto load = [&]<class Word>(size_t at, Word word) -> uint64_t {
    std::memcpy(&word, bytes.data() + at, sizeof word);
    return word;
  };
  const size_t size = bytes.size();
  uint64_t hash = seed ^ (size * kFactor);
  for (size_t at = 0; at + 8 <= size; at += 8)
    hash = (hash ^ (fold(load(at, uint64_t{}) * kFactor) * kFactor)) * kFactor;
  // The last 1 to 7 bytes, by loads that overlap.
  if (const size_t rest = size % 8; rest != 0) {
    const auto placed = [&](size_t at, auto word) { return load(at, word) << (8 * at); };
    if (size > 8) {
      hash ^= load(size - 8, uint64_t{}) >> (64 - (8 * rest));
    } else if (size >= 4) {
      hash ^= placed(0, uint32_t{}) | placed(size - 4, uint32_t{});
    } else {
      hash ^= placed(0, uint8_t{}) | placed(size / 2, uint8_t{}) | placed(size - 1, uint8_t{});
    }
    hash *= kFactor;
  }
  return fold(fold(hash) * kFactor);
}

}  // namespace winnow
