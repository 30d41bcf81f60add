// What the server asks of jemalloc. A sanitizer brings its own allocator, and there is no waste.
#pragma once

#include <cstdint>

namespace winnow::heap {

struct Waste {
  // Resident beyond what is allocated: gaps, free pages and bookkeeping.
  uint64_t bytes = 0;
  // Free blocks in pages that are in use.
  uint64_t gap_bytes = 0;
};
Waste waste();

// To the system: those that have been free for about a second, or all.
void return_idle_pages();
void return_free_pages();
// For the calling thread. It would otherwise get back the blocks that it has just freed.
void fill_lowest_gaps_first();

}  // namespace winnow::heap
