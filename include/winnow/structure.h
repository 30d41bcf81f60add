// What filters and sketches have in common.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "winnow/hash.h"
#include "winnow/result.h"

namespace winnow {

using Items = std::span<const std::string_view>;

inline constexpr uint32_t kMaxShards = 256;

// The locks of a structure that threads write in parallel. It holds one at a time.
class ShardGuard {
 public:
  virtual void will_lock(uint32_t shard) const = 0;
  virtual void lock(uint32_t shard) const = 0;
  virtual void unlock(uint32_t shard) const = 0;

 protected:
  ~ShardGuard() = default;
};

// Frees a structure's array.
struct FreeArray {
  size_t bytes;
  void operator()(void* memory) const;
};

// An array of this size or more gets its pages from the kernel as adds first touch them, which
// makes those adds slow. A structure's warm_up() takes that time at once.
inline constexpr uint64_t kColdArrayBytes = uint64_t{8} << 20U;

}  // namespace winnow
