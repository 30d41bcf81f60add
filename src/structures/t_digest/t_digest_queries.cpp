// The centroids stand for a curve from values to ranks: straight between neighbours, and with a
// step at each point. A digest's ranks are that curve's plus those of its samples.
#include <algorithm>
#include <cmath>
#include <utility>

#include "winnow/search.h"
#include "winnow/t_digest.h"

namespace winnow {
namespace {

using Centroid = TDigest::Centroid;

// A stretch of it is named by the centroid that ends it, and the one after the last by their count.
class Curve {
 public:
  explicit Curve(std::span<const Centroid> centroids) : centroids_(centroids) {}

  size_t size() const { return centroids_.size(); }
  double mean(size_t i) const { return centroids_[i].mean; }
  // Twice the rank at which the curve leaves a centroid, which is a whole number.
  uint64_t twice_rank_after(size_t i) const {
    return centroids_[i].end + (centroids_[i].is_point ? centroids_[i].end : start(i));
  }

  double rank_in(size_t stretch, double value) const {
    if (stretch == 0 || stretch == size()) return static_cast<double>(start(stretch));
    const double low = mean(stretch - 1);
    const double high = mean(stretch);
    if (value <= low) return rank_after(stretch - 1);
    // Halving keeps the differences finite, but would lose the smallest ones.
    const double scale = std::isinf(high - low) ? 0.5 : 1;
    const double share = ((value * scale) - (low * scale)) / ((high * scale) - (low * scale));
    return std::lerp(rank_after(stretch - 1), rank_before(stretch), share);
  }

  // There is a centroid.
  double value_in(size_t stretch, double rank) const {
    if (stretch == size()) return mean(stretch - 1);
    if (stretch == 0 || rank_before(stretch) <= rank) return mean(stretch);
    const double low = rank_after(stretch - 1);
    if (rank <= low) return mean(stretch - 1);
    return std::lerp(mean(stretch - 1), mean(stretch), (rank - low) / (rank_before(stretch) - low));
  }

 private:
  uint64_t start(size_t i) const { return i == 0 ? 0 : centroids_[i - 1].end; }
  double rank_after(size_t i) const { return static_cast<double>(twice_rank_after(i)) / 2; }
  double rank_before(size_t i) const {
    return centroids_[i].is_point ? static_cast<double>(start(i)) : rank_after(i);
  }

