// What allocations cost, and zeroed arrays for structures that are probed at random.
#pragma once

#include <bit>
#include <cstddef>

namespace winnow {

inline constexpr size_t kCacheLineBytes = 64;

// The size class that serves a heap request: steps of 16 bytes, then four to each doubling.
constexpr size_t heap_size(size_t bytes) {
  const size_t step = bytes <= 128 ? 16 : std::bit_floor(bytes - 1) / 4;
  return (bytes + step - 1) & ~(step - 1);
}

// A larger block is whole pages, which can go back to the kernel when it is freed.
constexpr bool can_leave_gaps(size_t bytes) { return bytes < (size_t{16} << 10U); }
// So many such blocks are allocated anew in well under a millisecond.
inline constexpr size_t kRenewedPerStep = 256;

// From 4 KiB it is aligned to a cache line. A large array is mapped on huge pages, which spares a
// TLB miss for each probe, and takes no time until it is touched. Throws std::bad_alloc.
void* allocate_zeroed(size_t bytes);
void free_zeroed(void* memory, size_t bytes);
// Has the kernel supply all pages of such an array now. Others may use the array meanwhile.
void fault_in(void* memory, size_t bytes);
size_t zeroed_size(size_t bytes);

}  // namespace winnow
