// The forms of a HyperLogLog's registers. kernels.h has the dense ones.
//
// The sparse one is 16-bit words. A page is 1,024 registers, and a word for each says
// where it ends. Then come the set registers in order, each as the low 16 bits of its Register.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "structures/hyperloglog/kernels.h"
#include "winnow/hyperloglog.h"

namespace winnow {
namespace hll {

inline size_t padded_registers(uint32_t precision) {
  return std::max(kGroupRegisters, size_t{1} << precision);
}
inline size_t dense_bytes(uint32_t precision) { return padded_registers(precision) / 4 * 3; }
inline size_t pages(uint32_t precision) { return ((size_t{1} << precision) + 1023) / 1024; }
// The sparse form takes up to a third of the dense one's memory.
inline size_t max_sparse_size(uint32_t precision) {
  return (dense_bytes(precision) / 3 / sizeof(uint16_t)) - pages(precision);
}

}  // namespace hll

// A byte for each register.
class HyperLogLog::Ranks {
 public:
  explicit Ranks(uint32_t precision)
      : precision_(precision), ranks_(hll::padded_registers(precision)) {}
  // Their union.
  explicit Ranks(Sources sources);

  uint32_t precision() const { return precision_; }
  uint8_t* data() { return ranks_.data(); }
  const uint8_t* data() const { return ranks_.data(); }
  size_t size() const { return ranks_.size(); }
  hll::Histogram histogram() const;

 private:
  void fold(uint32_t from_precision, size_t index, uint8_t rank);

  uint32_t precision_;
  std::vector<uint8_t> ranks_;
};

template <class Visit>
void HyperLogLog::for_each_sparse(Visit visit) const {
  const size_t pages = hll::pages(precision_);
  for (size_t page = 0, at = 0; page < pages; ++page) {
    for (; at < words_[page]; ++at) {
      const uint16_t word = words_[pages + at];
      visit((page * 1024) + (word / 64U), static_cast<uint8_t>(word % 64U));
    }
  }
}

}  // namespace winnow
