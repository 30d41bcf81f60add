// The write-ahead log: a thread that takes whatever the journal has gathered, writes it as one
// commit group, syncs it, and releases the replies that waited for it. Thread-safe.
//
// When the disk fails, new writes are refused. Those already in memory are kept and tried again,
// so memory and log agree once it recovers.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <future>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "keyspace/journal.h"
#include "persistence/backlog.h"
#include "persistence/segment.h"
#include "persistence/sync_times.h"
#include "settings/settings.h"
#include "winnow/result.h"

namespace winnow {

class Log {
 public:
  enum class Health : uint8_t {
    kSound,
    // It has no room for new writes, but holds all that it took.
    kFull,
    // Some writes are in memory only.
    kStuck,
  };

  // With kEverySecond, replies are released once written, and syncs follow each second. With kNone
  // the log is only for replicas: its files have no names and are never synced.
  // No key may change meanwhile. It throws if the directory is unusable but not full.
  Log(Directory& directory, Journal& journal, const LogEnd& end, Durability durability,
      Backlog& backlog, SyncTimes& sync_times);
  Log(const Log&) = delete;
  Log& operator=(const Log&) = delete;
  ~Log();

  // A write may be acknowledged when this has reached the journal position that it left.
  uint64_t released_position() const { return released_.load(std::memory_order_acquire); }
  Health health() const { return health_.load(std::memory_order_acquire); }
  // Why it last was not sound.
  std::string complaint() const;
  uint64_t failures() const { return failures_; }
  // All that it has written, with the frames' headers.
  uint64_t written_bytes() const { return written_bytes_; }

  // Starts a commit group. `done` is called once, on any thread, when `position` is released or
  // the log is stuck.
  void await(uint64_t position, std::function<void()> done);
  // While this is on, a position is released only after its sync, also with kEverySecond.
  void insist_on_syncs(bool insists) { insists_on_syncs_ = insists; }
  // For changes that nobody awaits.
  void wake();
  // For a published snapshot's cut. Returns when the segment that starts there is in use, or the
  // log is stuck. Gives what written_bytes() was at the cut, or if stuck, is now.
  uint64_t await_cut(uint64_t position);

  // Writes the rest and seals the log. No key may change from now on.
  Status close();
  // For data that is replaced as a whole. It touches no file in between, and no key is recorded.
  void suspend();
  void resume(const LogEnd& end);

 private:
  using Clock = std::chrono::steady_clock;
  struct Waiter {
    uint64_t position;
    std::function<void()> done;
  };

  void run();
  void write_segment();
  void gather(std::unique_lock<std::mutex>& lock);
  void stop_thread();
  void commit_or_complain();
  void commit();
  void skip_to(uint64_t saved_position);
  void open_segment();
  void cut();
  void leave_segment(uint64_t position);
  void sync_now();
  void sync_if_due();
  void timed_sync(File& file);
  void finish_running_sync();
  void write_manifest(bool is_sealed);
  void release(Health health, const std::string& complaint = {});

  Directory& directory_;
  Journal::Reader reader_;
  const bool syncs_first_;
  const bool is_kept_;
  Backlog& backlog_;
  SyncTimes& sync_times_;

  // Only the log's thread uses these, and close() after it.
  bool is_suspended_ = true;
  LogEnd next_segment_;
  std::optional<Segment> segment_;
  std::deque<Journal::Block> taken_;
  // Gives the offset that it covered.
  std::future<uint64_t> running_sync_;
  Clock::time_point last_sync_ = Clock::now();
  // A running average, of the syncs that replies wait for.
  Clock::duration sync_time_{};

  std::atomic<bool> insists_on_syncs_ = false;
  std::atomic<uint64_t> released_ = 0;
  std::atomic<uint64_t> saved_position_ = 0;
  std::atomic<Health> health_ = Health::kSound;
  std::atomic<uint64_t> failures_ = 0;
  std::atomic<uint64_t> written_bytes_ = 0;

  mutable std::mutex mutex_;
  std::condition_variable woken_;
  bool has_work_ = false;
  bool is_stopping_ = false;
  std::vector<Waiter> waiters_;
  // While gather() waits: how many waiters would end it.
  size_t expected_waiters_ = 0;
  std::condition_variable settled_;
  // The start of the segment that the manifest names. Only the log's thread writes it.
  std::optional<uint64_t> open_segment_;
  uint64_t written_bytes_before_segment_ = 0;
  std::string complaint_;
  std::thread thread_;
};

}  // namespace winnow
