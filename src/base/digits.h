// Decimal digits, eight at a time.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>

namespace winnow {

inline constexpr auto kTens = [] {
  std::array<uint64_t, 20> tens{1};
  for (size_t i = 1; i < tens.size(); ++i) tens[i] = 10 * tens[i - 1];
  return tens;
}();

// 0 has one.
inline uint32_t digits_in(uint64_t number) {
  const uint32_t guess = static_cast<uint32_t>(std::bit_width(number | 1U)) * 1233 / 4096;
  return guess + ((number | 1U) >= kTens[guess] ? 1 : 0);
}

// Exactly `count` of them, from 1 to 24, with leading zeros. It may write 7 bytes more.
[[gnu::always_inline]] inline char* put_digits(char* at, uint64_t number, size_t count) {
  constexpr uint64_t kEight = 100'000'000;
  const auto put = [&](uint64_t part, size_t size) __attribute__((always_inline)) {
    const uint64_t fours = (part / 10'000) | ((part % 10'000) << 32U);
    const uint64_t hundreds = ((fours * 10'486) >> 20U) & 0x0000007f0000007f;
    const uint64_t twos = hundreds | ((fours - (100 * hundreds)) << 16U);
    const uint64_t tens = ((twos * 103) >> 10U) & 0x000f000f000f000f;
    const uint64_t word =
        (tens | ((twos - (10 * tens)) << 8U) | 0x3030303030303030) >> ((64 - (8 * size)) % 64);
    std::memcpy(at, &word, sizeof word);
    at += size;
  };
  if (count > 16) put(number / kEight / kEight, count - 16);
  if (count > 9) {
    put(number / kEight % kEight, std::min<size_t>(count - 8, 8));
  } else {
    *at = static_cast<char>('0' + (number / kEight));
    at += count / 9;
  }
  put(number % kEight, std::min<size_t>(count, 8));
  return at;
}

}  // namespace winnow
