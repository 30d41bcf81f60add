#include "command/command_counters.h"

namespace winnow {
namespace {

uint64_t next_identity() {
  static std::atomic<uint64_t> last = 0;
  return ++last;
}

// There is one writer, so this needs no locked instruction.
void increase(std::atomic<uint64_t>& counter, uint64_t amount) {
  counter.store(counter.load(std::memory_order_relaxed) + amount, std::memory_order_relaxed);
}

}  // namespace

CommandCounters::CommandCounters(size_t command_count)
    : identity_(next_identity()), at_reset_(command_count) {}

inline CommandCounters::Cell& CommandCounters::cell(size_t command_id) {
  thread_local uint64_t owner = 0;
  thread_local Cell* cells = nullptr;
  if (cells == nullptr || owner != identity_) {
    const std::scoped_lock lock(mutex_);
    cells = cells_.try_emplace(std::this_thread::get_id(), at_reset_.size()).first->second.data();
    owner = identity_;
  }
  return cells[command_id];
}

void CommandCounters::add(size_t command_id, uint64_t calls, uint64_t nanos) {
  size_t bucket = 0;
  while (bucket + 1 < kBuckets && nanos > calls * upper_nanos(bucket)) ++bucket;
  Cell& counts = cell(command_id);
  increase(counts.calls, calls);
  increase(counts.nanos, nanos);
  increase(counts.by_time[bucket], calls);
}

void CommandCounters::add_untimed(size_t command_id) { increase(cell(command_id).calls, 1); }

std::vector<CommandCounters::Total> CommandCounters::sum() const {
  std::vector<Total> totals(at_reset_.size());
  for (const auto& [thread, cells] : cells_) {
    for (size_t id = 0; id < totals.size(); ++id) {
      totals[id].calls += cells[id].calls.load(std::memory_order_relaxed);
      totals[id].nanos += cells[id].nanos.load(std::memory_order_relaxed);
      for (size_t i = 0; i < kBuckets; ++i)
        totals[id].by_time[i] += cells[id].by_time[i].load(std::memory_order_relaxed);
    }
  }
  return totals;
}

std::vector<CommandCounters::Total> CommandCounters::totals() const {
  const std::scoped_lock lock(mutex_);
  std::vector<Total> totals = sum();
  for (size_t id = 0; id < totals.size(); ++id) {
    totals[id].calls -= at_reset_[id].calls;
    totals[id].nanos -= at_reset_[id].nanos;
    for (size_t i = 0; i < kBuckets; ++i) totals[id].by_time[i] -= at_reset_[id].by_time[i];
  }
  return totals;
}

uint64_t CommandCounters::calls() const {
  const std::scoped_lock lock(mutex_);
  uint64_t calls = 0;
  for (const auto& [thread, cells] : cells_) {
    for (const Cell& counts : cells) calls += counts.calls.load(std::memory_order_relaxed);
  }
  for (const Total& total : at_reset_) calls -= total.calls;
  return calls;
}

std::vector<CommandCounters::Total> CommandCounters::lifetime_totals() const {
  const std::scoped_lock lock(mutex_);
  return sum();
}

void CommandCounters::reset() {
  const std::scoped_lock lock(mutex_);
  at_reset_ = sum();
}

}  // namespace winnow
