#include "keyspace/expiry_heap.h"

#include <algorithm>

namespace winnow {

void ExpiryHeap::change(Entry& entry, Deadline deadline, UnixMillis first_of_parts) {
  if (entry.expiry_position() == 0) {
    heap_.push_back({kNever, kNoDeadline, &entry});
    entry.set_expiry_position(heap_.size());
  }
  with_deadline_ += (deadline ? 1U : 0U) - (this->deadline(entry) ? 1U : 0U);
  settle(entry.expiry_position() - 1, {std::min(deadline.value_or(kNever), first_of_parts),
                                       deadline.value_or(kNoDeadline), &entry});
  note_earliest();
}

void ExpiryHeap::take_out(Entry& entry) {
  with_deadline_ -= deadline(entry) ? 1U : 0U;
  const size_t gap = entry.expiry_position() - 1;
  entry.set_expiry_position(0);
  const Item last = heap_.back();
  heap_.pop_back();
  if (gap < heap_.size()) settle(gap, last);
  if (heap_.size() <= heap_.capacity() / 8) heap_ = std::vector(heap_);
  note_earliest();
}

void ExpiryHeap::clear() {
  heap_ = std::vector<Item>();
  with_deadline_ = 0;
  note_earliest();
}

void ExpiryHeap::note_earliest() {
  earliest_.store(heap_.empty() ? kNever : heap_.front().due_at, std::memory_order_relaxed);
}

// Fills the gap at `at` with `item`, moving the gap up or down as the order needs.
void ExpiryHeap::settle(size_t at, Item item) {
  for (; at > 0 && heap_[(at - 1) / 2].due_at > item.due_at; at = (at - 1) / 2) {
    put(at, heap_[(at - 1) / 2]);
  }
  for (size_t child = (2 * at) + 1; child < heap_.size(); child = (2 * at) + 1) {
    if (child + 1 < heap_.size() && heap_[child + 1].due_at < heap_[child].due_at) ++child;
    if (heap_[child].due_at >= item.due_at) break;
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
