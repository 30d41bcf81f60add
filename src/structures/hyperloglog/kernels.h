// SIMD over all registers of a HyperLogLog. They come in three forms:
//
// - Ranks: a byte each.
// - Groups of 256 in 192 bytes. Byte i has register i in its top six bits, so a union needs no
//   unpacking for those. Register 192 + i lies in the low two bits of bytes i, 64 + i and 128 + i.
// - Packed: six bits each, low bits first, as in Redis.
//
// `count` is a multiple of kGroupRegisters.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace winnow::hll {

// A quarter of a group fills the widest vector. A smaller HyperLogLog is padded with zeros.
inline constexpr size_t kQuarter = 64;
inline constexpr size_t kGroupRegisters = 4 * kQuarter;
inline constexpr size_t kGroupBytes = 3 * kQuarter;

using Histogram = std::array<uint32_t, 64>;

// Raises the ranks to the sources' groups.
void unite(std::span<const uint8_t* const> sources, size_t count, uint8_t* ranks);
void to_groups(const uint8_t* ranks, size_t count, uint8_t* groups);
void to_packed(const uint8_t* ranks, size_t count, uint8_t* packed);
void from_packed(const uint8_t* packed, size_t count, uint8_t* ranks);
size_t count_zeros(const uint8_t* ranks, size_t count);
Histogram histogram(const uint8_t* ranks, size_t count);

}  // namespace winnow::hll
