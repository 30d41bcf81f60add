// A server's data directory: loading it, the log, and when snapshots are taken. Thread-safe.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <future>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

#include "persistence/log.h"
#include "persistence/recovery.h"
#include "settings/settings.h"

namespace winnow {

class Storage {
 public:
  struct Figures {
    bool is_saving = false;
    bool last_save_failed = false;
    uint64_t saves = 0;
    uint64_t failed_saves = 0;
    // Of the snapshot on disk. Both are 0 if there is none.
    UnixMillis saved_at = 0;
    uint64_t snapshot_bytes = 0;
    // 0 until this process has saved.
    double last_save_seconds = 0;
    // What a start would replay after the snapshot.
    uint64_t log_bytes = 0;
  };

  Storage(Keyspace& keyspace, ValueTypes types, const Settings& settings,
          std::unique_ptr<Directory> directory);
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;
  ~Storage();

  // Once, before any key is used. It takes as long as the data needs, unless cancelled.
  Status load();
  const LoadProgress& load_progress() const { return load_progress_; }

  // Null before load() has returned, and with durability none.
  Log* log() const { return shared_log_.load(std::memory_order_acquire); }
  const SyncTimes& sync_times() const { return sync_times_; }
  Figures figures() const;

  // Several times a second: flushes what nobody awaits, and starts a snapshot if one is due.
  void tick();
  // The snapshot begins after this call. Empty if one that was requested is still to finish.
  std::optional<std::future<Status>> request_snapshot();

  // Stops a load or a snapshot, and allows no further one.
  void cancel();
  // Seals the log. No key may change from now on.
  Status close();

 private:
  using Clock = std::chrono::steady_clock;

  void run_snapshots();
  Status save(bool was_requested);
  void claim_directory();
  uint64_t log_bytes() const;

  Keyspace& keyspace_;
  ValueTypes types_;
  const Settings& settings_;
  std::unique_ptr<Directory> directory_;
  bool has_directory_ = false;
  uint64_t history_ = 0;
  LoadProgress load_progress_;
  SyncTimes sync_times_;
  std::optional<Log> log_;
  std::atomic<Log*> shared_log_ = nullptr;
  std::atomic<bool> is_cancelled_ = false;

  mutable std::mutex mutex_;
  std::condition_variable woken_;
  std::optional<std::promise<Status>> request_;
  bool is_request_running_ = false;
  bool is_snapshot_due_ = false;
  Clock::time_point next_automatic_;
  Clock::duration retry_delay_{};
  // Log::written_bytes() less this is the log since the snapshot. It may wrap.
  uint64_t log_bytes_base_ = 0;
  Figures figures_;
  std::thread thread_;
};

}  // namespace winnow
