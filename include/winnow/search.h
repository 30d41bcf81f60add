#pragma once

#include <cstddef>

namespace winnow {

// The first of [0, count) for which `is_before` is false, or `count`. Unlike std::partition_point
// it has no branch on the answers, each of which would be mispredicted half of the time.
template <class IsBefore>
size_t first_not(size_t count, IsBefore is_before) {
  if (count == 0) return 0;
  size_t first = 0;
  for (; count > 1; count -= count / 2)
    first += (count / 2) & (size_t{0} - is_before(first + (count / 2) - 1));
  return first + is_before(first);
}

}  // namespace winnow
