// A queue of bytes in one piece of memory: written at the back, consumed at the front.
// Its capacity is charged to a budget. Only reserve() and trim() move the bytes.
#pragma once

#include <cstddef>
#include <memory>
#include <string_view>

#include "base/memory_budget.h"

namespace winnow {

class ByteBuffer {
 public:
  explicit ByteBuffer(MemoryBudget& budget) : budget_(budget) {}
  ByteBuffer(const ByteBuffer&) = delete;
  ByteBuffer& operator=(const ByteBuffer&) = delete;
  ~ByteBuffer() { budget_.release(capacity()); }

  std::string_view view() const { return {head_, size()}; }
  size_t size() const { return static_cast<size_t>(tail_ - head_); }
  bool empty() const { return tail_ == head_; }
  size_t spare() const { return static_cast<size_t>(end_ - tail_); }
  size_t capacity() const { return static_cast<size_t>(end_ - storage_.get()); }

  // Makes spare() at least `bytes` and returns where they go.
  char* reserve(size_t bytes) {
    if (bytes > spare()) make_room(bytes);
    return tail_;
  }
  // Whether reserve(bytes) would stay within the budget.
  bool can_reserve(size_t bytes) const;
  void commit(size_t bytes) { tail_ += bytes; }
  void consume(size_t bytes) { head_ += bytes; }
  void truncate(size_t size) { tail_ = head_ + size; }
  // If empty, starts again at the front, and frees the memory when it is more than `keep_bytes`.
  void trim(size_t keep_bytes);

 private:
  size_t capacity_for(size_t bytes) const;
  void make_room(size_t bytes);
  void reallocate(size_t new_capacity);

  MemoryBudget& budget_;
  std::unique_ptr<char[]> storage_;
  char* head_ = nullptr;
  char* tail_ = nullptr;
  char* end_ = nullptr;
};

}  // namespace winnow
