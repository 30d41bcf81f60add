// The k most frequent items of a stream.
//
// Listed items are counted exactly from when they enter the list. The others compete for the cells
// of one bucket each. A count is never above the truth, nor more than error_bound() below it,
// unless two items of a bucket share a 24-bit print. The random state is part of the value, so the
// same adds give the same value. Const members may run beside each other.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "winnow/structure.h"

namespace winnow {

class TopK {
 public:
  static constexpr uint32_t kMaxK = 1U << 24U;
  static constexpr uint32_t kMaxDepth = 1024;
  static constexpr uint64_t kMaxCellCount = (uint64_t{1} << 40U) - 1;

  struct Params {
    uint32_t k = 10;
    // Buckets. 0: k decides.
    uint32_t width = 0;
    // Cells a bucket.
    uint32_t depth = 7;
    // An item that finds its bucket full takes one from the weakest count with a chance of decay
    // to the power of that count, or of 24 if that is less.
    double decay = 0.9;
    uint64_t seed = kDefaultSeed;
  };
  // What it takes with no long name in it, or why there can be no such list.
  static Result<size_t> empty_bytes(const Params& params);
  // What a name adds to that.
  static size_t name_bytes(size_t size);
  static Result<TopK> create(const Params& params);

  // A place in the list, which is a binary heap with the lowest count first.
  struct Place {
    uint64_t count;
    // Names stay in their slots while places move.
    uint32_t slot;
  };
  struct Tallies {
    // Of all increments.
    uint64_t total = 0;
    // The most that one bucket has lost.
    uint64_t most_lost = 0;
    uint64_t random = 0;
  };
  // Hears of each change to the state. The members of the same names below replay them.
  class Recorder {
   public:
    virtual void set_word(uint64_t index, uint64_t word) = 0;
    virtual void set_place(uint32_t position, Place place) = 0;
    virtual void set_name(uint32_t slot, std::string_view name) = 0;

   protected:
    ~Recorder() = default;
  };
  struct Expelled {
    // The item whose add did it.
    size_t by;
    std::string name;
  };
  struct Listed {
    std::string_view name;
    uint64_t count;
  };

  const Params& params() const { return params_; }
  const Tallies& tallies() const { return tallies_; }
  uint64_t error_bound() const { return tallies_.most_lost; }
  // What an item needs to enter the list.
  uint64_t least_count() const { return places_.front().count; }
  size_t memory_bytes() const { return fixed_bytes_ + name_bytes_; }
  // An unlisted item has at most 1 / k of the total, so up to this every count fits its cell.
  uint64_t max_total() const { return std::min(params_.k, 1U << 22U) * kMaxCellCount; }
  // No `count` listed names are longer together.
  size_t bytes_of_names(size_t count) const;

  // With no increments, each is 1. Gives the names that left the list. Refused, with no change, if
  // the total would pass max_total().
  Result<std::vector<Expelled>> add(Items items, std::span<const uint64_t> increments = {},
                                    Recorder* recorder = nullptr);
  bool is_listed(std::string_view item) const;
  uint64_t count(std::string_view item) const;
  // The highest count first.
  std::vector<Listed> list() const;

  // Checks the places [first, end) of the list, and names what is broken.
  Status validate(size_t first, size_t end) const;

  void prefetch(Items items) const;
  void warm_up() const;

  // The state, for saving and replay. A bucket is a word of what it has lost, and then its cells.
  std::span<const uint64_t> words() const { return {words_.get(), word_count(params_)}; }
  std::span<const Place> places() const { return places_; }
  const std::optional<std::string>& name(uint32_t slot) const { return slots_[slot].name; }
  void set_tallies(const Tallies& tallies) { tallies_ = tallies; }
  void set_word(uint64_t index, uint64_t word) { words_[index] = word; }
  void set_place(uint32_t position, Place place);
  void set_name(uint32_t slot, std::string_view name);
  // After some of those calls were lost: gives each slot one place, and each name one slot.
  void mend();

 private:
  class Adder;
  static constexpr uint32_t kNoSlot = UINT32_MAX;
  static constexpr size_t kMaxExponent = 24;

  struct Slot {
    uint64_t hash = 0;
    uint32_t position = 0;
    // In its chain.
    uint32_t next = kNoSlot;
    std::optional<std::string> name;
  };

  static Params resolved(Params params);
  static uint64_t word_count(const Params& params) {
    return uint64_t{params.width} * (params.depth + 1);
  }
  explicit TopK(const Params& params);
  uint64_t bucket_of(uint64_t hash) const;
  size_t chain_of(uint64_t hash) const { return hash & (chains_.size() - 1); }
  uint32_t find(std::string_view item, uint64_t hash) const;
  std::optional<std::string> take_name(uint32_t slot);
  void put_name(uint32_t slot, std::string_view name, uint64_t hash);

  Params params_;
  std::unique_ptr<uint64_t[], FreeArray> words_;
  std::vector<Place> places_;
  std::vector<Slot> slots_;
  // The first slot of each chain of names, by hash. A name may be in two slots during a replay.
  std::vector<uint32_t> chains_;
  Tallies tallies_;
  size_t fixed_bytes_;
  size_t name_bytes_ = 0;
  size_t longest_name_ = 0;
  std::array<float, kMaxExponent + 1> chances_{};
};

}  // namespace winnow
