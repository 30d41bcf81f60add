#pragma once

namespace winnow {

// GCC takes a function that only prefetches for one with no effect, and drops its calls. The empty
// statement is an effect.
[[gnu::always_inline]] inline void prefetch_line(const void* address) {
  __builtin_prefetch(address);
  asm volatile("");
}

}  // namespace winnow
