// Keeps bulk work on the disk from holding up the log, whose syncs wait behind whatever the disk
// was last given. So the work is synced in slices. Where replies wait for those syncs, the slices
// are small, and after each the log has the disk to itself for as long as the slice took.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <thread>

#include "keyspace/journal.h"
#include "persistence/directory.h"
#include "settings/settings.h"

namespace winnow {

class Pacer {
 public:
  Pacer(const Journal& journal, Durability durability)
      : journal_(journal),
        has_log_(durability != Durability::kNone),
        syncs_first_(durability == Durability::kAlways) {}

  uint64_t slice_bytes() {
    if (!has_log_) return UINT64_MAX;
    return do_replies_wait() ? 512 * Settings::kKiB : 2 * Settings::kMiB;
  }

  // After each slice. Writers that are waiting for this very work gain nothing from a rest.
  void rest() {
    constexpr std::chrono::milliseconds kMaxRest{50};
    if (do_replies_wait() && !journal_.is_congested()) {
      std::this_thread::sleep_for(std::min<Clock::duration>(Clock::now() - rested_at_, kMaxRest));
    }
    rested_at_ = Clock::now();
  }

  // `unname` removes or replaces the file, if there is one. To free its blocks all at once can
  // stall the disk, so that follows in steps.
  template <class Unname>
  void discard(Directory& directory, const std::string& name, Unname unname) {
    const auto file = has_log_ ? try_to_open(directory, name) : nullptr;
    unname();
    if (file) free_if_orphan(*file);
  }
  void free_if_orphan(File& file) {
    constexpr uint64_t kStepBytes = 4 * Settings::kMiB;
    for (uint64_t size = has_log_ && file.is_orphan() ? file.size() : 0; size != 0; rest()) {
      size -= std::min(size, kStepBytes);
      file.truncate(size);
    }
  }

 private:
  using Clock = std::chrono::steady_clock;

  // It may be missing, or a restored backup that is read-only.
  static std::shared_ptr<File> try_to_open(Directory& directory, const std::string& name) {
    try {
      return directory.open(name, Directory::Mode::kReadWrite);
    } catch (const StorageError&) {
      return nullptr;
    }
  }

  bool do_replies_wait() {
    constexpr std::chrono::milliseconds kQuietTime{100};
    if (const uint64_t position = journal_.position(); position != seen_position_) {
      seen_position_ = position;
      busy_until_ = Clock::now() + kQuietTime;
    }
    return syncs_first_ && Clock::now() < busy_until_;
  }

  const Journal& journal_;
  bool has_log_;
  bool syncs_first_;
  uint64_t seen_position_ = journal_.position();
  Clock::time_point busy_until_;
  Clock::time_point rested_at_ = Clock::now();
};

}  // namespace winnow
