#include "types/layered/layered_value.h"

#include <algorithm>

namespace winnow {

// A write that is half done cannot leave the event loop, so growth must be foreseen.
bool LayeredValue::is_slow_to_take(size_t items) const {
  const LayeredFilter& filter = layered();
  if (!filter.is_warm()) return true;
  const uint64_t expansion = params().expansion;
  const uint64_t next_bytes =
      filter.layers().back().shape.bytes() * std::max<uint64_t>(expansion, 2);
  if (items == 0 || expansion == 0 || next_bytes < kColdArrayBytes) return false;
  const auto wanted = static_cast<int64_t>(items);
  if (known_room_.fetch_sub(wanted, std::memory_order_relaxed) >= wanted) return false;
  ReadingHost host(filter);
  const int64_t left = static_cast<int64_t>(filter.room_before_growth(host)) - wanted;
  known_room_.store(left, std::memory_order_relaxed);
  return left < 0;
}

}  // namespace winnow
