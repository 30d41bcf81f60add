// One stripe's entries: linear probing over 8-byte slots. It does not own them.
//
// A slot packs an entry's address with a 16-bit tag of its key's hash, and tags map to home slots
// in order. So growing and erasing read no entry, a lookup can be prefetched without the lock, and
// a range of tags is a cursor that survives any resize. A library map offers none of the three.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "base/text.h"
#include "keyspace/entry.h"
#include "winnow/prefetch.h"

namespace winnow {

class NameTable {
 public:
  // Below kTagCount.
  using Tag = uint32_t;
  static constexpr uint32_t kTagCount = 1U << 16U;

  NameTable() = default;
  NameTable(const NameTable&) = delete;
  NameTable& operator=(const NameTable&) = delete;
  ~NameTable() { delete[] slots(); }

  // These two need no lock.
  uint32_t size() const { return size_.load(std::memory_order_relaxed); }
  void prefetch_slot(Tag tag) const {
    // A stale address is harmless: a prefetch cannot fault.
    const uintptr_t slot = reinterpret_cast<uintptr_t>(slots()) + (home(tag) * sizeof(Slot));
    prefetch_line(reinterpret_cast<void*>(slot));  // NOLINT(performance-no-int-to-ptr)
  }

  size_t memory_bytes() const { return capacity() * sizeof(Slot); }

  Entry* find(Tag tag, std::string_view key) const {
    return find_if(tag, [key](const Entry* entry) { return same_bytes(entry->key(), key); });
  }
  // The entry that find() would most likely give, without reading it.
  Entry* guess(Tag tag) const {
    return find_if(tag, [](const Entry*) { return true; });
  }

  // The key must be new.
  void insert(Tag tag, Entry* entry);
  void replace(Tag tag, const Entry* old_entry, Entry* entry);
  void erase(Tag tag, const Entry* entry);
  void swap(NameTable& other) noexcept;

  // Visits the entries whose tags lie in [first, end).
  template <class Visit>
  void for_each(uint32_t first, uint32_t end, Visit visit) const {
    for_each_marked(first, end, ~Slot{0}, visit);
  }
  // The same for those that hold a Value. It reads no other.
  template <class Visit>
  void for_each_value(uint32_t first, uint32_t end, Visit visit) const {
    for_each_marked(first, end, kHoldsValue, visit);
  }

 private:
  // Linux gives a process addresses below 2^48 unless it asks for more.
  using Slot = uint64_t;
  static constexpr uint32_t kTagShift = 48;
  static constexpr Slot kHoldsValue = 1;

  static Slot make_slot(Tag tag, const Entry* entry);
  static Tag tag_of(Slot slot) { return static_cast<Tag>(slot >> kTagShift); }
  static Entry* entry_of(Slot slot) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    return reinterpret_cast<Entry*>(slot & ((Slot{1} << kTagShift) - 1) & ~kHoldsValue);
  }

  Slot* slots() const { return slots_.load(std::memory_order_relaxed); }
  size_t capacity() const { return capacity_.load(std::memory_order_relaxed); }
  size_t home(Tag tag) const { return tag * capacity() / kTagCount; }
  size_t next(size_t at) const { return (at + 1) & (capacity() - 1); }

  template <class Accept>
  Entry* find_if(Tag tag, Accept accept) const {
    const Slot* table = slots();
    if (table == nullptr) return nullptr;
    for (size_t at = home(tag); table[at] != 0; at = next(at)) {
      if (tag_of(table[at]) == tag && accept(entry_of(table[at]))) return entry_of(table[at]);
    }
    return nullptr;
  }

  template <class Visit>
  void for_each_marked(uint32_t first, uint32_t end, Slot marks, Visit visit) const {
    if (size() == 0) return;
    const size_t must_visit = home(end - 1) - home(first);
    size_t at = home(first);
    for (size_t n = 0; n < capacity() && (n <= must_visit || slots()[at] != 0); ++n) {
      const Slot slot = slots()[at];
      if ((slot & marks) != 0 && tag_of(slot) >= first && tag_of(slot) < end)
        visit(*entry_of(slot));
      at = next(at);
    }
  }

  size_t position_of(Tag tag, const Entry* entry) const;
  void place(Slot slot);
  void resize(size_t new_capacity);

  // Atomic only for the members that need no lock.
  std::atomic<Slot*> slots_ = nullptr;
  std::atomic<uint32_t> capacity_ = 0;
  std::atomic<uint32_t> size_ = 0;
};

}  // namespace winnow
