#include "persistence/log.h"

#include <pthread.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <iterator>
#include <utility>

#include "base/clock.h"
#include "persistence/layout.h"

namespace winnow {
namespace {

constexpr std::chrono::milliseconds kRetryInterval{100};
// With the check every kRetryInterval, a write is on its way to the disk within a second.
constexpr std::chrono::milliseconds kSyncInterval{800};
constexpr std::chrono::microseconds kMinPatience{200};
// Unsynced frames stay in memory. A sync starts at the first size, and is awaited at the second.
constexpr uint64_t kSyncBytes = uint64_t{4} << 20U;
constexpr uint64_t kMaxUnsyncedBytes = uint64_t{16} << 20U;
// No snapshot ends the segments of a log that is not kept.
constexpr uint64_t kUnkeptSegmentBytes = uint64_t{8} << 20U;

}  // namespace

Log::Log(Directory& directory, Journal& journal, const LogEnd& end, Durability durability,
         Backlog& backlog, SyncTimes& sync_times)
    : directory_(directory),
      reader_(journal),
      syncs_first_(durability == Durability::kAlways),
      is_kept_(durability != Durability::kNone),
      backlog_(backlog),
      sync_times_(sync_times) {
  resume(end);
}

void Log::suspend() {
  stop_thread();
  commit_or_complain();
  running_sync_ = {};
  segment_.reset();
  taken_.clear();
  is_suspended_ = true;
}

void Log::resume(const LogEnd& end) {
  {
    const std::scoped_lock lock(mutex_);
    is_stopping_ = false;
    open_segment_.reset();
  }
  is_suspended_ = false;
  next_segment_ = end;
  released_ = end.position;
  saved_position_ = 0;
  try {
    open_segment();
  } catch (const StorageError& error) {
    if (!error.is_out_of_space) throw;
  }
  commit_or_complain();
  thread_ = std::thread([this] { run(); });
  pthread_setname_np(thread_.native_handle(), "winnow-log");
  // With no sync to gather writes, it would otherwise cut into an event loop's round for each one.
  const sched_param no_priority{};
  if (!is_kept_) pthread_setschedparam(thread_.native_handle(), SCHED_BATCH, &no_priority);
}

Log::~Log() { stop_thread(); }

std::string Log::complaint() const {
  const std::scoped_lock lock(mutex_);
  return complaint_;
}

void Log::await(uint64_t position, std::function<void()> done) {
  std::unique_lock lock(mutex_);
  if (position <= released_ || health_ == Health::kStuck) {
    lock.unlock();
    return done();
  }
  waiters_.push_back({position, std::move(done)});
  const bool had_work = std::exchange(has_work_, true);
  if (expected_waiters_ == 0 ? had_work : waiters_.size() != expected_waiters_) return;
  lock.unlock();
  woken_.notify_one();
}

void Log::wake() {
  {
    const std::scoped_lock lock(mutex_);
    has_work_ = true;
  }
  woken_.notify_one();
}

uint64_t Log::await_cut(uint64_t position) {
  saved_position_ = position;
  wake();
  std::unique_lock lock(mutex_);
  settled_.wait(lock, [&] { return open_segment_ == position || health_ == Health::kStuck; });
  return open_segment_ == position ? written_bytes_before_segment_ : written_bytes();
}

void Log::run() {
  std::unique_lock lock(mutex_);
  while (true) {
    const auto is_wanted = [&] { return is_stopping_ || (has_work_ && health_ != Health::kStuck); };
    if (health_ == Health::kSound && segment_->unsynced_bytes() == 0) {
      woken_.wait(lock, is_wanted);
    } else {
      woken_.wait_for(lock, kRetryInterval, is_wanted);
    }
    if (is_stopping_) return;
    has_work_ = false;
    lock.unlock();
    commit_or_complain();
    lock.lock();
    gather(lock);
  }
}

// Clients that were just answered mostly write again at once. If the next group left without them,
// they would split into two camps, which each wait for the other's sync. So it waits for them while
// they keep coming, for at most about as long as a sync takes.
void Log::gather(std::unique_lock<std::mutex>& lock) {
  const Clock::duration patience = std::max<Clock::duration>(kMinPatience, sync_time_ / 8);
  const Clock::time_point deadline = Clock::now() + sync_time_;
  const auto are_all_back = [&] { return is_stopping_ || waiters_.size() >= expected_waiters_; };
  for (size_t seen = SIZE_MAX; seen != waiters_.size() && Clock::now() < deadline;) {
    seen = waiters_.size();
    if (woken_.wait_for(lock, patience, are_all_back)) break;
  }
  expected_waiters_ = 0;
}

void Log::stop_thread() {
  {
    const std::scoped_lock lock(mutex_);
    is_stopping_ = true;
  }
  woken_.notify_one();
  if (thread_.joinable()) thread_.join();
}

void Log::commit_or_complain() {
  try {
    commit();
  } catch (const std::exception& error) {
    // What a sync under way covers is written again too.
    running_sync_ = {};
    if (segment_) segment_->rewind();
    release(Health::kStuck, error.what());
  }
}

void Log::commit() {
  // Read first, so that all before it is taken.
  const uint64_t saved_position = saved_position_;
  std::ranges::move(reader_.take(), std::back_inserter(taken_));
  if (next_segment_.segment < saved_position && health() != Health::kSound) skip_to(saved_position);
  open_segment();
  for (; !taken_.empty(); taken_.pop_front()) {
    if (const Journal::Block& units = taken_.front()) {
      segment_->append(units);
      written_bytes_ += kFrameHeaderBytes + units->size();
    } else {
      cut();
    }
  }
  if (!is_kept_ && segment_->end_offset() > kUnkeptSegmentBytes) cut();
  write_segment();
  std::string lack_of_room;
  try {
    if (is_kept_) segment_->keep_headroom(syncs_first_ ? segment_->unsynced_bytes() : 0);
  } catch (const StorageError& error) {
    lack_of_room = error.what();
  }
  // Only a sync shows that a disk works again.
  const bool must_sync = syncs_first_ || insists_on_syncs_ || health() == Health::kStuck;
  must_sync || !is_kept_ ? sync_now() : sync_if_due();
  released_.store(segment_->end_position(), std::memory_order_release);
  release(lack_of_room.empty() ? Health::kSound : Health::kFull, lack_of_room);
}

// Replicas get the frames before their sync, so that the two disks work at once.
void Log::write_segment() {
  segment_->write();
  backlog_.extend(segment_->file(), {next_segment_.history, segment_->start(),
                                     segment_->end_offset(), segment_->end_position()});
}

// A snapshot holds all before that, so a segment that cannot be written need not be. Replicas then
// need a full sync.
void Log::skip_to(uint64_t saved_position) {
  uint64_t position = segment_ ? segment_->end_position() : next_segment_.position;
  for (; position < saved_position; taken_.pop_front()) {
    if (taken_.front()) position += taken_.front()->size();
  }
  running_sync_ = {};
  leave_segment(position);
}

void Log::leave_segment(uint64_t position) {
  released_.store(position, std::memory_order_release);
  segment_.reset();
  next_segment_ = {next_segment_.history, position, 0, position};
}

// No frame is written to a segment before the manifest names it.
void Log::open_segment() {
  if (!segment_) segment_.emplace(directory_, next_segment_, is_kept_);
  if (open_segment_ == segment_->start()) return;
  if (is_kept_) write_manifest(false);
  // The backlog can then let go of the last one.
  write_segment();
  const std::scoped_lock lock(mutex_);
  open_segment_ = segment_->start();
  written_bytes_before_segment_ = written_bytes_;
  settled_.notify_all();
}

void Log::cut() {
  const uint64_t position = segment_->end_position();
  if (position == segment_->start()) return;
  write_segment();
  sync_now();
  leave_segment(position);
  open_segment();
}

void Log::write_manifest(bool is_sealed) {
  Manifest{.history = next_segment_.history,
           .newest_segment = segment_->start(),
           .synced_position = segment_->end_position(),
           .unsynced_boot = syncs_first_ || is_sealed ? "" : directory_.boot_id()}
      .write(directory_);
}

void Log::timed_sync(File& file) {
  const int64_t start_nanos = steady_nanos();
  file.sync();
  sync_times_.add(steady_nanos() - start_nanos);
}

void Log::finish_running_sync() {
  if (running_sync_.valid()) segment_->note_synced(running_sync_.get());
}

// Never beside another sync: the kernel would tell only one of them of a failure.
void Log::sync_now() {
  finish_running_sync();
  if (segment_->unsynced_bytes() == 0) return;
  const Clock::time_point start = Clock::now();
  if (is_kept_) timed_sync(*segment_->file());
  sync_time_ += (Clock::now() - start - sync_time_) / 8;
  segment_->note_synced(segment_->end_offset());
}

void Log::sync_if_due() {
  if (running_sync_.valid()) {
    const bool is_done = running_sync_.wait_for(Clock::duration(0)) == std::future_status::ready;
    if (!is_done && segment_->unsynced_bytes() < kMaxUnsyncedBytes) return;
    finish_running_sync();
  }
  const uint64_t bytes = segment_->unsynced_bytes();
  if (bytes == 0 || (bytes < kSyncBytes && Clock::now() - last_sync_ < kSyncInterval)) return;
  last_sync_ = Clock::now();
  running_sync_ = std::async(std::launch::async,
                             [this, file = segment_->file(), offset = segment_->end_offset()] {
                               timed_sync(*file);
                               return offset;
                             });
}

void Log::release(Health health, const std::string& complaint) {
  std::vector<Waiter> ready;
  Health before{};
  {
    const std::scoped_lock lock(mutex_);
    if (health != Health::kSound) complaint_ = complaint;
    before = health_.exchange(health);
    if (health == Health::kStuck) settled_.notify_all();
    if (syncs_first_ && waiters_.size() > 1) expected_waiters_ = waiters_.size();
    const auto settled = std::ranges::partition(waiters_, [&](const Waiter& waiter) {
      return waiter.position > released_ && health != Health::kStuck;
    });
    ready.assign(std::move_iterator(settled.begin()), std::move_iterator(settled.end()));
    waiters_.erase(settled.begin(), settled.end());
  }
  for (const Waiter& waiter : ready) waiter.done();
  if (before == Health::kSound && health != Health::kSound) {
    ++failures_;
    spdlog::error("Refusing writes until the log can be written: {}", complaint);
  } else if (before != Health::kSound && health == Health::kSound) {
    spdlog::warn("The log can be written again, and writes resume");
  }
}

Status Log::close() {
  if (is_suspended_) return {};
  stop_thread();
  commit_or_complain();
  if (!is_kept_) return {};
  if (health() == Health::kStuck) return Error{complaint()};
  try {
    sync_now();
    // First, so that a full disk has room for the manifest.
    segment_->drop_headroom();
    write_manifest(true);
  } catch (const StorageError& error) {
    return Error{error.what()};
  }
  return {};
}

}  // namespace winnow
