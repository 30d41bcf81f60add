// A server's data directory: loading it, the log, and when snapshots are taken. Thread-safe.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <future>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

#include "persistence/key_walk.h"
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

  // Locks the directory. load() does so if this has not.
  Status open();
  // Once, before any key is used. It takes as long as the data needs, unless cancelled.
  Status load();
  const LoadProgress& load_progress() const { return load_progress_; }

  // Null before load() has returned, and with durability none until keep_backlog().
  Log* log() const { return shared_log_.load(std::memory_order_acquire); }
  const SyncTimes& sync_times() const { return sync_times_; }
  Figures figures() const;

  // Several times a second: flushes what nobody awaits, and starts a snapshot if one is due.
  void tick();
  // The snapshot begins after this call. Empty if one that was requested is still to finish.
  std::optional<std::future<Status>> request_snapshot();

  // For replication and the cluster. These throw StorageError.

  // From now on there is a log, and the backlog holds at least repl-backlog-size of it.
  void keep_backlog();
  Backlog& backlog() { return backlog_; }
  struct OpenSnapshot {
    std::shared_ptr<File> file;
    uint64_t bytes;
    std::unique_ptr<Backlog::Cursor> log_after;
  };
  // If no snapshot is on disk from which the backlog goes on, this starts one and gives nothing.
  std::optional<OpenSnapshot> open_snapshot();
  // The file for a primary's snapshot. Its header is left to replace_data().
  std::shared_ptr<File> start_receiving();
  // Makes that file the only data, and loads it. The journal is mirroring, and no command uses a
  // key. Once the old data has gone, a failure ends the process, and a start goes on from there.
  void replace_data(File& received);
  // Gives `use` a walk over these slots, between two snapshots.
  void walk_slots(const SlotSet& slots, const std::function<void(KeyWalk&)>& use);
  // A small file of text. The first is empty if there is none.
  std::string read_note(const std::string& name);
  void write_note(const std::string& name, std::string_view text);
  std::string path_of(const std::string& name) const { return directory_->path_of(name); }

  // Stops a load or a snapshot, and allows no further one.
  void cancel();
  // Seals the log. No key may change from now on.
  Status close();

 private:
  using Clock = std::chrono::steady_clock;

  void run_snapshots();
  Status save(bool was_requested);
  void write_and_publish(bool was_requested);
  void load_received();
  void start_log(const LogEnd& end);
  uint64_t start_of_needed_log() const;
  void trim_backlog();
  void claim_directory();
  void note_snapshot(const SavedSnapshot& saved);
  bool keeps_log() const { return settings_.durability != Durability::kNone; }
  uint64_t log_bytes() const;

  Keyspace& keyspace_;
  ValueTypes types_;
  const Settings& settings_;
  std::unique_ptr<Directory> directory_;
  bool is_open_ = false;
  std::mutex claim_mutex_;
  bool is_claimed_ = false;
  bool has_directory_ = false;
  uint64_t history_ = 0;
  // Held to write a snapshot, to start a log and to replace the data.
  std::mutex files_mutex_;
  std::atomic<bool> is_replacing_ = false;
  std::atomic<bool> keeps_backlog_ = false;
  std::atomic<uint64_t> snapshot_position_ = 0;
  Backlog backlog_;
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
  bool is_trim_due_ = false;
  Clock::time_point next_automatic_;
  Clock::duration retry_delay_{};
  // Log::written_bytes() less this is the log since the snapshot. It may wrap.
  uint64_t log_bytes_base_ = 0;
  Figures figures_;
  std::thread thread_;
};

}  // namespace winnow
