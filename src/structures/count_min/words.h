// A Count-Min sketch's words, and their weighted sums in SIMD.
//
// A half of a word is a count up to kMaxSmallCount. Or both halves have their top bit set, and
// together hold one larger count for both cells. So a joined half compares above any small count.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace winnow::count_min {

inline constexpr uint32_t kMaxSmallCount = 0x7fff;
inline constexpr uint32_t kJoined = 0x80008000;
// Of a joined count. A wide sketch has the others in its second array.
inline constexpr uint32_t kWordBits = 30;

inline uint32_t joined_count(uint32_t word) {
  return (word & kMaxSmallCount) | (((word >> 16U) & kMaxSmallCount) << 15U);
}
inline uint32_t joined_word(uint32_t count) {
  return kJoined | (count & kMaxSmallCount) | ((count >> 15U) << 16U);
}

// `high` is null unless the sketch is wide.
struct Words {
  uint32_t* low;
  uint32_t* high;
};

struct Term {
  Words words;
  uint64_t weight;
};

// Sets the first `count` words of `sum`, whose counts can hold the result, and gives the highest
// count. `sum` may be one of the terms.
uint64_t add_up(std::span<const Term> terms, uint64_t count, Words sum);

}  // namespace winnow::count_min
