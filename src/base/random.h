#pragma once

#include <cstdint>
#include <random>

namespace winnow {

// Not to be guessed, and not repeated by another process.
inline uint64_t random_word() {
  std::random_device device;
  return std::uniform_int_distribution<uint64_t>()(device);
}

}  // namespace winnow
