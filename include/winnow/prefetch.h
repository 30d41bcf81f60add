#pragma once

#include <cstddef>
#include <cstdint>

namespace winnow {

// GCC takes a function that only prefetches for one with no effect, and drops its calls. The empty
// statement is an effect.
[[gnu::always_inline]] inline void prefetch_line(const void* address) {
  __builtin_prefetch(address);
  asm volatile("");
}

// The bytes need not exist.
[[gnu::always_inline]] inline void prefetch_lines(const void* first, size_t bytes) {
  const auto start = reinterpret_cast<uintptr_t>(first);
  for (uintptr_t at = start & ~uintptr_t{63}; at < start + bytes; at += 64)
    prefetch_line(reinterpret_cast<const void*>(at));  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace winnow
