// A commit group is synced before the next is made, and each frame says how much of its file was
// synced by then. So a bad frame is a torn write only if nothing says that it was synced: no later
// frame, no later segment and not the manifest. Anything else is damage.
#include "persistence/recovery.h"

#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <vector>

#include "base/numbers.h"
#include "base/random.h"

namespace winnow {
namespace {

using Base = Replayer::Base;

constexpr int64_t kProgressIntervalNanos = 1000 * kNanosPerMilli;
constexpr std::string_view kBadFrame = "a frame fails its checksum or is cut short";

// With `is_any_proof`, nothing was lost from the kernel's cache, so only the last write can be
// torn.
bool is_whole_by_later_frames(FrameReader& reader, uint64_t offset, bool is_any_proof) {
  for (auto frame = reader.find_frame(offset); frame; frame = reader.find_frame(frame->end())) {
    if (is_any_proof ? frame->offset > offset : frame->synced_offset > offset) return true;
  }
  return false;
}

bool is_headroom(FrameReader& reader, uint64_t offset) {
  constexpr uint64_t kStepBytes = uint64_t{64} << 10U;
  for (; offset < reader.size(); offset += kStepBytes) {
    if (reader.bytes_at(offset, kStepBytes).find_first_not_of('\0') != std::string_view::npos) {
      return false;
    }
  }
  return true;
}

class Recovery {
 public:
  Recovery(Directory& directory, Replayer& replayer, OnDamage on_damage, LoadProgress& progress,
           const std::atomic<bool>& is_cancelled)
      : directory_(directory),
        replayer_(replayer),
        on_damage_(on_damage),
        progress_(progress),
        is_cancelled_(is_cancelled),
        listing_(directory) {}

  Recovered run() {
    for (const std::string& name : listing_.names()) {
      progress_.total_bytes += FrameReader(directory_, name).size();
    }
    if (listing_.has_snapshot) read_snapshot();
    const uint64_t start = result_.snapshot ? result_.snapshot->summary.position : 0;
    result_.end = {.segment = start, .position = start};
    if (listing_.has_manifest) read_manifest();
    read_log();
    result_.end.history = history_ ? *history_ : random_word();
    // Whatever follows a salvage must come after every file that is here.
    if (!listing_.segments.empty()) {
      result_.end.position = std::max(result_.end.position, listing_.segments.back());
    }
    if (manifest_)
      result_.end.position = std::max(result_.end.position, manifest_->synced_position);
    return result_;
  }

 private:
  void report(const Damage& damage) {
    if (on_damage_ == OnDamage::kThrow) throw damage;
    spdlog::warn("Passing over damage: {}", damage.what());
    result_.may_lack_writes = true;
  }

  void check_history(const std::string& path, uint64_t history) {
    if (history_.value_or(history) != history) {
      report(Damage(path + " is from another data directory than the files beside it"));
    } else {
      history_ = history;
    }
  }

  void read_file_header(FrameReader& reader, FileKind kind) {
    std::optional<FileHeader> header;
    try {
      header = reader.read_file_header(kind);
    } catch (const Damage& damage) {
      report(damage);
    }
    if (header) check_history(reader.path(), header->history);
  }

  // The frame is not yet known to be sound. Gives its payload if it is.
  std::optional<std::string_view> apply(FrameReader& reader, const Frame& frame, Base base) {
    if (is_cancelled_) throw StorageError("the server is stopping");
    const auto payload = reader.payload(frame);
    if (!payload || frame.kind == FrameKind::kSummary) return payload;
    const Status applied =
        replayer_.apply(*payload, result_.may_lack_writes ? Base::kDamaged : base);
    // The bytes are as they were written, so this is a format or a fault, and no repair's business.
    if (!applied) {
      throw StorageError(fmt::format("{} cannot be loaded at offset {}: {}", reader.path(),
                                     frame.offset, applied.error().message));
    }
    progress_.loaded_bytes += frame.end() - frame.offset;
    if (const int64_t now = steady_nanos(); now - reported_nanos_ >= kProgressIntervalNanos) {
      reported_nanos_ = now;
      spdlog::info("Loading: {} of {}", format_byte_size(progress_.loaded_bytes),
                   format_byte_size(progress_.total_bytes));
    }
    return payload;
  }

  // Reports the bad frame at `offset`, takes what names it can, and gives the next frame's offset.
  uint64_t pass_over(FrameReader& reader, uint64_t offset) {
    report(reader.damage(offset, kBadFrame));
    const auto next = reader.find_frame(offset + 1);
    const uint64_t end = next ? next->offset : reader.size();
    const uint64_t start = std::min(offset + kFrameHeaderBytes, end);
    constexpr uint64_t kMaxGuessedBytes = 16 * Value::kMaxPieceBytes;
    replayer_.guess_lost_values(reader.bytes_at(start, std::min(end - start, kMaxGuessedBytes)));
    return end;
  }