  std::span<const Centroid> centroids_;
};

// Of the values at(0), at(1) and so on. Mostly none is equal, and one search is enough.
template <class At>
std::pair<size_t, size_t> equal_range(size_t count, At at, double value) {
  const size_t first = first_not(count, [&](size_t i) { return at(i) < value; });
  if (first == count || at(first) != value) return {first, first};
  return {first,
          first + first_not(count - first, [&](size_t i) { return at(first + i) <= value; })};
}

struct Whereabouts {
  size_t stretch;
  // The samples below the rank are at least `first`, and at most `end`.
  size_t first;
  size_t end;
};

// Each step compares the middle sample with the middle centroid, and halves one of the two ranges.
Whereabouts locate(const Curve& curve, TDigest::Samples samples, double rank) {
  const auto twice_rank = static_cast<uint64_t>(2 * rank);
  Whereabouts at{0, 0, samples.size()};
  size_t last_stretch = curve.size();
  while (at.stretch < last_stretch && at.first < at.end) {
    const size_t centroid = (at.stretch + last_stretch) / 2;
    const size_t sample = (at.first + at.end) / 2;
    const size_t is_lower = samples[sample] <= curve.mean(centroid) ? 1 : 0;
    const size_t is_short =
        curve.twice_rank_after(centroid) + (2 * (sample + is_lower)) <= twice_rank ? 1 : 0;
    // As arithmetic, because no branch here could be predicted.
    at.first += (is_short & is_lower) * (sample + 1 - at.first);
    at.stretch += (is_short & ~is_lower) * (centroid + 1 - at.stretch);
    last_stretch -= (~is_short & is_lower) * (last_stretch - centroid);
    at.end -= (1 - (is_short | is_lower)) * (at.end - sample);
  }
  at.stretch += first_not(last_stretch - at.stretch, [&](size_t i) {
    return curve.twice_rank_after(at.stretch + i) + (2 * at.first) <= twice_rank;
  });
  return at;
}

}  // namespace

uint64_t TDigest::error_bound() const {
  uint64_t most = 0;
  uint64_t start = 0;
  for (const Centroid& centroid : centroids_) {
    if (!centroid.is_point) most = std::max<uint64_t>(most, centroid.end - start);
    start = centroid.end;
  }
  return most;
}

double TDigest::max() const {
  return std::fmax(samples_.empty() ? NAN : samples_.back(),
                   centroids_.empty() ? NAN : centroids_.back().mean);
}

double TDigest::min() const {
  return std::fmin(samples_.empty() ? NAN : samples_.front(),
                   centroids_.empty() ? NAN : centroids_.front().mean);
}

double TDigest::value_at(double rank) const {
  if (count() == 0 || rank >= static_cast<double>(count())) return max();
  if (std::isnan(rank) || rank <= 0) return min();
  if (centroids_.empty()) return samples_[static_cast<size_t>(rank)];
  const Curve curve(centroids_);
  const Whereabouts at = locate(curve, samples_, rank);
  const auto rank_of_sample = [&](size_t i) {
    const bool is_beyond = at.stretch < curve.size() && samples_[i] > curve.mean(at.stretch);
    return is_beyond ? INFINITY : static_cast<double>(i) + curve.rank_in(at.stretch, samples_[i]);
  };
  const size_t next = at.first + first_not(at.end - at.first, [&](size_t i) {
                        return rank_of_sample(at.first + i) + 1 <= rank;
                      });
  if (next < samples_.size() && rank_of_sample(next) <= rank) return samples_[next];
  // Rounding must not carry it past a sample.
  const double value = std::max(curve.value_in(at.stretch, rank - static_cast<double>(next)),
                                next == 0 ? -HUGE_VAL : samples_[next - 1]);
  return next < samples_.size() ? std::min(value, samples_[next]) : value;
}

double TDigest::rank_of(double value) const {
  if (count() == 0) return NAN;
  const Curve curve(centroids_);
  const auto [first_stretch, last_stretch] =
      equal_range(curve.size(), [&](size_t i) { return curve.mean(i); }, value);
  const auto [below, through] =
      equal_range(samples_.size(), [&](size_t i) { return samples_[i]; }, value);
  const double rank = curve.rank_in(first_stretch, value);
  return (rank + (first_stretch == last_stretch ? rank : curve.rank_in(last_stretch, value)) +
          static_cast<double>(below + through)) /
         2;
}

double TDigest::trimmed_mean(double low, double high) const {
  if (count() == 0) return NAN;
  const double first = std::floor(low * static_cast<double>(count()));
  const double end = std::ceil(high * static_cast<double>(count()));
  if (first >= end) return value_at(first);
  const double scale = scale_for(std::max(-min(), max()));
  double sum = 0;
  double rank = 0;
  double least = INFINITY;
  double greatest = 0;
  const auto take = [&](double value, double weight) {
    const double inside = std::min(rank + weight, end) - std::max(rank, first);
    rank += weight;
    if (inside <= 0) return;
    sum += value * scale * inside;
    least = std::min(least, value);
    greatest = value;
  };
  auto sample = samples_.begin();
  uint64_t start = 0;
  for (const Centroid& centroid : centroids_) {
    for (; sample != samples_.end() && *sample < centroid.mean; ++sample) take(*sample, 1);
    take(centroid.mean, static_cast<double>(centroid.end - start));
    start = centroid.end;
  }
  for (; sample != samples_.end(); ++sample) take(*sample, 1);
  // The mean of equal samples is that sample, however their sum was rounded.
  return least <= greatest ? std::clamp(sum / (end - first) / scale, least, greatest)
                           : value_at(first);
}

}  // namespace winnow
