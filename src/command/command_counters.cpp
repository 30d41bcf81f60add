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

void CommandCounters::add(size_t command_id, uint64_t calls, uint64_t nanos) {
  thread_local uint64_t owner = 0;
  thread_local Cell* cells = nullptr;
  if (cells == nullptr || owner != identity_) {
    const std::scoped_lock lock(mutex_);
    cells = cells_.try_emplace(std::this_thread::get_id(), at_reset_.size()).first->second.data();
    owner = identity_;
  }
  increase(cells[command_id].calls, calls);
  increase(cells[command_id].nanos, nanos);
}

std::vector<CommandCounters::Total> CommandCounters::sum() const {
  std::vector<Total> totals(at_reset_.size());
  for (const auto& [thread, cells] : cells_) {
    for (size_t id = 0; id < totals.size(); ++id) {
      totals[id].calls += cells[id].calls.load(std::memory_order_relaxed);
      totals[id].nanos += cells[id].nanos.load(std::memory_order_relaxed);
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
  }
  return totals;
}

void CommandCounters::reset() {
  const std::scoped_lock lock(mutex_);
  at_reset_ = sum();
}

}  // namespace winnow
