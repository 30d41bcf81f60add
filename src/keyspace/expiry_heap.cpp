#include "keyspace/expiry_heap.h"

namespace winnow {

void ExpiryHeap::change(Entry& entry, Deadline deadline) {
  if (deadline) {
    if (entry.expiry_position() == 0) {
      heap_.emplace_back();
      entry.set_expiry_position(heap_.size());
    }
    settle(entry.expiry_position() - 1, {*deadline, &entry});
  } else {
    const size_t gap = entry.expiry_position() - 1;
    entry.set_expiry_position(0);
    const Item last = heap_.back();
    heap_.pop_back();
    if (gap < heap_.size()) settle(gap, last);
    if (heap_.size() <= heap_.capacity() / 8) heap_ = std::vector(heap_);
  }
  earliest_.store(heap_.empty() ? INT64_MAX : heap_.front().deadline, std::memory_order_relaxed);
}

void ExpiryHeap::clear() {
  heap_ = std::vector<Item>();
  earliest_.store(INT64_MAX, std::memory_order_relaxed);
}

// Fills the gap at `at` with `item`, moving the gap up or down as the order needs.
void ExpiryHeap::settle(size_t at, Item item) {
  for (; at > 0 && heap_[(at - 1) / 2].deadline > item.deadline; at = (at - 1) / 2) {
    put(at, heap_[(at - 1) / 2]);
  }
  for (size_t child = (2 * at) + 1; child < heap_.size(); child = (2 * at) + 1) {
    if (child + 1 < heap_.size() && heap_[child + 1].deadline < heap_[child].deadline) ++child;
    if (heap_[child].deadline >= item.deadline) break;
    put(at, heap_[child]);
    at = child;
  }
  put(at, item);
}

void ExpiryHeap::put(size_t at, Item item) {
  heap_[at] = item;
  item.entry->set_expiry_position(at + 1);
}

}  // namespace winnow
