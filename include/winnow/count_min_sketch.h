// A Count-Min sketch with conservative update. An estimate is never below an item's true count, and
// is above it by more than 2 * total / width with a chance of at most 2^-depth.
//
// There are width * depth words of 32 bits. Each holds two small counts, and becomes one count when
// either outgrows its half. When a count outgrows a word, a second array takes the upper bits, so
// nothing is copied. Const members may run beside each other; see claim() for parallel adds.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

#include "winnow/structure.h"

namespace winnow {

class CountMinSketch {
 public:
  static constexpr uint64_t kMaxTotal = (uint64_t{1} << 62U) - 1;
  static constexpr uint64_t kMaxNarrowCount = (uint64_t{1} << 30U) - 1;
  static constexpr uint32_t kMaxDepth = 1024;
  static constexpr uint64_t kMaxWords = uint64_t{1} << 40U;

  using Counts = std::span<const uint64_t>;

  struct Params {
    uint64_t width = 2000;
    uint32_t depth = 5;
    // Locks for parallel adds. They change no count. 0: the size decides.
    uint32_t shards = 0;
    uint64_t seed = kDefaultSeed;
  };
  // Over by more than `error` times the total with at most `probability`. Both are in (0, 1).
  static Params params_for(double error, double probability);
  // Of one array of words, or why there can be no such sketch.
  static Result<size_t> array_bytes(const Params& params);
  static Result<CountMinSketch> create(const Params& params);

  struct Weighted {
    const CountMinSketch* sketch;
    uint64_t weight;
  };
  // Both are refused unless the sources have the width, depth and seed of `params`, or if the total
  // would pass kMaxTotal.
  static Result<size_t> bytes_of_sum(const Params& params, std::span<const Weighted> sources);
  static Result<CountMinSketch> sum(const Params& params, std::span<const Weighted> sources);

  const Params& params() const { return params_; }
  // Of all increments.
  uint64_t total() const;
  uint64_t error_bound() const { return 2 * total() / params_.width; }
  bool is_wide() const { return high_ != nullptr; }
  size_t memory_bytes() const;

  // Each gives the new estimates. Refused, with no change, if the total would pass kMaxTotal.
  Result<uint64_t> add(std::string_view item, uint64_t increment = 1);
  Status add(Items items, Counts increments, std::span<uint64_t> estimates);
  uint64_t estimate(std::string_view item) const;
  // Beside parallel adds, a wide sketch needs their guard.
  void estimate(Items items, std::span<uint64_t> estimates,
                const ShardGuard* guard = nullptr) const;

  // An add in steps. claim() and add_claimed() may run beside each other and beside const members.
  // A claim adds the increments' sum to the total; after a refusal, make_room() lets it pass.
  bool claim(uint64_t sum);
  bool needs_widening(uint64_t sum) const;
  void make_room(uint64_t sum);
  void add_claimed(Items items, Counts increments, std::span<uint64_t> hashes,
                   std::span<uint64_t> estimates, const ShardGuard* guard);

  void prefetch(Items items) const;
  void warm_up() const;

  // For saving and replay. Counts and the total only rise, so these may come in any order.
  uint64_t word_count() const { return layout_.blocks * layout_.block_words; }
  // `high` is null unless the sketch is wide. Neither need be aligned.
  void copy_words(uint64_t first, uint64_t count, char* low, char* high,
                  const ShardGuard* guard) const;
  uint64_t highest_count(uint64_t first_word, uint64_t words, const ShardGuard* guard) const;
  // `high` is empty, or as long as `low`.
  void load_words(uint64_t first, std::string_view low, std::string_view high);
  void widen();
  void raise_total(uint64_t total);
  // Makes the items with these hashes estimate at least so much. They fit its arrays.
  void raise(Counts hashes, Counts estimates);

 private:
  using Array = std::unique_ptr<uint32_t[], FreeArray>;
  struct Layout {
    uint64_t blocks;
    uint64_t block_words;
  };

  static Layout layout_of(const Params& params);
  explicit CountMinSketch(const Params& params);
  Array allocate() const;
  void raise_highest(uint64_t count);
  template <class HashOf, class Work>
  void probe(size_t count, HashOf hash_of, const ShardGuard* guard, Work work) const;

  Params params_;
  Layout layout_;
  Array low_;
  Array high_;
  // Up to this total no count can overflow.
  uint64_t safe_total_ = 0;
  // Parallel adds change these two atomically.
  mutable uint64_t total_ = 0;
  uint64_t highest_ = 0;
};

}  // namespace winnow
