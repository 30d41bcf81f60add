// A key and what it holds, in one allocation. It holds either a Value or plain bytes, which lie
// right after the key so that reading them costs no second cache miss.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>
#include <string_view>

#include "base/allocation.h"
#include "keyspace/value.h"

namespace winnow {

// What plain bytes are called, in TYPE, in STATS and in stored data.
inline constexpr std::string_view kBytesTypeName = "string";

class Entry {
 public:
  static size_t allocation_size(size_t key_size, size_t bytes_size) {
    return heap_size(sizeof(Entry) + key_size + bytes_size);
  }

  // Holds no bytes yet, and has room for `bytes_size`.
  static Entry* allocate(std::string_view key, size_t bytes_size) {
    void* memory = ::operator new(allocation_size(key.size(), bytes_size));
    // NOLINTNEXTLINE(clang-analyzer-cplusplus.PlacementNew): it supposes that the size can wrap.
    auto* entry = new (memory) Entry(key.size());
    std::ranges::copy(key, entry->tail());
    return entry;
  }

  static void destroy(Entry* entry) {
    delete entry->value();
    ::operator delete(entry);
  }

  std::string_view key() const { return {tail(), key_size_}; }

  // Null if the entry holds bytes.
  Value* value() const { return (content_ & kHoldsBytes) != 0 ? nullptr : value_pointer(); }
  // Takes ownership. The entry holds no bytes and no value.
  void hold(Value* value) { content_ = reinterpret_cast<uintptr_t>(value); }
  Value* take_value() {
    Value* value = value_pointer();
    content_ = kHoldsBytes;
    return value;
  }

  // Empty if the entry holds a value.
  std::string_view bytes() const {
    return {tail() + key_size_, (content_ & kHoldsBytes) != 0 ? content_ >> 1U : 0};
  }
  // Keeps the first `offset` bytes and puts `bytes` after them. They must fit the allocation.
  void write_bytes(size_t offset, std::string_view bytes) {
    std::ranges::copy(bytes, tail() + key_size_ + offset);
    content_ = ((offset + bytes.size()) << 1U) | kHoldsBytes;
  }

  size_t allocation_size() const { return allocation_size(key_size_, bytes().size()); }
  // Whether this allocation is the one that `bytes_size` would get.
  bool fits(size_t bytes_size) const {
    return allocation_size(key_size_, bytes_size) == allocation_size();
  }
  size_t memory_bytes() const {
    return allocation_size() + (value() != nullptr ? value()->memory_bytes() : 0);
  }
  // As many bytes of an array take as long to copy.
  size_t copy_cost() const {
    return memory_bytes() * (value() != nullptr ? value()->byte_cost() : 1);
  }

  // See Keyspace::era(). A snapshot sets it under the shared lock.
  bool era() const { return (marks_.load(std::memory_order_relaxed) & 1U) != 0; }
  void set_era(bool era) const { set_marks(expiry_position(), era); }

 private:
  friend class ExpiryHeap;

  static constexpr uintptr_t kHoldsBytes = 1;

  explicit Entry(size_t key_size) : key_size_(static_cast<uint32_t>(key_size)) {}

  // NOLINTNEXTLINE(performance-no-int-to-ptr): a tagged word keeps the header at 16 bytes.
  Value* value_pointer() const { return reinterpret_cast<Value*>(content_); }
  // Its place in the stripe's ExpiryHeap, counted from 1; 0 if it does not expire.
  size_t expiry_position() const { return marks_.load(std::memory_order_relaxed) >> 1U; }
  void set_expiry_position(size_t position) const { set_marks(position, era()); }
  void set_marks(size_t position, bool era) const {
    marks_.store(static_cast<uint32_t>(position << 1U) | (era ? 1U : 0U),
                 std::memory_order_relaxed);
  }
  char* tail() { return reinterpret_cast<char*>(this) + sizeof(Entry); }
  const char* tail() const { return reinterpret_cast<const char*>(this) + sizeof(Entry); }

  uint32_t key_size_;
  // The expiry position above the era. It has one writer at a time.
  mutable std::atomic<uint32_t> marks_ = 0;
  // A Value*, or twice the byte count plus kHoldsBytes.
  uintptr_t content_ = kHoldsBytes;
};

// An entry that is charged to no budget.
struct LooseEntryDeleter {
  void operator()(Entry* entry) const { Entry::destroy(entry); }
};
using LooseEntry = std::unique_ptr<Entry, LooseEntryDeleter>;

// The figures behind both STATS and the metrics.
inline void read_stats(const Entry& entry, Stats& stats) {
  const Value* value = entry.value();
  stats.assign({{"type", value != nullptr ? value->type().name : kBytesTypeName},
                {"memory_bytes", entry.memory_bytes()}});
  if (value != nullptr) {
    value->add_stats(stats);
  } else {
    stats.push_back({"length", entry.bytes().size()});
  }
}

}  // namespace winnow
