// The locks of all sharded values, in one table, so that no value spends memory on them.
//
// A value's shards get consecutive slots from a start that its address picks. Two values may share
// a slot, so a thread holds one shard lock at a time.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "base/allocation.h"
#include "base/rw_lock.h"
#include "winnow/structure.h"

namespace winnow {

class ShardLocks final : public ShardGuard {
 public:
  explicit ShardLocks(const void* owner)
      : start_((reinterpret_cast<uintptr_t>(owner) * 0x9e3779b97f4a7c15) >> 32U) {}

  RwLock& operator[](uint32_t shard) const { return slot(shard).lock; }

  void will_lock(uint32_t shard) const override { __builtin_prefetch(&slot(shard), 1); }
  void lock(uint32_t shard) const override { slot(shard).lock.lock(); }
  void unlock(uint32_t shard) const override { slot(shard).lock.unlock(); }

  // Items that threads are adding to the value just now. Sharing can only make it too high.
  std::atomic<uint64_t>& adds_under_way() const { return slot(0).adds_under_way; }

 private:
  static constexpr size_t kSlots = 1024;

  struct alignas(kCacheLineBytes) Slot {
    RwLock lock;
    std::atomic<uint64_t> adds_under_way = 0;
  };

  Slot& slot(uint32_t shard) const {
    static constinit std::array<Slot, kSlots> slots{};
    return slots[(start_ + shard) % kSlots];
  }

  size_t start_;
};

}  // namespace winnow
