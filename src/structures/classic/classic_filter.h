// A textbook Bloom filter with the hash and the bits of RedisBloom's. A filter cannot be rehashed,
// so one that was made there keeps this layout until it is rebuilt.
//
// Invariants: bits are only ever set, and every layer but the newest holds exactly its capacity.
// Threads: const members may run together; any other needs the filter to itself.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "winnow/filter.h"

namespace winnow {

class ClassicFilter {
 public:
  // More than the error rate can be halved.
  static constexpr size_t kMaxLayers = 1100;

  struct Shape {
    uint64_t capacity = 0;
    uint64_t bytes = 0;
    // Those that are used.
    uint64_t bits = 0;
    double error = 0;
    uint32_t probes = 0;

    bool is_valid() const;
    bool operator==(const Shape&) const = default;
  };
  struct Layer {
    Shape shape;
    std::unique_ptr<uint8_t, FreeArray> bytes;
  };

  static Hash128 hash_of(std::string_view item);
  // What a layer adds to memory_bytes().
  static size_t bytes_for(const Shape& shape);

  std::span<const Layer> layers() const { return layers_; }
  uint64_t capacity() const { return capacity_; }
  uint64_t items() const { return items_; }
  size_t memory_bytes() const { return memory_bytes_; }
  double estimated_error() const;

  // Up to kBatch hashes. Gives how many it found.
  static constexpr size_t kBatch = 64;
  size_t contains(std::span<const Hash128> hashes, std::span<bool> found) const;
  // Gives whether it set a bit. It counts nothing.
  bool set_bits(size_t layer, Hash128 hash);
  bool holds(size_t layer, Hash128 hash) const;
  // Up to its capacity.
  void raise_count(uint64_t items);

  Result<Shape> next_shape(uint32_t expansion) const;
  // Allocation failure throws std::bad_alloc, and changes nothing.
  void grow(const Shape& shape);

 private:
  std::vector<Layer> layers_;
  uint64_t capacity_ = 0;
  uint64_t items_ = 0;
  size_t memory_bytes_ = 0;
};

}  // namespace winnow
