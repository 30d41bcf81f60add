// A HyperLogLog with Redis's hash and estimator. At the default precision it gives Redis's counts,
// and reads and writes Redis's strings.
//
// While few registers are set it keeps only those. Its form and size follow from the registers
// alone. Const members may run beside each other.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "winnow/structure.h"

namespace winnow {

class HyperLogLog {
 public:
  // There are 2^precision registers.
  static constexpr uint32_t kMinPrecision = 4;
  static constexpr uint32_t kDefaultPrecision = 14;
  static constexpr uint32_t kMaxPrecision = 18;

  // A register's index times 64, plus its rank.
  using Register = uint32_t;
  using Sources = std::span<const HyperLogLog* const>;

  static double standard_error(uint32_t precision);
  // The least whose standard error is at most `error`.
  static std::optional<uint32_t> precision_for(double error);
  static size_t memory_bytes_with(uint32_t precision, uint64_t set_registers);

  // The precision is clamped to its range.
  explicit HyperLogLog(uint32_t precision = kDefaultPrecision);
  HyperLogLog copy() const;

  // These take at least one source, and work at the lowest precision among them.
  static HyperLogLog unite(Sources sources);
  static uint64_t count_union(Sources sources);

  // Whether the bytes start, and if dense end, as to_string()'s do.
  static bool looks_like_string(std::string_view bytes);
  static Result<HyperLogLog> from_string(std::string_view bytes);
  // The count that such a string carries, unless it is stale.
  static std::optional<uint64_t> count_in_string(std::string_view bytes);
  // Without the last count, the string depends on the registers alone.
  void to_string(std::string& out, bool with_last_count = true) const;

  uint32_t precision() const { return precision_; }
  bool is_sparse() const { return is_sparse_; }
  size_t memory_bytes() const { return memory_bytes_after(0); }
  // At most, after so many adds.
  size_t memory_bytes_after(uint64_t adds) const;

  // Whether a register rose.
  bool add(std::string_view item);
  // `raised` has room for one register an item. Gives those that rose.
  std::span<Register> add(Items items, Register* raised);
  // Its index is in range, and its rank is not 0.
  bool raise(Register wanted);
  uint64_t count() const;

  void prefetch(Items items) const;

 private:
  class Ranks;
  struct FreeWords {
    void operator()(uint16_t* words) const { ::operator delete(words); }
  };
  using Words = std::unique_ptr<uint16_t[], FreeWords>;
  static constexpr uint32_t kStale = 1U << 31U;

  explicit HyperLogLog(const Ranks& ranks);
  static Words allocate(size_t bytes);
  uint8_t* dense() const { return reinterpret_cast<uint8_t*>(words_.get()); }
  size_t sparse_size() const;
  template <class Visit>
  void for_each_sparse(Visit visit) const;
  bool raise_sparse(Register wanted);
  bool append_runs(std::string& out) const;
  bool load_runs(std::string_view runs);

  Words words_;
  // With kStale if a register has risen since, or the count does not fit.
  mutable uint32_t last_count_ = kStale;
  uint8_t precision_;
  bool is_sparse_ = true;
};

}  // namespace winnow
