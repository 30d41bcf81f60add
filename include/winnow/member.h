// A name with a score, as sorted sets hold it and replies give it.
#pragma once

#include <cstdint>
#include <string_view>

namespace winnow {

struct Member {
  static constexpr int64_t kNoDeadline = INT64_MAX;

  std::string_view name;
  // Never NaN.
  double score = 0;
  int64_t deadline = kNoDeadline;
};

// The order of a sorted set: by score, with -0 equal to 0, and then by the name's bytes.
inline bool comes_before(const Member& a, const Member& b) {
  return a.score != b.score ? a.score < b.score : a.name < b.name;
}

}  // namespace winnow
