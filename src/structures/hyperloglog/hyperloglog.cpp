// Flajolet, Fusy, Gandouet and Meunier's sketch, with the estimator of Ertl (arXiv 1702.01284).
#include "winnow/hyperloglog.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cmath>
#include <cstring>
#include <numbers>
#include <utility>

#include "base/allocation.h"
#include "base/murmur.h"
#include "structures/hyperloglog/forms.h"
#include "winnow/prefetch.h"

namespace winnow {
namespace {

using Register = HyperLogLog::Register;

[[gnu::flatten, gnu::always_inline]] inline Register register_of(std::string_view item,
                                                                 uint32_t precision) {
  const uint64_t hash = murmur_64a(item, 0xadc83b19);
  const auto index = static_cast<uint32_t>(hash) & ((1U << precision) - 1);
  const int zeros = std::countr_zero((hash >> precision) | (uint64_t{1} << (64 - precision)));
  return (index * 64) + static_cast<uint32_t>(zeros) + 1;
}

class Groups {
 public:
  explicit Groups(uint8_t* bytes) : bytes_(bytes) {}

  // With no branch on the register's quarter, which is random.
  bool raise(Register wanted) const {
    const size_t index = wanted / 64;
    const uint32_t rank = wanted % 64;
    const uint8_t* column = column_of(index);
    const uint32_t word =
        column[0] | (uint32_t{column[kQuarter]} << 8U) | (uint32_t{column[2 * kQuarter]} << 16U);
    // The product moves bits 0, 8 and 16 to 26, 28 and 30, and makes no carry into them.
    const uint32_t all = word | (((word & 0x030303U) * 0x04104000U) & 0xfc000000U);
    if (((all >> ((8 * quarter_of(index)) + 2)) & 63U) >= rank) return false;
    set(index, rank);
    return true;
  }

  void set(size_t index, uint32_t rank) const {
    uint8_t* column = column_of(index);
    if (const size_t at = quarter_of(index) * kQuarter; at < hll::kGroupBytes) {
      column[at] = static_cast<uint8_t>((column[at] & 3U) | (rank << 2U));
      return;
    }
    for (size_t at = 0; at < hll::kGroupBytes; at += kQuarter, rank >>= 2U)
      column[at] = static_cast<uint8_t>((column[at] & ~3U) | (rank & 3U));
  }

  void prefetch(Register wanted) const {
    for (size_t at = 0; at < hll::kGroupBytes; at += kQuarter)
      prefetch_line(column_of(wanted / 64) + at);
  }

 private:
  static constexpr size_t kQuarter = hll::kQuarter;

  static size_t quarter_of(size_t index) { return index / kQuarter % 4; }
  uint8_t* column_of(size_t index) const {
    return bytes_ + (index / hll::kGroupRegisters * hll::kGroupBytes) + (index % kQuarter);
  }

