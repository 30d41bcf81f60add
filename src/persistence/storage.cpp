#include "persistence/storage.h"

#include <fmt/format.h>
#include <pthread.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "base/numbers.h"
#include "base/random.h"
#include "persistence/maintenance.h"

namespace winnow {
namespace {

// After a failure, automatic snapshots wait twice as long each time.
constexpr std::chrono::seconds kFirstRetryDelay{1};
constexpr std::chrono::seconds kLongestRetryDelay{300};
constexpr std::chrono::milliseconds kPollInterval{10};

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

Status Storage::open() try {
  // Without a log, a server that never saves needs no directory.
  if (!std::exchange(is_open_, true)) has_directory_ = directory_->lock(keeps_log());
  return {};
} catch (const StorageError& error) {
  return Error{error.what()};
}

void Storage::start_log(const LogEnd& end) {
  log_.emplace(*directory_, keyspace_.journal(), end, settings_.durability, backlog_, sync_times_);
}

void Storage::note_snapshot(const SavedSnapshot& saved) {
  snapshot_position_ = saved.summary.position;
  figures_.saved_at = saved.summary.saved_at;
  figures_.snapshot_bytes = saved.bytes;
}

Status Storage::load() try {
  const Clock::time_point start = Clock::now();
  if (const Status opened = open(); !opened) return opened.error();
  Recovered recovered;
  if (has_directory_) {
    recovered =
        load_directory(*directory_, keyspace_, types_, keeps_log(), load_progress_, is_cancelled_);
    history_ = recovered.end.history;
  }
  if (keeps_log()) {
    for (const LogEnd& end : recovered.earlier_ends)
      backlog_.extend(directory_->open(segment_name(end.segment), Directory::Mode::kReadWrite),
                      end);
    start_log(recovered.end);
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
  if (recovered.snapshot) note_snapshot(*recovered.snapshot);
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
  return (keeps_log() && log() != nullptr ? log()->written_bytes() : 0) - log_bytes_base_;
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
  is_trim_due_ = backlog_.can_drop_before(start_of_needed_log());
  if (is_trim_due_) woken_.notify_one();
  if (!keeps_log() || is_replacing_) return;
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
    woken_.wait(lock,
                [&] { return request_ || is_snapshot_due_ || is_trim_due_ || is_cancelled_; });
    if (std::exchange(is_trim_due_, false)) {
      lock.unlock();
      trim_backlog();
      lock.lock();
      continue;
    }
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

uint64_t Storage::start_of_needed_log() const {
  const uint64_t end = backlog_.end();
  const uint64_t start = end - std::min(end, keeps_backlog_ ? settings_.backlog_bytes.load() : 0);
  return keeps_log() ? std::min(start, snapshot_position_.load()) : start;
}

void Storage::trim_backlog() try {
  Pacer pacer(keyspace_.journal(), settings_.durability);
  for (const auto& file : backlog_.drop_before(start_of_needed_log())) pacer.free_if_orphan(*file);
} catch (const StorageError& error) {
  spdlog::warn("An old segment is freed at one stroke: {}", error.what());
}

// If it did not exist when the server started, whatever it holds now is another server's.
void Storage::claim_directory() {
  // Not std::call_once, which hangs after an exception under ThreadSanitizer.
  const std::scoped_lock lock(claim_mutex_);
  if (has_directory_ || is_claimed_) return;
  directory_->lock(true);
  if (!Listing(*directory_).names().empty()) {
    directory_->unlock();
    throw StorageError(directory_->path_of("") + " holds data that this server did not load");
  }
  history_ = random_word();
  is_claimed_ = true;
}

Status Storage::save(bool was_requested) {
  while (true) {
    while ((is_replacing_ || keyspace_.slots().is_importing()) && !is_cancelled_)
      std::this_thread::sleep_for(kPollInterval);
    try {
      write_and_publish(was_requested);
      return {};
    } catch (const SnapshotVetoed& veto) {
      spdlog::debug("Starting again: {}", veto.what());
    } catch (const std::exception& error) {
      if (!is_cancelled_) spdlog::error("The snapshot failed: {}", error.what());
      return Error{error.what()};
    }
  }
}

void Storage::write_and_publish(bool was_requested) {
  const Clock::time_point start = Clock::now();
  claim_directory();
  const std::scoped_lock files_lock(files_mutex_);
  if (is_cancelled_) throw StorageError("the server is stopping");
  Journal& journal = keyspace_.journal();
  // Changes that were not recorded still put this snapshot after every older file.
  if (!log_) journal.advance(1);
  Pacer pacer(journal, settings_.durability);
  const SavedSnapshot saved =
      write_snapshot(*directory_, keyspace_, history_, pacer, is_cancelled_);
  const uint64_t log_bytes_saved = keeps_log() ? log_->await_cut(saved.summary.position) : 0;
  snapshot_position_ = saved.summary.position;
  trim_backlog();
  remove_old_log(*directory_, saved.summary.position, !keeps_log(), pacer);
  spdlog::log(was_requested ? spdlog::level::info : spdlog::level::debug,
              "Saved a snapshot of {} in {:.3f} s", format_byte_size(saved.bytes),
              seconds_since(start));
  const std::scoped_lock lock(mutex_);
  log_bytes_base_ = log_bytes_saved;
  note_snapshot(saved);
  figures_.last_save_seconds = seconds_since(start);
}

void Storage::keep_backlog() {
  keeps_backlog_ = true;
  if (log() != nullptr) return;
  claim_directory();
  const std::scoped_lock files_lock(files_mutex_);
  if (log_) return;
  KeyAccess keys(keyspace_, kBeforeAllDeadlines);
  keys.lock_everything();
  // The snapshot on disk lacks the changes that were not recorded.
  keyspace_.journal().advance(1);
  const uint64_t position = keyspace_.journal().position();
  start_log({history_, position, 0, position});
  shared_log_ = &*log_;
}

std::optional<Storage::OpenSnapshot> Storage::open_snapshot() {
  {
    const std::scoped_lock lock(mutex_);
    const uint64_t position = snapshot_position_;
    const bool is_usable = figures_.snapshot_bytes != 0 && position >= backlog_.start();
    if (!is_usable && !figures_.is_saving && Clock::now() >= next_automatic_) {
      is_snapshot_due_ = true;
      woken_.notify_one();
    }
    if (!is_usable) return std::nullopt;
  }
  // It may be a newer one by now.
  FrameReader reader(*directory_, kSnapshotName);
  const auto frame = reader.frame_at(reader.size() - kFrameHeaderBytes - SnapshotSummary::kBytes);
  const auto summary = frame ? reader.payload(*frame) : std::nullopt;
  if (!summary) throw reader.damage(reader.size(), "it does not end with its summary");
  auto log_after = backlog_.seek(SnapshotSummary::decode(*summary).position);
  if (!log_after) return std::nullopt;
  return OpenSnapshot{reader.file(), reader.size(), std::move(log_after)};
}

std::shared_ptr<File> Storage::start_receiving() {
  return directory_->open(unfinished_name(kReceivedName), Directory::Mode::kCreate);
}

void Storage::replace_data(File& received) {
  received.write(0, {encode_file_header(FileKind::kSnapshot, {history_})});
  received.sync();
  is_replacing_ = true;
  keyspace_.walk_veto().cast();
  const std::scoped_lock files_lock(files_mutex_);
  try {
    log_->suspend();
    backlog_.clear();
    publish_unfinished(*directory_, received, kReceivedName);
    install_received(*directory_);
    load_received();
  } catch (const std::exception& error) {
    if (is_cancelled_) throw;
    spdlog::critical("The primary's snapshot cannot be installed: {}", error.what());
    std::_Exit(1);
  }
  is_replacing_ = false;
}

void Storage::load_received() {
  KeyAccess keys(keyspace_, kBeforeAllDeadlines);
  keys.lock_everything();
  keys.erase_everything();
  keys.set_ledger({});
  keys.unlock();
  // Or the old and the new data would be in memory together.
  keyspace_.await_freeing();
  Replayer replayer(keyspace_, types_);
  LoadProgress progress;
  const Recovered recovered =
      recover(*directory_, replayer, OnDamage::kThrow, progress, is_cancelled_);
  keyspace_.journal().advance(recovered.end.position - keyspace_.journal().position());
  log_->resume(recovered.end);
  const std::scoped_lock lock(mutex_);
  log_bytes_base_ = keeps_log() ? log_->written_bytes() : 0;
  note_snapshot(*recovered.snapshot);
}

void Storage::walk_slots(const SlotSet& slots, const std::function<void(KeyWalk&)>& use) {
  const std::scoped_lock files_lock(files_mutex_);
  if (is_cancelled_) throw StorageError("the server is stopping");
  KeyWalk walk(keyspace_, &slots);
  try {
    use(walk);
  } catch (...) {
    for (bool has_more = true; has_more && !is_cancelled_;) has_more = walk.skip_some();
    throw;
  }
}

std::string Storage::read_note(const std::string& name) {
  if (!has_directory_ || !std::ranges::contains(directory_->list(), name)) return {};
  FrameReader reader(*directory_, name);
  return std::string(reader.bytes_at(0, reader.size()));
}

void Storage::write_note(const std::string& name, std::string_view text) {
  claim_directory();
  publish_file(*directory_, name, text);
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
