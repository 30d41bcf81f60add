#include "replication/feed.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <utility>

#include "replication/admission.h"

namespace winnow::replication {
namespace {

constexpr size_t kSliceBytes = size_t{1} << 20U;
// So little of the log is still in the kernel's cache, and is no long wait for writers.
constexpr uint64_t kNearBytes = 4 * kSliceBytes;
constexpr Millis kSnapshotPollInterval{20};

}  // namespace

Feed::Feed(Node& node, Guest guest, const Standing& theirs, std::string address,
           std::function<void()> close)
    : node_(node), their_role_(theirs.role) {
  const uint64_t reign = node_.gate.reign;
  if (guest == Guest::kReplica) admit_replica(node_, theirs, address);
  const Place ours = node_.place();
  if (ours.lineage.empty()) throw std::runtime_error("this server has no data to give just now");
  Backlog& backlog = node_.storage.backlog();
  if (shared_position(ours, theirs.place) == theirs.place.position) {
    node_.await_log();
    log_ = backlog.seek(theirs.place.position);
  }
  awaits_snapshot_ = log_ == nullptr;
  if (awaits_snapshot_) log_ = backlog.seek(backlog.end());
  if (!log_) throw std::runtime_error("this server has no log to give just now");
  welcome_ = {std::move(address), node_.role().roster, ours.lineage, awaits_snapshot_};
  roster_version_ = welcome_.roster.version;
  is_witness_ = !awaits_snapshot_ && theirs.role.is_witness;
  ++(awaits_snapshot_ ? node_.counters.full_syncs : node_.counters.resumptions);
  spdlog::info(
      "{} {}", welcome_.address,
      awaits_snapshot_ ? "gets a full sync" : fmt::format("resumes at {}", theirs.place.position));
  delivered_at_ = lease_nanos();
  has_reported_ = guest == Guest::kBorrower;
  if (guest == Guest::kBorrower) return;
  link_ = node_.replicas.connect(welcome_.address, theirs.run_id, std::move(close), delivered_at_);
  if (link_ != 0 && reign == node_.gate.reign) return;
  if (link_ != 0) node_.replicas.disconnect(link_);
  throw std::runtime_error("the role has changed");
}

Feed::~Feed() {
  if (link_ != 0) node_.replicas.disconnect(link_);
}

bool Feed::is_slow() const {
  return awaits_snapshot_ || snapshot_ || !has_reported_ || log_->unread_bytes() > kNearBytes;
}

Millis Feed::heartbeat() const {
  return awaits_snapshot_ ? kSnapshotPollInterval : Millis(welcome_.roster.lease_millis / 4);
}

void Feed::take_report(uint64_t confirmed) {
  const int64_t now = asked_at_ = lease_nanos();
  if (link_ == 0) return;
  if (!node_.replicas.note_alive(link_, now)) throw std::runtime_error("the link is closed");
  if (awaits_snapshot_ || snapshot_) return;
  if (!std::exchange(has_reported_, true)) settle_in(node_, their_role_, welcome_.address);
  is_witness_ |= was_caught_up_;
  node_.replicas.report(link_,
                        {.confirmed = confirmed,
                         .written = node_.storage.backlog().end(),
                         .is_near = log_->unread_bytes() <= kNearBytes,
                         .is_witness = is_witness_,
                         .delivered_at = delivered_at_,
                         .roster_version = roster_version_},
                        now);
}

void Feed::read_snapshot(Delivery& delivery) {
  if (awaits_snapshot_) {
    auto opened = node_.storage.open_snapshot();
    if (!opened) return;
    awaits_snapshot_ = false;
    snapshot_ = std::move(opened->file);
    snapshot_bytes_ = opened->bytes;
    log_ = std::move(opened->log_after);
  }
  delivery.snapshot_bytes = snapshot_bytes_;
  delivery.slice = {0, snapshot_offset_,
                    std::string(std::min(kSliceBytes, snapshot_bytes_ - snapshot_offset_), '\0')};
  snapshot_->read(snapshot_offset_, delivery.slice.bytes);
  snapshot_offset_ += delivery.slice.bytes.size();
  if (snapshot_offset_ == snapshot_bytes_) snapshot_.reset();
}

void Feed::read_log(Delivery& delivery) {
  delivery.origin = log_->origin();
  delivery.slice = log_->read(kSliceBytes);
  delivery.has_more = delivery.slice.bytes.size() == kSliceBytes && log_->unread_bytes() != 0;
}

std::optional<Delivery> Feed::pull(uint64_t confirmed, const std::shared_ptr<Alarm>& alarm) {
  if (asked_at_ == 0) take_report(confirmed);
  Delivery delivery;
  awaits_snapshot_ || snapshot_ ? read_snapshot(delivery) : read_log(delivery);
  const int64_t now = lease_nanos();
  const auto verdict = link_ != 0 ? node_.replicas.verdict_on(link_, now) : InSyncSet::Verdict{};
  const bool has_lease = verdict.lease_until > asked_at_;
  const bool has_new_roster = link_ != 0 && node_.roster_version != roster_version_;
  const bool has_news = !delivery.slice.bytes.empty() || has_new_roster ||
                        verdict.is_caught_up != was_caught_up_ ||
                        verdict.is_in_sync != was_in_sync_ || has_lease != had_lease_;
  if (!has_news && !alarm->is_late()) {
    if (!awaits_snapshot_) log_->await([alarm] { alarm->ring(); });
    return std::nullopt;
  }
  if (has_new_roster) {
    const Roster roster = node_.role().roster;
    delivery.roster = encode(roster);
    roster_version_ = roster.version;
  }
  delivery.acknowledged = node_.acknowledged();
  delivery.is_caught_up = was_caught_up_ = verdict.is_caught_up;
  delivery.is_in_sync = was_in_sync_ = verdict.is_in_sync;
  had_lease_ = has_lease;
  if (has_lease)
    delivery.lease_millis =
        static_cast<uint64_t>((verdict.lease_until - asked_at_) / kNanosPerMilli);
  asked_at_ = 0;
  delivered_at_ = now;
  return delivery;
}

}  // namespace winnow::replication
