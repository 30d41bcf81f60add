#include "persistence/storage.h"

#include <fmt/format.h>
#include <pthread.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <utility>

#include "base/numbers.h"
#include "base/random.h"
#include "persistence/maintenance.h"

namespace winnow {
namespace {

// After a failure, automatic snapshots wait twice as long each time.
constexpr std::chrono::seconds kFirstRetryDelay{1};
constexpr std::chrono::seconds kLongestRetryDelay{300};

double seconds_since(std::chrono::steady_clock::time_point start) {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace

Storage::Storage(Keyspace& keyspace, ValueTypes types, const Settings& settings,
                 std::unique_ptr<Directory> directory)
    : keyspace_(keyspace), types_(types), settings_(settings), directory_(std::move(directory)) {}

Storage::~Storage() {
  cancel();
  if (thread_.joinable()) thread_.join();
}

Status Storage::load() try {
  const Clock::time_point start = Clock::now();
  const bool has_log = settings_.durability != Durability::kNone;
  // Without a log, a server that never saves needs no directory.
  has_directory_ = directory_->lock(has_log);
  Recovered recovered;
  if (has_directory_) {
    recovered =
        load_directory(*directory_, keyspace_, types_, has_log, load_progress_, is_cancelled_);
    history_ = recovered.end.history;
  }
  if (has_log) {
    log_.emplace(*directory_, keyspace_.journal(), recovered.end,
                 settings_.durability == Durability::kAlways, sync_times_);
  }
  if (load_progress_.total_bytes != 0) {
    spdlog::info("Loaded {} keys from {} in {:.3f} s", keyspace_.size(), directory_->path_of(""),
                 seconds_since(start));
  }
  if (!keyspace_.budget().has_room(0)) {
    spdlog::warn("The data takes {}, over maxmemory: writes that need memory are refused",
                 format_byte_size(keyspace_.budget().used()));
  }
  const std::scoped_lock lock(mutex_);
  log_bytes_base_ = 0 - recovered.log_bytes;
  if (recovered.snapshot) {
    figures_.saved_at = recovered.snapshot->summary.saved_at;
    figures_.snapshot_bytes = recovered.snapshot->bytes;
  }
  if (log_) shared_log_ = &*log_;
  thread_ = std::thread([this] { run_snapshots(); });
  pthread_setname_np(thread_.native_handle(), "winnow-snapshot");
  return {};
} catch (const Damage& damage) {
  return Error{fmt::format("{}. Nothing was changed. Restore a backup, or salvage with --repair",
                           damage.what())};
} catch (const std::exception& error) {
  return Error{error.what()};
}

uint64_t Storage::log_bytes() const {
  return (log() != nullptr ? log()->written_bytes() : 0) - log_bytes_base_;
}

Storage::Figures Storage::figures() const {
  const std::scoped_lock lock(mutex_);
  Figures figures = figures_;
  figures.is_saving |= request_.has_value();
  figures.log_bytes = log_bytes();
  return figures;
}

void Storage::tick() {
  Log* const log = this->log();
  if (log == nullptr) return;
  if (keyspace_.journal().position() > log->released_position()) log->wake();
  const uint64_t used_bytes = keyspace_.budget().used();
  const uint64_t min_bytes = settings_.snapshot_log_bytes;
  const std::scoped_lock lock(mutex_);
  const bool has_log_grown =
      log_bytes() >= std::max(min_bytes, used_bytes / 100 * settings_.snapshot_log_percent);
  // Or a start would load much that it then removes.
  const bool has_data_shrunk = figures_.snapshot_bytes > min_bytes + (4 * used_bytes);
  if (figures_.is_saving || Clock::now() < next_automatic_) return;
  if (!has_log_grown && !has_data_shrunk) return;
  is_snapshot_due_ = true;
  woken_.notify_one();
}

std::optional<std::future<Status>> Storage::request_snapshot() {
  const std::scoped_lock lock(mutex_);
  if (request_ || is_request_running_ || is_cancelled_) return std::nullopt;
  woken_.notify_one();
  return request_.emplace().get_future();
}

void Storage::run_snapshots() {
  std::unique_lock lock(mutex_);
  while (true) {
    woken_.wait(lock, [&] { return request_ || is_snapshot_due_ || is_cancelled_; });
    auto request = std::exchange(request_, std::nullopt);
    if (is_cancelled_)
      return request ? request->set_value(Error{"the server is stopping"}) : void();
    is_snapshot_due_ = false;
    is_request_running_ = request.has_value();
    figures_.is_saving = true;
    lock.unlock();
    const Status saved = save(request.has_value());
    lock.lock();
    figures_.is_saving = is_request_running_ = false;
    figures_.last_save_failed = !saved;
    ++(saved ? figures_.saves : figures_.failed_saves);
    retry_delay_ =
        saved ? Clock::duration(0)
              : std::clamp<Clock::duration>(2 * retry_delay_, kFirstRetryDelay, kLongestRetryDelay);
    next_automatic_ = Clock::now() + retry_delay_;
    if (request) request->set_value(saved);
  }
}

// It did not exist when the server started, so whatever it holds now is another server's.
void Storage::claim_directory() {
  directory_->lock(true);
  if (!Listing(*directory_).names().empty()) {
    directory_->unlock();
    throw StorageError(directory_->path_of("") + " holds data that this server did not load");
  }
  history_ = random_word();
  has_directory_ = true;
}

Status Storage::save(bool was_requested) try {
  const Clock::time_point start = Clock::now();
  if (!has_directory_) claim_directory();
  Journal& journal = keyspace_.journal();
  // Changes that were not recorded still put this snapshot after every older file.
  if (!log_) journal.advance(1);
  Pacer pacer(journal, settings_.durability);
  const SavedSnapshot saved =
      write_snapshot(*directory_, keyspace_, history_, pacer, is_cancelled_);
  const uint64_t log_bytes_saved = log_ ? log_->await_cut(saved.summary.position) : 0;
  remove_old_log(*directory_, saved.summary.position, !log_, pacer);
  spdlog::log(was_requested ? spdlog::level::info : spdlog::level::debug,
              "Saved a snapshot of {} in {:.3f} s", format_byte_size(saved.bytes),
              seconds_since(start));
  const std::scoped_lock lock(mutex_);
  log_bytes_base_ = log_bytes_saved;
  figures_.saved_at = saved.summary.saved_at;
  figures_.snapshot_bytes = saved.bytes;
  figures_.last_save_seconds = seconds_since(start);
  return {};
} catch (const std::exception& error) {
  if (!is_cancelled_) spdlog::error("The snapshot failed: {}", error.what());
  return Error{error.what()};
}

void Storage::cancel() {
  const std::scoped_lock lock(mutex_);
  is_cancelled_ = true;
  woken_.notify_one();
}

Status Storage::close() {
  cancel();
  if (thread_.joinable()) thread_.join();
  return log_ ? log_->close() : Status{};
}

}  // namespace winnow
