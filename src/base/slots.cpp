#include "base/slots.h"

#include <fmt/format.h>

#include <array>

namespace winnow {
namespace {

// CRC-16/XMODEM. Table i has the effect of a byte that i more follow. A library's takes a byte at a
// time, which cost a pipelined query 8%.
constexpr size_t kStepBytes = 8;
constexpr auto kTables = [] {
  constexpr uint32_t kPolynomial = 0x1021;
  std::array<std::array<uint16_t, 256>, kStepBytes> tables{};
  for (uint32_t byte = 0; byte < 256; ++byte) {
    uint32_t crc = byte << 8U;
    for (auto& table : tables) {
      for (int bit = 0; bit < 8; ++bit)
        crc = (crc << 1U) ^ ((crc & 0x8000U) != 0 ? kPolynomial : 0);
      table[byte] = static_cast<uint16_t>(crc);
    }
  }
  return tables;
}();

// For up to kStepBytes.
uint32_t crc_after(uint32_t crc, std::string_view bytes) {
  uint32_t next = bytes.size() == 1 ? (crc << 8U) & 0xffffU : 0;
  for (size_t i = 0; i < bytes.size(); ++i, crc = (crc << 8U) & 0xffffU)
    next ^= kTables[bytes.size() - 1 - i][static_cast<uint8_t>(bytes[i]) ^ (crc >> 8U)];
  return next;
}

}  // namespace

std::string_view hashed_part(std::string_view key) {
  const size_t open = key.find('{');
  if (open == std::string_view::npos) return key;
  const size_t close = key.find('}', open);
  const bool has_tag = close != std::string_view::npos && close != open + 1;
  return has_tag ? key.substr(open + 1, close - open - 1) : key;
}

Slot slot_of(std::string_view key) {
  uint32_t crc = 0;
  std::string_view rest = hashed_part(key);
  for (; rest.size() > kStepBytes; rest.remove_prefix(kStepBytes))
    crc = crc_after(crc, rest.substr(0, kStepBytes));
  return static_cast<Slot>(crc_after(crc, rest) % kSlotCount);
}

std::vector<SlotRange> ranges_of(const SlotSet& slots) {
  std::vector<SlotRange> ranges;
  for (Slot slot = 0; slot < kSlotCount; ++slot) {
    if (!slots[slot]) continue;
    if (slot == 0 || !slots[slot - 1U]) ranges.emplace_back(slot, slot);
    ranges.back().second = slot;
  }
  return ranges;
}

bool add_range(SlotSet& slots, uint64_t first, uint64_t last) {
  if (first > last || last >= kSlotCount) return false;
  slots |= SlotSet().set() >> (kSlotCount - 1 - (last - first)) << first;
  return true;
}

std::string ranges_text(const SlotSet& slots) {
  std::string text;
  for (const auto& [first, last] : ranges_of(slots)) {
    text += fmt::format("{}{}", text.empty() ? "" : " ", first);
    if (last != first) text += fmt::format("-{}", last);
  }
  return text;
}

}  // namespace winnow
