// Redis Cluster's hash slots.
#pragma once

#include <bitset>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace winnow {

using Slot = uint16_t;
inline constexpr Slot kSlotCount = 16384;
using SlotSet = std::bitset<kSlotCount>;
// Its first and its last.
using SlotRange = std::pair<Slot, Slot>;

// The first {tag} of a key, unless that is empty or missing; then the whole key.
std::string_view hashed_part(std::string_view key);
Slot slot_of(std::string_view key);

std::vector<SlotRange> ranges_of(const SlotSet& slots);
// False, with nothing added, unless these are slots and in order.
bool add_range(SlotSet& slots, uint64_t first, uint64_t last);
// "0-99 105"
std::string ranges_text(const SlotSet& slots);

}  // namespace winnow
