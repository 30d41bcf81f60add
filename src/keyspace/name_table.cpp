#include "keyspace/name_table.h"

#include <algorithm>
#include <memory>

namespace winnow {
namespace {

constexpr size_t kMinCapacity = 8;

template <class T>
void swap_atomics(std::atomic<T>& a, std::atomic<T>& b) {
  a = b.exchange(a);
}

}  // namespace

NameTable::Slot NameTable::make_slot(Tag tag, const Entry* entry) {
  return (Slot{tag} << kTagShift) | reinterpret_cast<uintptr_t>(entry) |
         (entry->value() != nullptr ? kHoldsValue : 0);
}

size_t NameTable::position_of(Tag tag, const Entry* entry) const {
  size_t at = home(tag);
  while (entry_of(slots()[at]) != entry) at = next(at);
  return at;
}

void NameTable::place(Slot slot) {
  size_t at = home(tag_of(slot));
  while (slots()[at] != 0) at = next(at);
  slots()[at] = slot;
}

void NameTable::resize(size_t new_capacity) {
  const size_t old_capacity = capacity();
  const std::unique_ptr<Slot[]> old_slots(
      slots_.exchange(new_capacity == 0 ? nullptr : new Slot[new_capacity]()));
  capacity_ = static_cast<uint32_t>(new_capacity);
  for (size_t at = 0; at < old_capacity; ++at) {
    if (old_slots[at] != 0) place(old_slots[at]);
  }
}

void NameTable::insert(Tag tag, Entry* entry) {
  if ((size() + size_t{1}) * 5 > capacity() * 4) resize(std::max(kMinCapacity, 2 * capacity()));
  place(make_slot(tag, entry));
  size_.store(size() + 1, std::memory_order_relaxed);
}

void NameTable::replace(Tag tag, const Entry* old_entry, Entry* entry) {
  slots()[position_of(tag, old_entry)] = make_slot(tag, entry);
}

void NameTable::erase(Tag tag, const Entry* entry) {
  // Later slots of the run move back into the gap, unless that would put them before their home.
  const size_t mask = capacity() - 1;
  size_t gap = position_of(tag, entry);
  for (size_t at = next(gap); slots()[at] != 0; at = next(at)) {
    if (((at - home(tag_of(slots()[at]))) & mask) >= ((at - gap) & mask)) {
      slots()[gap] = slots()[at];
      gap = at;
    }
  }
  slots()[gap] = 0;
  size_.store(size() - 1, std::memory_order_relaxed);
  if (size() == 0) {
    resize(0);
  } else if (capacity() > kMinCapacity && size() < capacity() / 8) {
    resize(capacity() / 2);
  }
}

void NameTable::swap(NameTable& other) noexcept {
  swap_atomics(slots_, other.slots_);
  swap_atomics(capacity_, other.capacity_);
  swap_atomics(size_, other.size_);
}

}  // namespace winnow
