#include "base/allocation.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <new>

namespace winnow {
namespace {

// Mapping smaller arrays would run into the kernel's limit of 65,530 mappings.
constexpr size_t kHugePageBytes = size_t{2} << 20U;
// The allocator pads an aligned request, which a tiny array cannot afford.
constexpr size_t kMinAlignedBytes = 4096;
// From here on the heap may have untouched pages, which calloc() need not clear.
constexpr size_t kMinLazyBytes = size_t{32} << 10U;
constexpr std::align_val_t kAlignment{kCacheLineBytes};

size_t round_up(size_t value, size_t step) { return (value + step - 1) / step * step; }

void* map_on_huge_pages(size_t bytes) {
  void* mapping = mmap(nullptr, bytes + kHugePageBytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) throw std::bad_alloc();
  const auto address = reinterpret_cast<uintptr_t>(mapping);
  const size_t lead = round_up(address, kHugePageBytes) - address;
  char* aligned = static_cast<char*>(mapping) + lead;
  if (lead != 0) munmap(mapping, lead);
  munmap(aligned + bytes, kHugePageBytes - lead);
  madvise(aligned, bytes, MADV_HUGEPAGE);
  return aligned;
}

// The server's allocator aligns every block of this size. Another's block is of no use.
void* allocate_lazily(size_t bytes) {
  void* block = std::calloc(1, bytes);
  if (reinterpret_cast<uintptr_t>(block) % kCacheLineBytes != 0) {
    std::free(block);
    block = std::aligned_alloc(kCacheLineBytes, round_up(bytes, kCacheLineBytes));
    if (block != nullptr) std::memset(block, 0, bytes);
  }
  if (block == nullptr) throw std::bad_alloc();
  return block;
}

}  // namespace

size_t zeroed_size(size_t bytes) {
  // The pages that a larger size class adds are never touched, and so take no memory.
  const auto page_bytes = static_cast<size_t>(getpagesize());
  return bytes > 4 * page_bytes ? round_up(bytes, page_bytes) : heap_size(bytes);
}

void* allocate_zeroed(size_t bytes) {
  if (bytes >= kHugePageBytes) return map_on_huge_pages(zeroed_size(bytes));
  if (bytes >= kMinLazyBytes) return allocate_lazily(bytes);
  void* memory =
      bytes < kMinAlignedBytes ? ::operator new(bytes) : ::operator new(bytes, kAlignment);
  return std::memset(memory, 0, bytes);
}

void fault_in(void* memory, size_t bytes) {
  const size_t lead = reinterpret_cast<uintptr_t>(memory) % static_cast<size_t>(getpagesize());
  memory = static_cast<char*>(memory) - lead;
  bytes += lead;
  // In steps, because every mmap and munmap of the process waits for the call.
  for (size_t done = 0; done < bytes; done += kHugePageBytes) {
    madvise(static_cast<char*>(memory) + done, std::min(kHugePageBytes, bytes - done),
            MADV_POPULATE_WRITE);
  }
}

void free_zeroed(void* memory, size_t bytes) {
  if (bytes >= kHugePageBytes) {
    munmap(memory, zeroed_size(bytes));
  } else if (bytes >= kMinLazyBytes) {
    std::free(memory);
  } else if (bytes < kMinAlignedBytes) {
    ::operator delete(memory);
  } else {
    ::operator delete(memory, kAlignment);
  }
}

}  // namespace winnow
