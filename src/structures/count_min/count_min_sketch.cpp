// Cormode and Muthukrishnan's sketch, with Estan and Varghese's conservative update, and cells that
// join when they overflow as in SALSA (Ben Basat et al., ICDE 2021).
//
// It departs from them in where an item's cells lie: all in one block of about a page, and two to a
// cache line. That costs one TLB miss and half of the cache misses. The bound survives, even with
// all cells joined: on the worst stream two independent rows both fail with chance 0.155 and a pair
// with 0.179, where the promise is 0.25. A block has at least 64 words for each row, so that its
// load is near the average.
#include "winnow/count_min_sketch.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <cstring>
#include <utility>
#include <vector>

#include "base/allocation.h"
#include "base/xxh3.h"
#include "structures/by_shard.h"
#include "structures/count_min/words.h"
#include "structures/filter_math.h"
#include "winnow/prefetch.h"

namespace winnow {
namespace {

using count_min::joined_count;
using count_min::joined_word;
using count_min::kJoined;
using count_min::kMaxSmallCount;
using count_min::kWordBits;

constexpr auto kRelaxed = std::memory_order_relaxed;
constexpr uint64_t kLineWords = kCacheLineBytes / sizeof(uint32_t);
constexpr uint64_t kPageLines = 64;
// From this size, threads are likely to share a sketch.
constexpr uint64_t kMinShardedWords = uint64_t{1} << 18U;
// A batch holds locks for a small part of its time, and each that it takes must travel between
// cores.
constexpr uint32_t kDefaultShards = 4;

Error overflow() { return {"the total count would pass 2^62 - 1"}; }

// Queries read a narrow sketch with no lock.
template <bool kIsWide>
struct Cells {
  uint32_t* low;
  uint32_t* high;

  std::atomic_ref<uint16_t> half(uint64_t cell) const {
    return std::atomic_ref(reinterpret_cast<uint16_t*>(low)[cell]);
  }
  std::atomic_ref<uint32_t> word(uint64_t cell) const { return std::atomic_ref(low[cell / 2]); }
  // A small count gives 0.
  uint64_t large_count(uint64_t cell) const {
    const uint32_t bits = word(cell).load(kRelaxed);
    const uint64_t count = (bits & kJoined) != 0 ? joined_count(bits) : 0;
    return kIsWide ? count | (uint64_t{high[cell / 2]} << kWordBits) : count;
  }

