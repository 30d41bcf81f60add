#include "base/byte_buffer.h"

#include <algorithm>
#include <cstring>

namespace winnow {

size_t ByteBuffer::capacity_for(size_t bytes) const {
  constexpr size_t kMinCapacity = 512;
  // Sliding down costs size(). It is paid for by as many consumed bytes, so the total is linear.
  const size_t consumed = capacity() - spare() - size();
  if (consumed >= size() && size() + bytes <= capacity()) return capacity();
  return heap_size(std::max({kMinCapacity, size() + bytes, size() + (size() / 2)}));
}

bool ByteBuffer::can_reserve(size_t bytes) const {
  if (bytes <= spare()) return true;
  const size_t needed = capacity_for(bytes);
  return needed <= capacity() || budget_.has_room(needed - capacity());
}

void ByteBuffer::make_room(size_t bytes) {
  const size_t needed = capacity_for(bytes);
  if (needed != capacity()) return reallocate(needed);
  const size_t kept = size();
  std::memmove(storage_.get(), head_, kept);
  head_ = storage_.get();
  tail_ = head_ + kept;
}

void ByteBuffer::trim(size_t keep_bytes) {
  if (!empty()) return;
  if (capacity() > keep_bytes) {
    budget_.release(capacity());
    storage_.reset();
    end_ = nullptr;
  }
  head_ = tail_ = storage_.get();
}

void ByteBuffer::reallocate(size_t new_capacity) {
  auto storage = std::make_unique_for_overwrite<char[]>(new_capacity);
  budget_.charge(new_capacity - capacity());
  tail_ = std::copy(head_, tail_, storage.get());
  storage_ = std::move(storage);
  head_ = storage_.get();
  end_ = head_ + new_capacity;
}

}  // namespace winnow
