// A layer of the range filter: a set of numbers, each split into a place and a remainder, at about
// 2.5 bits a number above the remainders.
//
// A segment's header is its load, and its body a directory and the groups. A group has 64 places.
// It holds its remainders in order, and then for each place a 1 for each of its remainders and a 0:
// Elias and Fano's code. It starts at its home, or where the group before it ends if that is later.
// So the bytes depend on the set alone. A shape's `cells` are a segment's groups, its `step` the
// bytes from home to home, and its `bits` those of a remainder.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "winnow/layered_filter.h"

namespace winnow::range {

inline constexpr uint32_t kPlaces = 64;
inline constexpr uint32_t kMaxRemainderBits = 56;
inline constexpr uint32_t kHeaderBytes = 8;
// A group's distance from its home, u16, and its count of remainders, u8.
inline constexpr uint32_t kDirectoryBytes = 3;
// Loads and stores reach this far past the last group.
inline constexpr uint32_t kPaddingBytes = 16;
// A node with so many values takes no more, unless it has no children.
inline constexpr uint32_t kFullNode = 4;
inline constexpr uint32_t kMaxLeafShift = 2;

enum class Verdict : uint8_t { kAbsent, kFound, kAdded, kNoRoom, kAskChildren };

// The values from `first` to `last`, which all lie in one aligned span of 2^shift.
struct Node {
  Hash128 hash;
  uint64_t first;
  uint64_t last;
  uint32_t item;
  uint8_t shift;
  Verdict verdict;
};

// Gives each of up to kMaxProbes nodes its verdict.
void search(const Layer& layer, std::span<Node> nodes);
// The same, but a value that is absent is stored. Each node is one value.
void insert(const Layer& layer, uint8_t index, std::span<Node> nodes, FilterHost& host);

void prefetch_edit(const Layer& layer, const Edit& edit);
Status apply(const Layer& layer, const Edit& edit);
bool accepts(const LayerShape& shape);
bool is_sound(const LayerShape& shape, const uint8_t* header, const uint8_t* body);

}  // namespace winnow::range
