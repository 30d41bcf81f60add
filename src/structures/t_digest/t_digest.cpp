// Dunning and Ertl's merging digest (arXiv 1902.04023), with their scale function k2. It departs
// from them in that equal samples always share one centroid, which is then known to be a point.
// So a stream of few distinct values is kept exactly.
#include "winnow/t_digest.h"

#include <hwy/contrib/sort/vqsort.h>

#include <algorithm>
#include <bit>
#include <boost/container/small_vector.hpp>
#include <cmath>
#include <numbers>

#include "base/allocation.h"
#include "base/prefetch.h"
#include "base/search.h"

namespace winnow {
namespace {

using Centroid = TDigest::Centroid;

// RedisBloom's digest has this many for its compression. Winnow's has four times as many in the
// same memory, up to what one piece of a saved value holds.
double fineness(uint32_t compression) {
  return std::min(4 * compression, TDigest::kMaxCompression);
}

// The scale spans fineness / pi, and any two neighbours span more than 1.
size_t max_centroids(uint32_t compression) {
  return static_cast<size_t>(2 * fineness(compression) / std::numbers::pi) + 64;
}

Centroid make_centroid(double mean, uint64_t end, bool is_point) {
  return {mean, end & INT64_MAX, is_point};
}

// Turns -0 into 0, so that equal samples have equal bytes.
double canonical(double value) { return value + 0.0; }

// Between a double's bits and an integer of the same order, both ways.
int64_t reordered(int64_t bits) { return bits < 0 ? bits ^ INT64_MAX : bits; }

// Highway 1.0's sort of doubles takes those within an epsilon of each other for equal, and so
// leaves small ones out of order.
using Keys = boost::container::small_vector<int64_t, 1024>;
Keys sorted_keys(TDigest::Samples values) {
  thread_local const hwy::Sorter kSorter;
  Keys keys(values.size(), boost::container::default_init);
  std::ranges::transform(values, keys.data(), [](double value) {
    return reordered(std::bit_cast<int64_t>(canonical(value)));
  });
  kSorter(keys.data(), keys.size(), hwy::SortAscending());
  return keys;
}

// Keeps `all` in order, and sorts only what is new.
void insert_into(std::vector<double>& all, TDigest::Samples values) {
  if (values.size() == 1) {
    all.insert(all.begin() + static_cast<ptrdiff_t>(first_not(
                                 all.size(), [&](size_t i) { return all[i] <= values[0]; })),
               canonical(values[0]));
    return;
  }
  const Keys added = sorted_keys(values);
  size_t held = all.size();
  all.resize(held + added.size());
  for (size_t left = added.size(); left != 0; --left) {
    const double value = std::bit_cast<double>(reordered(added[left - 1]));
    for (; held != 0 && all[held - 1] > value; --held) all[held + left - 1] = all[held - 1];
    all[held + left - 1] = value;
  }
}

bool are_finite(TDigest::Samples values) {
  return std::ranges::all_of(values, [](double value) { return std::isfinite(value); });
}

Error too_many() { return {"the count of samples would pass 2^62"}; }

// Turns weighted values, which come in order, into centroids.
class Compressor {
 public:
  Compressor(uint32_t compression, uint64_t count, double scale, std::vector<Centroid>& out)
      : count_(count),
        spread_(2 * std::numbers::pi * std::log(static_cast<double>(count)) /
                fineness(compression)),
        scale_(scale),
        out_(out) {}

  // Equal points come as one.
  void take(double value, uint64_t weight, bool is_point) {
    if (end_ + weight > limit_) {
      finish();
      start_ = end_;
      limit_ = limit_from(start_);
      first_ = value;
      sum_ = 0;
      is_point_ = is_point;
    } else {
      is_point_ = false;
    }
    sum_ += value * (scale_ * static_cast<double>(static_cast<int64_t>(weight)));
    end_ += weight;
    last_ = value;
  }

  void finish() {
    if (end_ == start_) return;
    const double mean = sum_ / static_cast<double>(static_cast<int64_t>(end_ - start_)) / scale_;
    out_.push_back(make_centroid(std::clamp(mean, first_, last_), end_, is_point_));
  }

 private:
  // A centroid multiplies the odds of the rank by at most 1 + spread. So the least and the greatest
  // sample stay points.
  uint64_t limit_from(uint64_t start) const {
    const auto below = static_cast<double>(static_cast<int64_t>(start));
    const auto above = static_cast<double>(static_cast<int64_t>(count_ - start));
    const double weight = spread_ * below * above / (above + (below * (1 + spread_)));
    return std::min(count_ - 1, start + static_cast<uint64_t>(static_cast<int64_t>(weight)));
  }

