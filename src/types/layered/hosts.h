// What the server gives a layered filter: shard locks, the memory limit and the log.
//
// With one event loop, or one shard, a write takes the key's exclusive lock and nothing locks a
// shard. Otherwise reads and writes run under the key's shared lock and lock one shard at a time.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "types/filter/filter_write.h"
#include "types/shard_locks.h"
#include "winnow/layered_filter.h"

namespace winnow {

inline bool is_shared_by_threads(Company company, const LayeredFilter& filter) {
  return company == Company::kWriters && filter.params().shards > 1;
}

class ReadingHost final : public FilterHost {
 public:
  ReadingHost(Company company, const LayeredFilter& filter)
      : FilterHost(is_shared_by_threads(company, filter), false), locks_(&filter) {}
  // For a caller that cannot tell whether others write.
  explicit ReadingHost(const LayeredFilter& filter)
      : FilterHost(filter.params().shards > 1, false), locks_(&filter) {}

  void lock(uint32_t shard) override { locks_[shard].lock_shared(); }
  void unlock(uint32_t shard) override { locks_[shard].unlock_shared(); }

 private:
  ShardLocks locks_;
};

// For a filter that nobody else can see or that is being replayed.
class BudgetHost : public FilterHost {
 public:
  explicit BudgetHost(MemoryBudget& budget) : budget_(budget) {}

  Status charge(size_t bytes) final {
    return budget_.try_charge(bytes) ? Status{} : MemoryBudget::refusal();
  }
  void refund(size_t bytes) final { budget_.release(bytes); }

 protected:
  BudgetHost(MemoryBudget& budget, bool is_shared, bool is_recording)
      : FilterHost(is_shared, is_recording), budget_(budget) {}

 private:
  MemoryBudget& budget_;
};

// For a write. A shard's edits reach the journal before its lock is let go, so
// they are there in their order, and whoever sees their effect waits for them too.
class WritingHost final : public BudgetHost {
 public:
  WritingHost(const FilterWrite& write, const LayeredFilter& filter)
      : BudgetHost(write.keys.budget(), !write.keys.is_exclusive(), write.keys.is_recording()),
        write_(write),
        locks_(&filter) {}
  WritingHost(const WritingHost&) = delete;
  WritingHost& operator=(const WritingHost&) = delete;
  ~WritingHost() override { flush(); }

  void lock(uint32_t shard) override {
    locks_[shard].lock();
    // A snapshot may have begun beside this write, and have saved the shard already.
    set_recording(write_.keys.is_recording());
  }
  void unlock(uint32_t shard) override {
    flush();
    write_.keys.commit();
    locks_[shard].unlock();
  }
  // layered_changes.cpp
  void record_layer(size_t index, const Layer& layer) override;

 private:
  void take_edit(const Edit& edit) override;
  void flush();

  FilterWrite write_;
  ShardLocks locks_;
  size_t size_ = 0;
  std::array<char, 4096> edits_;
};

}  // namespace winnow
