// A t-digest: the quantiles and ranks of a stream of finite numbers, most exact near both ends.
//
// The latest samples are kept as they are, in order, so a small digest is exact and a query changes
// nothing. Const members may run beside each other.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "winnow/result.h"

namespace winnow {

class TDigest {
 public:
  static constexpr uint32_t kDefaultCompression = 100;
  static constexpr uint32_t kMaxCompression = 100'000;
  static constexpr uint64_t kMaxCount = uint64_t{1} << 62U;

  // Samples that are known only by their mean.
  struct Centroid {
    double mean;
    // The samples of this centroid and of those before it.
    uint64_t end : 63;
    // All of its samples are equal.
    uint64_t is_point : 1;
  };
  using Samples = std::span<const double>;

  // The compression is clamped to [1, kMaxCompression].
  explicit TDigest(uint32_t compression = kDefaultCompression);
  // Refused if the count would pass kMaxCount.
  static Result<TDigest> merge(uint32_t compression, std::span<const TDigest* const> sources);

  uint32_t compression() const { return compression_; }
  // Of centroids and samples together.
  size_t capacity() const { return (size_t{6} * compression_) + 10; }
  uint64_t count() const { return merged_count() + samples_.size(); }
  uint64_t merged_count() const { return centroids_.empty() ? 0 : centroids_.back().end; }
  uint64_t compressions() const { return compressions_; }
  // The most samples that one centroid blurs. It is a guide to the error of a rank, and no
  // guarantee.
  uint64_t error_bound() const;
  size_t memory_bytes() const { return memory_bytes_after(0); }
  // At most, after so many adds.
  size_t memory_bytes_after(size_t adds) const;

  // Refused, with no change, if one is not finite or the count would pass kMaxCount.
  Status add(Samples values);
  Status add(double value) { return add({&value, 1}); }

  // Each is NaN while the digest is empty.
  double min() const;
  double max() const;
  // The value that has `rank` samples below it.
  double value_at(double rank) const;
  double quantile(double share) const { return value_at(share * static_cast<double>(count())); }
  // The samples below `value`, and half of those that equal it.
  double rank_of(double value) const;
  // Of the samples between two quantiles.
  double trimmed_mean(double low, double high) const;

  // A search of a cold digest would wait for one cache line after another.
  void prefetch(bool with_centroids) const;

  // The state, for saving and loading. Both lists are in order.
  std::span<const Centroid> centroids() const { return centroids_; }
  Samples samples() const { return samples_; }
  // How many samples it takes before it compresses.
  size_t room() const;
  static Result<TDigest> load(uint32_t compression, uint64_t compressions,
                              std::span<const Centroid> centroids, Samples samples);

 private:
  static TDigest merge_group(uint32_t compression, std::span<const TDigest* const> sources);
  size_t max_samples() const;
  size_t sample_bytes(size_t samples) const;
  void fit_samples(size_t samples);
  void insert(Samples values);
  void compress(std::span<const Centroid> centroids, Samples samples);
  // A power of two that keeps any sum of samples finite.
  static double scale_for(double magnitude);

  std::vector<Centroid> centroids_;
  std::vector<double> samples_;
  uint64_t compressions_ = 0;
  uint32_t compression_;
};

}  // namespace winnow