  uint64_t count_;
  double spread_;
  double scale_;
  std::vector<Centroid>& out_;
  // The open centroid.
  uint64_t start_ = 0;
  uint64_t end_ = 0;
  uint64_t limit_ = 0;
  double first_ = 0;
  double last_ = 0;
  double sum_ = 0;
  bool is_point_ = true;
};

}  // namespace

TDigest::TDigest(uint32_t compression)
    : compression_(std::clamp(compression, 1U, kMaxCompression)) {}

double TDigest::scale_for(double least, double greatest) {
  return std::max(-least, greatest) > 0x1p900 ? 0x1p-64 : 1;
}

// An add moves half of the samples, and a compression all centroids. The root balances the two.
size_t TDigest::max_samples() const {
  return std::min({capacity(), static_cast<size_t>(61 * std::sqrt(compression_)), size_t{8192}});
}

size_t TDigest::room() const {
  // Only the lowest compressions can have as many centroids as their capacity.
  constexpr size_t kLeast = 8;
  const size_t free = capacity() - std::min(capacity() - kLeast, centroids_.size());
  return std::min(free, max_samples()) - samples_.size();
}

// Sizes follow from the contents alone, so a loaded digest takes what the saved one did.
size_t TDigest::sample_bytes(size_t samples) const {
  return heap_size((centroids_.empty() ? samples : max_samples()) * sizeof(double));
}

size_t TDigest::memory_bytes_after(size_t adds) const {
  if (adds > room()) {
    return heap_size(max_centroids(compression_) * sizeof(Centroid)) +
           heap_size(max_samples() * sizeof(double));
  }
  return heap_size(centroids_.size() * sizeof(Centroid)) + sample_bytes(samples_.size() + adds);
}

void TDigest::fit_samples(size_t samples) {
  samples_.reserve(sample_bytes(samples) / sizeof(double));
}

Status TDigest::add(Samples values) {
  if (!are_finite(values)) return Error{"a sample is not a finite number"};
  if (values.size() > kMaxCount - count()) return too_many();
  if (values.size() <= room()) {
    insert(values);
    return {};
  }
  // A stretch at a time bounds the memory for sorting.
  constexpr size_t kMaxStretch = size_t{1} << 16U;
  thread_local std::vector<double> all;
  while (!values.empty()) {
    const Samples some = values.first(std::min(values.size(), kMaxStretch));
    values = values.subspan(some.size());
    all = samples_;
    insert_into(all, some);
    compress(centroids_, all);
  }
  return {};
}

void TDigest::insert(Samples values) {
  fit_samples(samples_.size() + values.size());
  insert_into(samples_, values);
}

// There is at least one sample or centroid. The centroids may be this digest's own.
void TDigest::compress(std::span<const Centroid> centroids, Samples samples) {
  constexpr double kNone = INFINITY;
  const auto sample_at = [&](size_t i) { return i < samples.size() ? samples[i] : kNone; };
  const auto mean_at = [&](size_t i) { return i < centroids.size() ? centroids[i].mean : kNone; };
  const auto start_of = [&](size_t i) -> uint64_t { return i == 0 ? 0 : centroids[i - 1].end; };
  const double greatest =
      std::max(samples.empty() ? 0 : samples.back(), centroids.empty() ? 0 : centroids.back().mean);
  thread_local std::vector<Centroid> made;
  made.clear();
  Compressor compressor(compression_, start_of(centroids.size()) + samples.size(),
                        scale_for(std::min(sample_at(0), mean_at(0)), greatest), made);
  for (size_t sample = 0, centroid = 0; sample < samples.size() || centroid < centroids.size();) {
    const double value = std::min(sample_at(sample), mean_at(centroid));
    uint64_t weight = 0;
    for (; sample_at(sample) == value; ++sample) ++weight;
    for (; mean_at(centroid) == value; ++centroid) {
      const uint64_t own = centroids[centroid].end - start_of(centroid);
      centroids[centroid].is_point ? static_cast<void>(weight += own)
                                   : compressor.take(value, own, false);
    }
    if (weight != 0) compressor.take(value, weight, true);
  }
  compressor.finish();
  centroids_ = std::vector(made);
  samples_.clear();
  fit_samples(0);
  ++compressions_;
}

void TDigest::prefetch(bool with_centroids) const {
  const auto fetch = [](std::span<const std::byte> bytes) {
    constexpr size_t kMaxBytes = 8192;
    for (size_t at = 0; at < bytes.size() && bytes.size() <= kMaxBytes; at += kCacheLineBytes)
      prefetch_line(&bytes[at]);
  };
  fetch(std::as_bytes(samples()));
  if (with_centroids) fetch(std::as_bytes(centroids()));
}

Result<TDigest> TDigest::merge(uint32_t compression, std::span<const TDigest* const> sources) {
  uint64_t count = 0;
  std::vector<double> samples;
  // Until they are in order, `end` is each one's own weight.
  std::vector<Centroid> centroids;
  for (const TDigest* source : sources) {
    if (source->count() > kMaxCount - count) return too_many();
    count += source->count();
    samples.insert(samples.end(), source->samples_.begin(), source->samples_.end());
    uint64_t start = 0;
    for (const Centroid& centroid : source->centroids_) {
      centroids.push_back(make_centroid(centroid.mean, centroid.end - start, centroid.is_point));
      start = centroid.end;
    }
  }
  TDigest merged(compression);
  if (centroids.empty() && samples.size() <= merged.room()) {
    merged.insert(samples);
    return merged;
  }
  std::vector<double> sorted;
  insert_into(sorted, samples);
  std::ranges::stable_sort(centroids, {}, &Centroid::mean);
  uint64_t end = 0;
  for (Centroid& centroid : centroids)
    centroid = make_centroid(centroid.mean, end += centroid.end, centroid.is_point);
  merged.compress(centroids, sorted);
  return merged;
}

Result<TDigest> TDigest::load(uint32_t compression, uint64_t compressions,
                              std::span<const Centroid> centroids, Samples samples) {
  TDigest loaded(compression);
  Centroid last = make_centroid(-INFINITY, 0, true);
  for (const Centroid& centroid : centroids) {
    if (!std::isfinite(centroid.mean) || centroid.mean < last.mean || centroid.end <= last.end)
      return Error{"the centroids are out of order"};
    last = centroid;
  }
  loaded.centroids_.assign(centroids.begin(), centroids.end());
  if (loaded.compression_ != compression || samples.size() > loaded.room() ||
      last.end + samples.size() > kMaxCount || !are_finite(samples) ||
      !std::ranges::is_sorted(samples)) {
    return Error{"the samples do not fit the digest"};
  }
  loaded.fit_samples(samples.size());
  loaded.samples_.assign(samples.begin(), samples.end());
  loaded.compressions_ = compressions;
  return loaded;
}

}  // namespace winnow
