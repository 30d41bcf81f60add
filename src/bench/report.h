// The benchmark's output: a line for each row as it ends, or one JSON array at the end.
#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <optional>
#include <ranges>
#include <string>
#include <utility>
#include <vector>

namespace winnow::bench {

using Figures = std::vector<std::pair<std::string, double>>;

struct Row {
  std::string name;
  // Of the server, or the library.
  Figures figures = {};
  // Empty without a peer.
  std::string peer_address = {};
  Figures peer_figures = {};
  std::optional<double> ratio = {};
  // Empty if the row has none, or lacks the peer that it needs.
  std::string goal = {};
  bool meets_goal = false;
};

class Report {
 public:
  explicit Report(bool as_json) : as_json_(as_json) {}
  void add(Row row);
  void finish() const;
  bool empty() const { return rows_.empty(); }

 private:
  bool as_json_;
  std::vector<Row> rows_;
};

template <class T>
double quantile(std::vector<T> values, double share) {
  const auto at =
      values.begin() + static_cast<ptrdiff_t>(share * static_cast<double>(values.size()));
  std::ranges::nth_element(values, at);
  return *at;
}

inline double median(std::vector<double> values) { return quantile(std::move(values), 0.5); }

// Of each round's ratio, so that drift between rounds cancels out.
inline double median_ratio(const std::vector<double>& above, const std::vector<double>& below) {
  return median({std::from_range, std::views::zip_transform(std::divides{}, above, below)});
}

}  // namespace winnow::bench