  uint8_t* bytes_;
};

// The paper's two series, summed until they stop changing.
double sigma(double x) {
  double sum = x;
  double before = -1;
  for (int step = 0; sum != before; ++step) {
    x *= x;
    before = std::exchange(sum, sum + std::ldexp(x, step));
  }
  return sum;
}

double tau(double x) {
  if (x == 0 || x == 1) return 0;
  double sum = 1 - x;
  double before = -1;
  for (int step = 1; sum != before; ++step) {
    x = std::sqrt(x);
    before = std::exchange(sum, sum - std::ldexp((1 - x) * (1 - x), -step));
  }
  return sum / 3;
}

uint64_t estimate(const hll::Histogram& counts, uint32_t precision) {
  const double registers = std::ldexp(1.0, static_cast<int>(precision));
  if (counts[0] == registers) return 0;
  const size_t top_rank = 65 - precision;
  double sum = registers * tau((registers - counts[top_rank]) / registers);
  for (size_t rank = top_rank - 1; rank >= 1; --rank) sum = (sum + counts[rank]) / 2;
  sum += registers * sigma(counts[0] / registers);
  // The paper's constant is the limit for many registers. With 16 it would count 7% too many.
  if (precision < HyperLogLog::kDefaultPrecision) sum *= 1 + (1.079 / registers);
  const double count = std::numbers::log2e / 2 * registers * registers / sum;
  return count < 0x1p63 ? static_cast<uint64_t>(std::llround(count)) : INT64_MAX;
}

}  // namespace

HyperLogLog::Ranks::Ranks(Sources sources)
    : Ranks(std::ranges::min(sources, {}, &HyperLogLog::precision)->precision()) {
  std::vector<const uint8_t*> alike;
  alike.reserve(sources.size());
  for (const HyperLogLog* source : sources) {
    const uint32_t from = source->precision();
    if (source->is_sparse()) {
      source->for_each_sparse([&](size_t index, uint8_t rank) { fold(from, index, rank); });
    } else if (from == precision_) {
      alike.push_back(source->dense());
    } else {
      Ranks finer(from);
      hll::unite(std::array{static_cast<const uint8_t*>(source->dense())}, finer.size(),
                 finer.data());
      for (size_t index = 0; index < size_t{1} << from; ++index)
        fold(from, index, finer.ranks_[index]);
    }
  }
  hll::unite(alike, size(), data());
}

// The bits that leave the index come before those that gave the rank. So the result is that of
// adding the same items at the lower precision.
void HyperLogLog::Ranks::fold(uint32_t from_precision, size_t index, uint8_t rank) {
  const size_t dropped = index >> precision_;
  const uint32_t folded = dropped != 0 ? static_cast<uint32_t>(std::countr_zero(dropped)) + 1
                                       : std::min(63U, rank + from_precision - precision_);
  uint8_t& held = ranks_[index & ((size_t{1} << precision_) - 1)];
  held = std::max(held, static_cast<uint8_t>(rank != 0 ? folded : 0));
}

hll::Histogram HyperLogLog::Ranks::histogram() const {
  hll::Histogram counts = hll::histogram(data(), size());
  counts[0] -= static_cast<uint32_t>(size() - (size_t{1} << precision_));
  return counts;
}

double HyperLogLog::standard_error(uint32_t precision) {
  return 1.04 / std::sqrt(std::ldexp(1.0, static_cast<int>(precision)));
}

std::optional<uint32_t> HyperLogLog::precision_for(double error) {
  for (uint32_t precision = kMinPrecision; precision <= kMaxPrecision; ++precision) {
    if (standard_error(precision) <= error) return precision;
  }
  return std::nullopt;
}

size_t HyperLogLog::memory_bytes_with(uint32_t precision, uint64_t set_registers) {
  return heap_size(set_registers > hll::max_sparse_size(precision)
                       ? hll::dense_bytes(precision)
                       : (hll::pages(precision) + set_registers) * sizeof(uint16_t));
}

size_t HyperLogLog::memory_bytes_after(uint64_t adds) const {
  return memory_bytes_with(precision_, is_sparse_ ? sparse_size() + adds : UINT64_MAX);
}

HyperLogLog::Words HyperLogLog::allocate(size_t bytes) {
  return Words(static_cast<uint16_t*>(std::memset(::operator new(bytes), 0, bytes)));
}

HyperLogLog::HyperLogLog(uint32_t precision)
    : precision_(static_cast<uint8_t>(std::clamp(precision, kMinPrecision, kMaxPrecision))) {
  words_ = allocate(memory_bytes_with(precision_, 0));
}

HyperLogLog::HyperLogLog(const Ranks& ranks) : precision_(static_cast<uint8_t>(ranks.precision())) {
  const size_t registers = size_t{1} << precision_;
  const size_t set_registers = ranks.size() - hll::count_zeros(ranks.data(), ranks.size());
  words_ = allocate(memory_bytes_with(precision_, set_registers));
  is_sparse_ = set_registers <= hll::max_sparse_size(precision_);
  if (!is_sparse_) {
    hll::to_groups(ranks.data(), ranks.size(), dense());
    return;
  }
  uint16_t* const entries = &words_[hll::pages(precision_)];
  uint16_t size = 0;
  for (size_t first = 0; first < registers; first += sizeof(uint64_t)) {
    uint64_t eight = 0;
    std::memcpy(&eight, ranks.data() + first, sizeof eight);
    while (eight != 0) {
      const size_t byte = static_cast<size_t>(std::countr_zero(eight)) / 8;
      entries[size++] = static_cast<uint16_t>(((first + byte) * 64) + ranks.data()[first + byte]);
      eight &= ~(uint64_t{0xff} << (8 * byte));
    }
    words_[first / 1024] = size;
  }
}

HyperLogLog HyperLogLog::copy() const {
  HyperLogLog made(kMinPrecision);
  made.words_ = Words(static_cast<uint16_t*>(
      std::memcpy(::operator new(memory_bytes()), words_.get(), memory_bytes())));
  made.last_count_ = std::atomic_ref(last_count_).load(std::memory_order_relaxed);
  made.precision_ = precision_;
  made.is_sparse_ = is_sparse_;
  return made;
}

HyperLogLog HyperLogLog::unite(Sources sources) { return HyperLogLog(Ranks(sources)); }

uint64_t HyperLogLog::count_union(Sources sources) {
  const Ranks ranks(sources);
  return estimate(ranks.histogram(), ranks.precision());
}

size_t HyperLogLog::sparse_size() const { return words_[hll::pages(precision_) - 1]; }

bool HyperLogLog::add(std::string_view item) { return raise(register_of(item, precision_)); }

std::span<Register> HyperLogLog::add(Items items, Register* raised) {
  size_t count = 0;
  for (; is_sparse_ && !items.empty(); items = items.subspan(1)) {
    raised[count] = register_of(items.front(), precision_);
    count += raise_sparse(raised[count]) ? 1U : 0U;
  }
  const uint32_t precision = precision_;
  const Groups groups(dense());
  // Hashing all first lets the misses of a cold HyperLogLog overlap.
  const std::span<Register> wanted(raised + count, items.size());
  for (size_t i = 0; i < items.size(); ++i) wanted[i] = register_of(items[i], precision);
  for (const Register one : wanted) {
    if (groups.raise(one)) raised[count++] = one;
  }
  if (count != 0) last_count_ |= kStale;
  return {raised, count};
}

bool HyperLogLog::raise(Register wanted) {
  const bool has_risen = is_sparse_ ? raise_sparse(wanted) : Groups(dense()).raise(wanted);
  if (has_risen) last_count_ |= kStale;
  return has_risen;
}

bool HyperLogLog::raise_sparse(Register wanted) {
  const size_t pages = hll::pages(precision_);
  const size_t page = wanted >> 16U;
  const auto word = static_cast<uint16_t>(wanted);
  const size_t size = sparse_size();
  const uint16_t* entries = &words_[pages];
  // Counting those before it needs no branch, and vectorises.
  const size_t first = page == 0 ? 0 : words_[page - 1];
  const size_t end = words_[page];
  const auto least = static_cast<uint16_t>(word & 0xffc0U);
  uint16_t before = 0;
  for (size_t i = first; i < end; ++i)
    before = static_cast<uint16_t>(before + (entries[i] < least ? 1 : 0));
  const size_t at = pages + first + before;
  if (first + before < end && words_[at] / 64U == word / 64U) {
    if (words_[at] >= word) return false;
    words_[at] = word;
    return true;
  }
  if (const size_t bytes = memory_bytes_after(1); bytes != memory_bytes()) {
    Words larger = allocate(bytes);
    is_sparse_ = size < hll::max_sparse_size(precision_);
    if (!is_sparse_) {
      const Groups groups(reinterpret_cast<uint8_t*>(larger.get()));
      for_each_sparse([&](size_t index, uint8_t rank) { groups.set(index, rank); });
      words_ = std::move(larger);
      return groups.raise(wanted);
    }
    std::copy_n(words_.get(), pages + size, larger.get());
    words_ = std::move(larger);
  }
  std::copy_backward(&words_[at], words_.get() + pages + size, words_.get() + pages + size + 1);
  words_[at] = word;
  for (size_t later = page; later < pages; ++later) ++words_[later];
  return true;
}

uint64_t HyperLogLog::count() const {
  const std::atomic_ref last_count(last_count_);
  if (const uint32_t count = last_count.load(std::memory_order_relaxed); count < kStale)
    return count;
  hll::Histogram counts{};
  if (is_sparse_) {
    counts[0] = static_cast<uint32_t>((size_t{1} << precision_) - sparse_size());
    for_each_sparse([&](size_t, uint8_t rank) { ++counts[rank]; });
  }
  const uint64_t count = is_sparse_ ? estimate(counts, precision_) : count_union(std::array{this});
  if (count < kStale) last_count.store(static_cast<uint32_t>(count), std::memory_order_relaxed);
  return count;
}

void HyperLogLog::prefetch(Items items) const {
  if (is_sparse_) return prefetch_line(words_.get());
  for (const std::string_view item : items) Groups(dense()).prefetch(register_of(item, precision_));
}

}  // namespace winnow
