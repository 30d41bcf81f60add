#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

#include "winnow/hash.h"

namespace winnow {

// Hashed items on their way through the layers. Its size keeps their blocks in the L1 cache.
struct BloomBatch {
  static constexpr size_t kMaxItems = 256;
  // Bit i % 64 of word i / 64 stands for item i. A list of indices is slower: each store to it has
  // an address that depends on the last probe, and that holds up the next probe's loads.
  using ItemSet = std::array<uint64_t, kMaxItems / 64>;

  std::array<Hash128, kMaxItems> hashes;
  // Each item's first block in the newest layer, already prefetched. Loads wait until the addresses
  // of earlier stores are known, so the loop that sets bits must not have to work these out.
  std::array<uint64_t*, kMaxItems> newest_blocks;
  size_t size;
  // The items that no layer has claimed so far.
  ItemSet open;
};

// The batch of `all` that begins at `start`.
template <class T>
std::span<T> batch_at(std::span<T> all, size_t start) {
  return all.subspan(start, std::min(BloomBatch::kMaxItems, all.size() - start));
}

// Calls visit(index) for each item of the set, in order.
template <class Visit>
[[gnu::always_inline]] inline void for_each_item(const BloomBatch::ItemSet& set, Visit visit) {
  for (size_t word = 0; word < set.size(); ++word) {
    for (uint64_t rest = set[word]; rest != 0; rest &= rest - 1) {
      visit((word * 64) + static_cast<size_t>(std::countr_zero(rest)));
    }
  }
}

// Writes 1 for each item of the set and 0 for the others, eight at a time. Returns the set's size.
template <class Flag>
size_t write_flags(const BloomBatch::ItemSet& set, std::span<Flag> flags) {
  static_assert(sizeof(Flag) == 1);
  constexpr uint64_t kEachByte = 0x0101010101010101;
  uint64_t count = 0;
  for (size_t i = 0; i < flags.size(); i += 8) {
    const uint64_t own_bits =
        (((set[i / 64] >> (i % 64)) & 0xffU) * kEachByte) & 0x8040201008040201;
    const uint64_t bytes = ((own_bits + (0x7f * kEachByte)) >> 7U) & kEachByte;
    count += (bytes * kEachByte) >> 56U;
    if (i + 8 <= flags.size()) {
      std::memcpy(&flags[i], &bytes, 8);
      continue;
    }
    for (size_t n = i; n < flags.size(); ++n)
      flags[n] = static_cast<Flag>((bytes >> (8 * (n - i))) & 1U);
  }
  return count;
}

inline BloomBatch::ItemSet first_items(size_t count) {
  BloomBatch::ItemSet set{};
  for (size_t word = 0; word < set.size(); ++word) {
    const size_t bits = count - std::min(count, word * 64);
    set[word] = bits >= 64 ? ~uint64_t{0} : (uint64_t{1} << bits) - 1;
  }
  return set;
}

inline bool is_empty(const BloomBatch::ItemSet& set) {
  return (set[0] | set[1] | set[2] | set[3]) == 0;
}

}  // namespace winnow
