// Dunning and Ertl's merging digest (arXiv 1902.04023), with their scale function k2. It departs
// from them in that equal samples always share one centroid, which is then known to be a point, and
// in that points are not joined while there are few.
#include "winnow/t_digest.h"

#include <hwy/contrib/sort/vqsort.h>

#include <algorithm>
#include <bit>
#include <boost/container/small_vector.hpp>
#include <cmath>
#include <functional>
#include <numbers>

#include "base/allocation.h"
#include "winnow/prefetch.h"
#include "winnow/search.h"

namespace winnow {
namespace {

using Centroid = TDigest::Centroid;

// The compression at which RedisBloom's centroids would be as small. Its limit keeps a digest
// within one piece of a saved value.
double fineness(uint32_t compression) {
  return std::min(4 * compression, TDigest::kMaxCompression);
}

// The scale spans fineness / pi, and any two neighbours span more than 1.
size_t max_centroids(uint32_t compression) {
  return static_cast<size_t>(2 * fineness(compression) / std::numbers::pi) + 64;
}

Centroid make_centroid(double mean, uint64_t end, bool is_point) {
  return {mean, end & INT64_MAX, is_point ? 1U : 0U};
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
    const auto value = std::bit_cast<double>(reordered(added[left - 1]));
    for (; held != 0 && all[held - 1] > value; --held) all[held + left - 1] = all[held - 1];
    all[held + left - 1] = value;
  }
}

// `ends` parts `all` into runs that are in order. Each round joins them in pairs.
template <class T, class KeyOf>
void merge_runs(std::vector<T>& all, std::vector<size_t> ends, KeyOf key_of) {
  std::vector<T> merged(ends.size() > 1 ? all.size() : 0);
  for (; ends.size() > 1; all.swap(merged)) {
    size_t out = 0;
    for (size_t run = 0; run < ends.size(); run += 2) {
      const size_t middle = ends[run];
      const size_t end = ends[std::min(run + 1, ends.size() - 1)];
      size_t left = out;
      size_t right = middle;
      // As arithmetic, because no branch here could be predicted.
      while (left < middle && right < end) {
        const size_t takes_right = key_of(all[right]) < key_of(all[left]) ? 1 : 0;
        merged[out++] = all[left + (takes_right * (right - left))];
        right += takes_right;
        left += 1 - takes_right;
      }
      while (left < middle) merged[out++] = all[left++];
      while (right < end) merged[out++] = all[right++];
      ends[run / 2] = end;
    }
    ends.resize((ends.size() + 1) / 2);
  }
}

bool are_finite(TDigest::Samples values) {
  return std::ranges::all_of(values, [](double value) { return std::isfinite(value); });
}

Error too_many() { return {"the count of samples would pass 2^62"}; }

// Turns weighted values, which come in order, into centroids.
class Compressor {
 public:
  // With a spread of 0 it joins nothing.
  Compressor(double spread, uint64_t count, double scale, std::vector<Centroid>& out)
      : count_(count), spread_(spread), scale_(scale), out_(out) {}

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

void feed(Compressor compressor, std::span<const Centroid> centroids, TDigest::Samples samples) {
  constexpr double kNone = INFINITY;
  const auto sample_at = [&](size_t i) { return i < samples.size() ? samples[i] : kNone; };
  const auto mean_at = [&](size_t i) { return i < centroids.size() ? centroids[i].mean : kNone; };
  uint64_t start = 0;
  for (size_t sample = 0, centroid = 0; sample < samples.size() || centroid < centroids.size();) {
    const double value = std::min(sample_at(sample), mean_at(centroid));
    uint64_t weight = 0;
    for (; sample_at(sample) == value; ++sample) ++weight;
    for (; mean_at(centroid) == value; start = centroids[centroid++].end) {
      if (centroids[centroid].is_point) {
        weight += centroids[centroid].end - start;
      } else {
        compressor.take(value, centroids[centroid].end - start, false);
      }
    }
    if (weight != 0) compressor.take(value, weight, true);
  }
  compressor.finish();
}

}  // namespace

TDigest::TDigest(uint32_t compression)
    : compression_(std::clamp(compression, 1U, kMaxCompression)) {}

double TDigest::scale_for(double magnitude) { return magnitude > 0x1p900 ? 0x1p-64 : 1; }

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

// The centroids may be this digest's own.
void TDigest::compress(std::span<const Centroid> centroids, Samples samples) {
  const uint64_t count = (centroids.empty() ? 0 : centroids.back().end) + samples.size();
  double greatest = 0;
  if (!samples.empty()) greatest = std::max(-samples.front(), samples.back());
  if (!centroids.empty())
    greatest = std::max({greatest, -centroids.front().mean, centroids.back().mean});
  thread_local std::vector<Centroid> made;
  const auto make = [&](double spread) {
    made.clear();
    feed(Compressor(spread, count, scale_for(greatest), made), centroids, samples);
  };
  const bool are_points =
      std::ranges::all_of(centroids, [](const Centroid& centroid) { return centroid.is_point; });
  if (are_points) make(0);
  if (!are_points || static_cast<double>(made.size()) > fineness(compression_) / 2)
    make(2 * std::numbers::pi * std::log(static_cast<double>(count)) / fineness(compression_));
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
  // Groups bound the memory for sorting. Between them nothing is compressed more than it must be.
  constexpr size_t kMaxGroupNodes = size_t{1} << 18U;
  TDigest earlier;
  std::vector<const TDigest*> group;
  uint64_t count = 0;
  size_t nodes = 0;
  for (const TDigest* source : sources) {
    if (source->count() > kMaxCount - count) return too_many();
    if (nodes > kMaxGroupNodes) {
      earlier = merge_group(kMaxCompression, group);
      group.assign(1, &earlier);
      nodes = 0;
    }
    count += source->count();
    nodes += source->centroids_.size() + source->samples_.size();
    group.push_back(source);
  }
  return merge_group(compression, group);
}

TDigest TDigest::merge_group(uint32_t compression, std::span<const TDigest* const> sources) {
  std::vector<double> samples;
  // Until they are in order, `end` is each one's own weight.
  std::vector<Centroid> centroids;
  std::vector<size_t> sample_ends;
  std::vector<size_t> centroid_ends;
  for (const TDigest* source : sources) {
    samples.append_range(source->samples_);
    centroids.append_range(source->centroids_);
    const std::span<Centroid> own = std::span(centroids).last(source->centroids_.size());
    for (size_t i = own.size(); i-- > 1;)
      own[i] = make_centroid(own[i].mean, own[i].end - own[i - 1].end, own[i].is_point);
    if (!source->samples_.empty()) sample_ends.push_back(samples.size());
    if (!own.empty()) centroid_ends.push_back(centroids.size());
  }
  merge_runs(samples, std::move(sample_ends), std::identity{});
  TDigest merged(compression);
  if (centroids.empty() && samples.size() <= merged.room()) {
    merged.fit_samples(samples.size());
    merged.samples_.append_range(samples);
    return merged;
  }
  merge_runs(centroids, std::move(centroid_ends), std::mem_fn(&Centroid::mean));
  uint64_t end = 0;
  for (Centroid& centroid : centroids)
    centroid = make_centroid(centroid.mean, end += centroid.end, centroid.is_point);
  merged.compress(centroids, samples);
  return merged;
}

Result<TDigest> TDigest::load(uint32_t compression, uint64_t compressions,
                              std::span<const Centroid> centroids, Samples samples) {
  TDigest loaded(compression);
  Centroid last = make_centroid(-HUGE_VAL, 0, true);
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
