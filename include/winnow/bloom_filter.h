// A blocked Bloom filter that grows by layers and keeps its error rate as it does.
//
// Invariants: bits are only ever set. Only the newest layer is written, and every older one holds
// exactly its capacity. The bytes depend on the parameters and the order of adds, not on the CPU.
//
// Threads: the class has no locks. Const members may run together; any other needs the filter to
// itself, except as "Parallel adds" describes.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string_view>

#include "winnow/bloom_sizing.h"
#include "winnow/hash.h"
#include "winnow/result.h"

namespace winnow {

struct BloomLayer {
  BloomLayerShape shape;
  uint64_t* words = nullptr;
};

struct BloomBatch;

class BloomFilter {
 public:
  static constexpr size_t kMaxLayers = 1024;

  // Allocation failure throws std::bad_alloc, here and in growth, and changes nothing.
  static Result<BloomFilter> create(const FilterParams& params);

  BloomFilter(BloomFilter&& other) noexcept;
  BloomFilter& operator=(BloomFilter&& other) noexcept;
  BloomFilter(const BloomFilter&) = delete;
  BloomFilter& operator=(const BloomFilter&) = delete;
  ~BloomFilter();

  // The batch forms overlap their cache misses and are several times faster on a large filter.
  // Their second argument has one element an item.
  AddOutcome add(std::string_view item);
  void add(Items items, std::span<AddOutcome> outcomes);
  bool contains(std::string_view item) const;
  // Returns how many were found.
  size_t contains(Items items, std::span<bool> found) const;
  // Starts loading what an add or query of `item` will read.
  void prefetch(std::string_view item) const;

  // The union of one or more filters, with the parameters of the first. An error says why they
  // cannot be joined within its rate. `charge` is asked before each allocation.
  using Charge = std::function<Status(size_t bytes)>;
  static Result<BloomFilter> merge(std::span<const BloomFilter* const> filters,
                                   const Charge& charge = {});

  const FilterParams& params() const;
  // Adds that were told "added".
  uint64_t items() const { return items_.load(); }
  // Items that fit before the filter must grow.
  uint64_t capacity() const;
  double estimated_error() const;
  // Heap bytes, beyond sizeof(BloomFilter).
  size_t memory_bytes() const;
  size_t layer_count() const;
  BloomLayer layer(size_t index) const;
  BloomLayer newest_layer() const { return layer(layer_count() - 1); }

  // Of the newest layer; see kColdArrayBytes.
  bool is_warm() const;
  void warm_up() const;

  // Growth under the caller's control, for a memory limit or to load stored layers.

  // Both arguments must be valid.
  BloomFilter(const FilterParams& params, const BloomLayerShape& first);
  static size_t bytes_to_create(const FilterParams& params, const BloomLayerShape& first);
  // The same for a filter that may never be made.
  static size_t bytes_to_plan(const FilterParams& params, const BloomLayerShape& first);
  // When a new item needs another layer, `make_room` either calls grow() or says why not. An error
  // is the reason for the outcomes that are kNoRoom.
  using MakeRoom = std::function<Status(const BloomLayerShape&)>;
  // For a log. After each part of an add, it gets that part's hashes and outcomes. The added ones
  // are in the newest layer and counted; those that are kNoRoom may come again.
  using Witness = std::function<void(std::span<const Hash128>, std::span<const AddOutcome>)>;
  Status add(Items items, std::span<AddOutcome> outcomes, const MakeRoom& make_room,
             const Witness& witness = {});
  size_t bytes_to_grow(const BloomLayerShape& shape) const;
  void grow(const BloomLayerShape& shape);
  // Tells an item that is present there from one that an older layer holds.
  bool newest_holds(Hash128 hash) const;
  // These replay what a witness saw, and may be repeated.
  void set_bits(size_t layer_index, std::span<const Hash128> hashes);
  void raise_count(uint64_t count) { items_ = std::max(items(), count); }

  // Parallel adds. Threads may run this beside each other and beside const members, provided that
  // all adds under way fit within capacity(). Each shard's writes run between the guard's calls.
  void add_in_parallel(Items items, std::span<AddOutcome> outcomes, const ShardGuard& guard,
                       const Witness& witness = {});

 private:
  struct Layout;

  void hash_batch(Items items, BloomBatch& batch, uint32_t lines_to_prefetch) const;
  void prepare_add(Items items, BloomBatch& batch) const;
  size_t add_without_growing(Items items, std::span<AddOutcome> outcomes, BloomBatch& batch);
  Result<BloomLayerShape> next_layer() const;
  uint64_t*& newest_words();

  // Three words, because users keep tiny filters by the hundred thousand.
  Layout* layout_ = nullptr;
  uint64_t* first_words_ = nullptr;
  std::atomic<uint64_t> items_ = 0;
};

}  // namespace winnow
