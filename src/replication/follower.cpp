#include "replication/follower.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <thread>
#include <utility>

#include "base/numbers.h"

namespace winnow::replication {
namespace {

constexpr Millis kConnectPatience{2000};
// The primary may have to search its log, or to wait for its disk.
constexpr Millis kJoinPatience{15'000};
constexpr Millis kMinPullPatience{2000};

}  // namespace

void Follower::join() {
  node_.require_logged();
  peer_ = node_.dial(source_, kConnectPatience, task_);
  const Reply answer = peer_->call(
      {"REPLICATION", is_borrowing_ ? "BORROW" : "JOIN", encode(node_.standing())}, kJoinPatience);
  welcome_ = decode<Welcome>(answer.text);
  if (welcome_.lineage.empty()) throw std::runtime_error("the primary names no lineage");
  node_.upstream.is_connected = true;
  if (welcome_.sends_snapshot) return take_snapshot();
  const auto lock = node_.lock_link(task_);
  node_.set_lineage(welcome_.lineage);
  adopt_welcome(true);
  spdlog::info("Resumed from {} at {}", source_, node_.keyspace.journal().position());
}

Delivery Follower::pull(uint64_t confirmed) {
  const Millis patience = std::max(kMinPullPatience, 2 * Millis(welcome_.roster.lease_millis));
  return Delivery::from(peer_->call({"REPLICATION", "PULL", std::to_string(confirmed)}, patience));
}

void Follower::take_roster(Role& role, const Roster& roster) const {
  role.roster = roster;
  role.roster.primary = source_;
  role.seen_term = std::max(role.seen_term, roster.term);
}

// The link is locked, so a claim that comes now is answered after this, and ends the task.
void Follower::adopt_welcome(bool is_related) {
  if (is_borrowing_) return;
  node_.upstream.heard_at = lease_nanos();
  node_.upstream.acknowledged = node_.place().acknowledged;
  node_.update([&](Role& role) {
    if (!role.is_replica() || role.primary != source_)
      throw std::runtime_error("the role has changed");
    // The terms of another group mean nothing here.
    if (!is_related && !role.is_bound) {
      role.seen_term = 0;
      role.claimants.clear();
    }
    if (role.seen_term > welcome_.roster.term)
      throw std::runtime_error("another server has taken over");
    role.is_bound = true;
    role.address = welcome_.address;
    role.doubt.clear();
    role.withdrawn.clear();
    role.rivals.clear();
    role.former = {};
    take_roster(role, welcome_.roster);
  });
}

void Follower::forget_lineage() {
  node_.gate.reads_until = 0;
  node_.gate.has_whole_data = false;
  node_.upstream.acknowledged = 0;
  node_.set_lineage({});
  node_.update([](Role& role) { role.is_witness = false; });
}

// The old data serves, and could be promoted, until all of the new is here and sound.
void Follower::take_snapshot() {
  const int64_t start_nanos = steady_nanos();
  const auto file = node_.storage.start_receiving();
  uint64_t size = kFileHeaderBytes;
  try {
    for (uint64_t total = 0; size != total;) {
      const Delivery delivery = pull(0);
      if (!delivery.roster.empty()) welcome_.roster = decode<Roster>(delivery.roster);
      frames_.take(delivery.slice, [](const std::string&) {});
      file->write(size, {delivery.slice.bytes});
      size += delivery.slice.bytes.size();
      total = delivery.snapshot_bytes;
    }
    if (!frames_.is_between_frames()) throw std::runtime_error("the snapshot ends within a frame");
    file->sync();
  } catch (const std::exception&) {
    file->truncate(0);
    throw;
  }
  install(*file);
  spdlog::info("Full sync from {}: {} keys, {} in {:.3f} s", source_, node_.keyspace.size(),
               format_byte_size(size), static_cast<double>(steady_nanos() - start_nanos) / 1e9);
}

void Follower::install(File& snapshot) {
  {
    const auto lock = node_.lock_link(task_);
    const bool is_related = shared_position(node_.place(), {welcome_.lineage}).has_value();
    forget_lineage();
    adopt_welcome(is_related);
  }
  node_.await_commands();
  node_.storage.replace_data(snapshot);
  node_.set_lineage(welcome_.lineage);
  node_.gate.has_whole_data = true;
}

// The link is locked.
void Follower::take_changes(const Delivery& delivery) {
  Replayer replayer(node_.keyspace, node_.types);
  const Journal& journal = node_.keyspace.journal();
  if (!position_) position_ = delivery.origin;
  frames_.take(delivery.slice, [&](std::string&& units) {
    const uint64_t start = std::exchange(*position_, *position_ + units.size());
    if (start > journal.position() || *position_ < journal.position())
      throw std::runtime_error("the primary's log does not meet this one's");
    units.erase(0, journal.position() - start);
    try {
      const Status applied = replayer.mirror(std::make_shared<const std::string>(std::move(units)));
      if (!applied) throw std::runtime_error(applied.error().message);
    } catch (const std::exception&) {
      forget_lineage();
      throw;
    }
  });
}

// Gives the position up to which this server's own durability holds.
uint64_t Follower::confirm(bool may_wait) {
  constexpr uint64_t kMaxUnloggedBytes = Journal::kMaxBacklogBytes / 8;
  const Journal& journal = node_.keyspace.journal();
  Log& log = *node_.storage.log();
  const bool keeps_log = node_.settings.durability != Durability::kNone;
  if (keeps_log && may_wait) {
    node_.require_logged();
  } else if (keeps_log || journal.position() - log.released_position() > kMaxUnloggedBytes) {
    log.wake();
  }
  while (journal.is_congested() && !task_.stop_requested()) {
    node_.require_logged();
    std::this_thread::sleep_for(Millis(1));
  }
  return keeps_log ? log.released_position() : journal.position();
}

void Follower::follow() {
  join();
  Node::Upstream& upstream = node_.upstream;
  bool is_witness = node_.role().is_witness;
  for (bool has_more = false;;) {
    const uint64_t confirmed = confirm(!has_more);
    const int64_t asked_at = lease_nanos();
    const Delivery delivery = pull(confirmed);
    const auto lock = node_.lock_link(task_);
    upstream.heard_at = lease_nanos();
    if (!delivery.roster.empty() || (delivery.is_caught_up && !is_witness)) {
      is_witness |= delivery.is_caught_up;
      node_.update([&](Role& role) {
        role.is_witness = is_witness;
        if (!delivery.roster.empty()) take_roster(role, decode<Roster>(delivery.roster));
      });
    }
    if (delivery.lease_millis != 0) {
      node_.gate.reads_until =
          asked_at + usable_part(static_cast<int64_t>(delivery.lease_millis) * kNanosPerMilli);
    }
    upstream.is_up = delivery.is_in_sync;
    if (delivery.is_in_sync) {
      upstream.up_at = upstream.heard_at.load();
      upstream.has_been_up = true;
    }
    upstream.acknowledged = std::max(upstream.acknowledged.load(), delivery.acknowledged);
    take_changes(delivery);
    has_more = delivery.has_more;
  }
}

void Follower::borrow(uint64_t position) {
  is_borrowing_ = true;
  join();
  while (node_.keyspace.journal().position() < position) {
    const Delivery delivery = pull(confirm(false));
    if (delivery.slice.bytes.empty()) throw std::runtime_error("its log has stopped short");
    const auto lock = node_.lock_link(task_);
    take_changes(delivery);
  }
}

}  // namespace winnow::replication