  uint64_t least(std::span<const uint64_t> cells) const {
    uint16_t small = UINT16_MAX;
    for (const uint64_t cell : cells) small = std::min(small, half(cell).load(kRelaxed));
    if (small <= kMaxSmallCount) return small;
    uint64_t count = UINT64_MAX;
    for (const uint64_t cell : cells) count = std::min(count, large_count(cell));
    return count;
  }
  void raise(std::span<const uint64_t> cells, uint64_t count) const {
    if (count <= kMaxSmallCount) {
      for (const uint64_t cell : cells)
        half(cell).store(std::max(half(cell).load(kRelaxed), static_cast<uint16_t>(count)),
                         kRelaxed);
      return;
    }
    for (const uint64_t cell : cells) {
      const uint64_t raised = std::max(large_count(cell), count);
      word(cell).store(joined_word(static_cast<uint32_t>(raised)), kRelaxed);
      if constexpr (kIsWide) high[cell / 2] = static_cast<uint32_t>(raised >> kWordBits);
    }
  }
  void prefetch(uint64_t cell) const {
    prefetch_line(low + (cell / 2));
    if constexpr (kIsWide) prefetch_line(high + (cell / 2));
  }
};

template <class Use>
void with_cells(uint32_t* low, uint32_t* high, Use use) {
  high == nullptr ? use(Cells<false>{low, high}) : use(Cells<true>{low, high});
}

// Writes an item's cells, prefetches them, and gives its block. proto/sketches.md is the contract.
template <class C>
uint64_t locate(uint64_t hash, uint64_t blocks, uint64_t block_words, C cells,
                std::span<uint64_t> out) {
  const uint64_t block = multiply_high(hash, blocks);
  uint64_t stream = hash;
  for (size_t row = 0; row < out.size(); row += 2) {
    stream = (stream ^ (stream >> 32U)) * 0x9e3779b97f4a7c15;
    const uint64_t pick = multiply_high(stream, 16 * block_words);
    const uint64_t line = 2 * ((block * block_words) + (pick / 256 * kLineWords));
    cells.prefetch(line);
    if (row + 1 == out.size()) {
      out[row] = line + (pick % 32);
    } else {
      out[row] = line + (pick % 16);
      out[row + 1] = line + 16 + (pick / 16 % 16);
    }
  }
  return block;
}

// Calls use(hash) with a function that hashes an item. A seed that the compiler knows folds into
// the hash's constants.
template <class Use>
void with_hash(uint64_t seed, Use use) {
  seed == kDefaultSeed ? use([](std::string_view item) { return xxh3_64(item, kDefaultSeed); })
                       : use([seed](std::string_view item) { return xxh3_64(item, seed); });
}

}  // namespace

CountMinSketch::Params CountMinSketch::params_for(double error, double probability) {
  // The probability is a float, as in RedisBloom, so that the depths are the same.
  const double depth =
      std::ceil(-std::log2(std::max<double>(static_cast<float>(probability), 1e-45)));
  return {.width = static_cast<uint64_t>(std::min(std::ceil(2 / error), 0x1p62)),
          .depth = static_cast<uint32_t>(std::max(depth, 1.0))};
}

CountMinSketch::Layout CountMinSketch::layout_of(const Params& params) {
  const uint64_t lines = ((params.width * params.depth) + kLineWords - 1) / kLineWords;
  const uint64_t least_lines = kPageLines * ((params.depth + kLineWords - 1) / kLineWords);
  const uint64_t blocks = std::max<uint64_t>(1, lines / least_lines);
  return {blocks, lines / blocks * kLineWords};
}

Result<size_t> CountMinSketch::array_bytes(const Params& params) {
  if (params.depth == 0 || params.depth > kMaxDepth)
    return Error{"depth must be in the range [1, 1024]"};
  if (params.width == 0 || params.width > kMaxWords / params.depth)
    return Error{"width times depth must be in the range [1, 2^40]"};
  if (params.shards > kMaxShards) return Error{"shards must be at most 256"};
  const Layout layout = layout_of(params);
  return zeroed_size(layout.blocks * layout.block_words * sizeof(uint32_t));
}

Result<CountMinSketch> CountMinSketch::create(const Params& params) {
  const auto bytes = array_bytes(params);
  if (!bytes) return bytes.error();
  return CountMinSketch(params);
}

CountMinSketch::CountMinSketch(const Params& params)
    : params_(params), layout_(layout_of(params)), low_(allocate()), high_(nullptr, {0}) {
  if (params.shards == 0) params_.shards = word_count() >= kMinShardedWords ? kDefaultShards : 1;
}

CountMinSketch::Array CountMinSketch::allocate() const {
  const size_t bytes = word_count() * sizeof(uint32_t);
  return {static_cast<uint32_t*>(allocate_zeroed(bytes)), {bytes}};
}

uint64_t CountMinSketch::total() const { return std::atomic_ref(total_).load(); }

size_t CountMinSketch::memory_bytes() const {
  return zeroed_size(word_count() * sizeof(uint32_t)) * (is_wide() ? 2 : 1);
}

// Calls work(cells, i, item i's cells) for each of `count` items; those of one shard in order.
template <class HashOf, class Work>
[[gnu::flatten]] void CountMinSketch::probe(size_t count, HashOf hash_of, const ShardGuard* guard,
                                            Work work) const {
  struct Probe {
    uint16_t offset;
    uint16_t shard;
  };
  const Layout layout = layout_;
  const size_t depth = params_.depth;
  const uint32_t shards = params_.shards;
  const size_t most = std::min(kMaxProbes, kMaxDepth / depth);
  std::array<uint64_t, kMaxDepth> located;
  std::array<Probe, kMaxProbes> probes;
  const auto cells_of = [&](size_t offset) {
    return std::span(located).subspan(offset * depth, depth);
  };
  with_cells(low_.get(), high_.get(), [&](auto cells) {
    for (size_t start = 0; start < count; start += most) {
      const size_t size = std::min(most, count - start);
      for (size_t i = 0; i < size; ++i) {
        const uint64_t block =
            locate(hash_of(start + i), layout.blocks, layout.block_words, cells, cells_of(i));
        if (guard != nullptr)
          probes[i] = {static_cast<uint16_t>(i), static_cast<uint16_t>(block % shards)};
      }
      if (guard == nullptr) {
        for (size_t i = 0; i < size; ++i) work(cells, start + i, cells_of(i));
        continue;
      }
      for_each_shard(
          std::span(probes).first(size), shards, [](Probe probe) { return size_t{probe.shard}; },
          [&](uint32_t shard, std::span<Probe> some) {
            guard->lock(shard);
            guard->will_lock((shard + 1) % shards);
            for (const Probe probe : some)
              work(cells, start + probe.offset, cells_of(probe.offset));
            guard->unlock(shard);
          });
    }
  });
}

Result<uint64_t> CountMinSketch::add(std::string_view item, uint64_t increment) {
  uint64_t estimate = 0;
  const Status added = add({&item, 1}, {&increment, 1}, {&estimate, 1});
  return added ? Result<uint64_t>(estimate) : added.error();
}

Status CountMinSketch::add(Items items, Counts increments, std::span<uint64_t> estimates) {
  uint64_t sum = 0;
  for (const uint64_t increment : increments) {
    if (increment > kMaxTotal - total_ - sum) return overflow();
    sum += increment;
  }
  make_room(sum);
  total_ += sum;
  // Each hash is overwritten by its estimate.
  add_claimed(items, increments, estimates, estimates, nullptr);
  return {};
}

uint64_t CountMinSketch::estimate(std::string_view item) const {
  uint64_t count = 0;
  estimate({&item, 1}, {&count, 1});
  return count;
}

void CountMinSketch::estimate(Items items, std::span<uint64_t> estimates,
                              const ShardGuard* guard) const {
  with_hash(params_.seed, [&](auto hash) {
    probe(
        items.size(), [&](size_t i) { return hash(items[i]); }, is_wide() ? guard : nullptr,
        [&](auto cells, size_t i, Counts own) { estimates[i] = cells.least(own); });
  });
}

bool CountMinSketch::claim(uint64_t sum) {
  const std::atomic_ref total(total_);
  for (uint64_t before = total; before <= safe_total_ && sum <= safe_total_ - before;) {
    if (total.compare_exchange_weak(before, before + sum)) return true;
  }
  return false;
}

bool CountMinSketch::needs_widening(uint64_t sum) const {
  return !is_wide() && sum > kMaxNarrowCount - highest_;
}

void CountMinSketch::make_room(uint64_t sum) {
  if (needs_widening(sum)) widen();
  safe_total_ = is_wide() ? kMaxTotal : std::min(kMaxTotal, total_ + (kMaxNarrowCount - highest_));
}

void CountMinSketch::add_claimed(Items items, Counts increments, std::span<uint64_t> hashes,
                                 std::span<uint64_t> estimates, const ShardGuard* guard) {
  with_hash(params_.seed, [&](auto hash) {
    probe(
        items.size(), [&](size_t i) { return hashes[i] = hash(items[i]); }, guard,
        [&](auto cells, size_t i, Counts own) {
          const uint64_t count = cells.least(own) + increments[i];
          cells.raise(own, count);
          estimates[i] = count;
        });
  });
  if (!items.empty()) raise_highest(std::ranges::max(estimates));
}

void CountMinSketch::raise_highest(uint64_t count) {
  const std::atomic_ref highest(highest_);
  for (uint64_t before = highest.load(kRelaxed); before < count;) {
    if (highest.compare_exchange_weak(before, count, kRelaxed)) return;
  }
}

void CountMinSketch::prefetch(Items items) const {
  if (items.empty()) return;
  probe(
      items.size(), [&](size_t i) { return xxh3_64(items[i], params_.seed); }, nullptr,
      [](auto, size_t, Counts) {});
}

void CountMinSketch::warm_up() const {
  for (const Array* array : {&low_, &high_}) fault_in(array->get(), array->get_deleter().bytes);
}

void CountMinSketch::copy_words(uint64_t first, uint64_t count, char* low, char* high,
                                const ShardGuard* guard) const {
  for (uint64_t word = first; word < first + count;) {
    const uint64_t block = word / layout_.block_words;
    const uint64_t size = std::min(first + count, (block + 1) * layout_.block_words) - word;
    const auto shard = static_cast<uint32_t>(block % params_.shards);
    const size_t offset = (word - first) * sizeof(uint32_t);
    if (guard != nullptr) guard->lock(shard);
    std::memcpy(low + offset, &low_[word], size * sizeof(uint32_t));
    if (high != nullptr) std::memcpy(high + offset, &high_[word], size * sizeof(uint32_t));
    if (guard != nullptr) guard->unlock(shard);
    word += size;
  }
}

uint64_t CountMinSketch::highest_count(uint64_t first_word, uint64_t words,
                                       const ShardGuard* guard) const {
  std::vector<uint32_t> copy(2 * words);
  const count_min::Words halves{copy.data(), is_wide() ? &copy[words] : nullptr};
  copy_words(first_word, words, reinterpret_cast<char*>(halves.low),
             reinterpret_cast<char*>(halves.high), guard);
  return count_min::add_up(std::array{count_min::Term{halves, 1}}, words, halves);
}

void CountMinSketch::load_words(uint64_t first, std::string_view low, std::string_view high) {
  const uint64_t count = low.size() / sizeof(uint32_t);
  std::memcpy(&low_[first], low.data(), low.size());
  if (!high.empty()) std::memcpy(&high_[first], high.data(), high.size());
  // Adding them up by themselves finds the highest in SIMD.
  const count_min::Words loaded{&low_[first], is_wide() ? &high_[first] : nullptr};
  raise_highest(count_min::add_up(std::array{count_min::Term{loaded, 1}}, count, loaded));
  // No count is above the total, whatever the source of the words. Overflow checks rely on that.
  raise_total(highest_);
  safe_total_ = 0;
}

void CountMinSketch::widen() {
  if (!is_wide()) high_ = allocate();
}

void CountMinSketch::raise_total(uint64_t total) { total_ = std::max(total_, total); }

void CountMinSketch::raise(Counts hashes, Counts estimates) {
  probe(
      hashes.size(), [&](size_t i) { return hashes[i]; }, nullptr,
      [&](auto cells, size_t i, Counts own) { cells.raise(own, estimates[i]); });
  if (!estimates.empty()) raise_highest(std::ranges::max(estimates));
  safe_total_ = 0;
}

Result<size_t> CountMinSketch::bytes_of_sum(const Params& params,
                                            std::span<const Weighted> sources) {
  auto bytes = array_bytes(params);
  if (!bytes) return bytes;
  __uint128_t total = 0;
  uint64_t highest = 0;
  for (const auto& [sketch, weight] : sources) {
    const Params& own = sketch->params_;
    if (own.width != params.width || own.depth != params.depth || own.seed != params.seed)
      return Error{"the sketches differ in width, depth or seed"};
    total += static_cast<__uint128_t>(sketch->total_) * weight;
    highest += sketch->highest_ * weight;
    if (total > kMaxTotal) return overflow();
  }
  return *bytes * (highest > kMaxNarrowCount ? 2 : 1);
}

Result<CountMinSketch> CountMinSketch::sum(const Params& params,
                                           std::span<const Weighted> sources) {
  const auto bytes = bytes_of_sum(params, sources);
  auto result = bytes ? create(params) : bytes.error();
  if (!result) return result;
  if (*bytes > result->memory_bytes()) result->widen();
  std::vector<count_min::Term> terms;
  terms.reserve(sources.size());
  for (const auto& [sketch, weight] : sources) {
    terms.push_back({{sketch->low_.get(), sketch->high_.get()}, weight});
    result->total_ += sketch->total_ * weight;
  }
  result->highest_ =
      count_min::add_up(terms, result->word_count(), {result->low_.get(), result->high_.get()});
  return result;
}

}  // namespace winnow