  void read_snapshot() {
    FrameReader reader(directory_, kSnapshotName);
    read_file_header(reader, FileKind::kSnapshot);
    std::vector<Frame> changes;
    uint64_t offset = kFileHeaderBytes;
    while (offset < reader.size() && !result_.snapshot) {
      const auto frame = reader.frame_at(offset);
      if (frame && frame->kind == FrameKind::kChanges) {
        changes.push_back(*frame);
      } else if (const auto payload = frame ? apply(reader, *frame, Base::kExact) : std::nullopt) {
        if (frame->kind == FrameKind::kSummary) {
          result_.snapshot = {SnapshotSummary::decode(*payload), reader.size()};
        }
      } else {
        offset = pass_over(reader, offset);
        continue;
      }
      offset = frame->end();
    }
    if (!result_.snapshot || offset != reader.size()) {
      report(reader.damage(std::min(offset, reader.size()), "it does not end with its summary"));
    }
    for (const Frame& frame : changes) {
      if (!apply(reader, frame, Base::kWalked)) pass_over(reader, frame.offset);
    }
  }

  void read_manifest() {
    try {
      manifest_ = Manifest::read(directory_);
    } catch (const Damage& damage) {
      return report(damage);
    }
    check_history(directory_.path_of(kManifestName), manifest_->history);
  }

  Damage missing(const std::string& name) const {
    return Damage(directory_.path_of(name) + " is missing");
  }

  bool has_rebooted() const {
    return !manifest_->unsynced_boot.empty() && manifest_->unsynced_boot != directory_.boot_id();
  }

  void read_log() {
    const uint64_t start = result_.end.position;
    std::vector<uint64_t> segments = listing_.segments;
    std::erase_if(segments, [&](uint64_t segment) { return segment < start; });
    const bool is_start_known = result_.snapshot || !listing_.has_snapshot;
    if (is_start_known && !segments.empty() && segments.front() != start) {
      report(missing(listing_.has_snapshot ? segment_name(start) : kSnapshotName));
    }
    const bool has_current_manifest = manifest_ && manifest_->newest_segment >= start;
    if (has_current_manifest && !std::ranges::binary_search(segments, manifest_->newest_segment)) {
      report(missing(segment_name(manifest_->newest_segment)));
    }
    for (size_t i = 0; i < segments.size(); ++i) {
      read_segment(segments[i],
                   i + 1 < segments.size() ? std::optional(segments[i + 1]) : std::nullopt);
    }
    if (has_current_manifest && has_rebooted()) {
      spdlog::warn("The machine stopped under durability everysec, and may have lost writes");
      result_.may_lack_writes = true;
    }
  }

  void read_segment(uint64_t start, std::optional<uint64_t> next_segment) {
    FrameReader reader(directory_, segment_name(start), start);
    read_file_header(reader, FileKind::kSegment);
    LogEnd& end = result_.end;
    end = {.segment = start, .offset = kFileHeaderBytes, .position = start};
    result_.synced_offset = end.offset;
    const uint64_t synced_position =
        next_segment.value_or(manifest_ ? manifest_->synced_position : 0);
    const bool is_cache_intact = manifest_ && !manifest_->unsynced_boot.empty() && !has_rebooted();
    if (!listing_.has_manifest && reader.size() > kFileHeaderBytes) report(missing(kManifestName));
    bool is_position_known = true;
    while (!next_segment || end.position < *next_segment) {
      const auto frame = reader.frame_at(end.offset);
      if (frame && apply(reader, *frame, Base::kExact)) {
        end.offset = frame->end();
        end.position += frame->payload_bytes;
        result_.synced_offset = end.position <= synced_position
                                    ? end.offset
                                    : std::max(result_.synced_offset, frame->synced_offset);
      } else if (is_headroom(reader, end.offset)) {
        if (is_position_known && end.position < synced_position) {
          report(reader.damage(end.offset, "it ends early, or the next segment is missing"));
        }
        break;
      } else if (end.position < synced_position ||
                 is_whole_by_later_frames(reader, end.offset, is_cache_intact)) {
        is_position_known = false;
        end.offset = pass_over(reader, end.offset);
      } else {
        spdlog::warn("Dropped a torn commit group at offset {} of {}", end.offset, reader.path());
        break;
      }
    }
    result_.log_bytes += end.offset;
    if (next_segment) result_.earlier_ends.push_back(end);
  }

  Directory& directory_;
  Replayer& replayer_;
  OnDamage on_damage_;
  LoadProgress& progress_;
  const std::atomic<bool>& is_cancelled_;
  Listing listing_;
  std::optional<uint64_t> history_;
  std::optional<Manifest> manifest_;
  int64_t reported_nanos_ = steady_nanos();
  Recovered result_;
};

}  // namespace

Recovered recover(Directory& directory, Replayer& replayer, OnDamage on_damage,
                  LoadProgress& progress, const std::atomic<bool>& is_cancelled) {
  return Recovery(directory, replayer, on_damage, progress, is_cancelled).run();
}

}  // namespace winnow
