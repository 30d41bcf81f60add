// What a command may do in each slot just now. Every command on keys reads it.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "base/allocation.h"
#include "base/slots.h"

namespace winnow::cluster {

// In the place of a slot, for a command that names no key, or keys of several.
inline constexpr Slot kNoSlot = kSlotCount;
inline constexpr Slot kSeveralSlots = kSlotCount + 1;

constexpr Slot join_slots(Slot one, Slot other) {
  if (one == kNoSlot || one == other) return other;
  return other == kNoSlot ? one : kSeveralSlots;
}

enum class Access : uint8_t {
  // Its keys may be missing here.
  kAway,
  // They are here, but another shard may be serving them.
  kFrozen,
  kReadOnly,
  kOpen,
};

struct alignas(kCacheLineBytes) Routes {
  bool has_keys_of(Slot slot) const { return slot >= kSlotCount || access[slot] != Access::kAway; }

  // False for a server by itself.
  std::atomic<bool> are_enforced = false;
  std::array<std::atomic<Access>, kSlotCount> access = {};
};

}  // namespace winnow::cluster
