#include "replication/in_sync_set.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <boost/container/small_vector.hpp>
#include <iterator>
#include <utility>

namespace winnow::replication {
namespace {

constexpr uint64_t kEverything = UINT64_MAX;

}  // namespace

void InSyncSet::lead(const Terms& terms, const Addresses& leased, int64_t leased_until) {
  std::unique_lock lock(mutex_);
  is_leading_ = true;
  terms_ = terms;
  inherited_ = journal_.position();
  gate_.replicated = 0;
  for (const std::string& address : leased)
    replicas_.push_back({.address = address, .awaited_until = leased_until});
  settle(lock);
}

void InSyncSet::set_terms(const Terms& terms) {
  std::unique_lock lock(mutex_);
  terms_ = terms;
  settle(lock);
}

void InSyncSet::resign() {
  std::unique_lock lock(mutex_);
  if (!std::exchange(is_leading_, false)) return;
  gate_.reads_until = gate_.writes_until = 0;
  gate_.replicated = 0;
  gate_.is_stalled = true;
  ++gate_.reign;
  for (const Replica& replica : std::exchange(replicas_, {})) {
    if (replica.link != 0) replica.close();
  }
  settle(lock);
}

InSyncSet::Replica* InSyncSet::find(uint64_t link) {
  const auto found = std::ranges::find(replicas_, link, &Replica::link);
  return found == replicas_.end() ? nullptr : &*found;
}

// Another run at that address may be another server, so its lease is left to run out.
uint64_t InSyncSet::connect(const std::string& address, const std::string& run_id,
                            std::function<void()> close, int64_t now) {
  std::unique_lock lock(mutex_);
  if (!is_leading_) return 0;
  for (Replica& replica : replicas_) {
    if (replica.link == 0 || (replica.address != address && replica.run_id != run_id)) continue;
    replica.link = 0;
    replica.close();
  }
  auto same = std::ranges::find_if(replicas_, [&](const Replica& replica) {
    return replica.address == address && (replica.run_id == run_id || replica.run_id.empty());
  });
  if (same == replicas_.end()) same = replicas_.insert(same, {.address = address});
  const uint64_t link = same->link = ++last_link_;
  same->run_id = run_id;
  same->close = std::move(close);
  same->is_streaming = false;
  same->joined_at = journal_.position();
  same->heard_at = now;
  settle(lock);
  return link;
}

void InSyncSet::disconnect(uint64_t link) {
  std::unique_lock lock(mutex_);
  if (Replica* replica = find(link)) replica->link = 0;
  settle(lock);
}

void InSyncSet::release(const std::string& run_id) {
  std::unique_lock lock(mutex_);
  std::erase_if(replicas_, [&](const Replica& replica) { return replica.run_id == run_id; });
  settle(lock);
}

bool InSyncSet::note_alive(uint64_t link, int64_t now) {
  const std::scoped_lock lock(mutex_);
  Replica* replica = find(link);
  if (replica != nullptr) replica->heard_at = now;
  return replica != nullptr;
}

// A write that has seen the gate open had committed by then, so it is before the position read
// here.
void InSyncSet::hold_back_writes() {
  if (gate_.replicated != kEverything) return;
  gate_.replicated = 0;
  gate_.replicated = journal_.position();
}

void InSyncSet::renew(Replica& replica, const Report& report, int64_t now) {
  if (replica.awaited_until == 0) {
    if (!report.is_near) return;
    hold_back_writes();
  } else if (replica.confirmed < replica.goal) {
    return;
  }
  const bool starts_now = replica.awaited_until == 0 || replica.confirmed >= report.written;
  replica.awaited_until =
      std::max(replica.awaited_until, (starts_now ? now : replica.goal_at) + terms_.lease_nanos);
  replica.goal = report.written;
  replica.goal_at = now;
}

void InSyncSet::report(uint64_t link, const Report& report, int64_t now) {
  std::unique_lock lock(mutex_);
  Replica* replica = find(link);
  if (replica == nullptr) return;
  replica->is_streaming = true;
  replica->confirmed = report.confirmed;
  replica->promised_until = report.delivered_at + usable_part(terms_.lease_nanos);
  replica->is_witness = report.is_witness;
  replica->roster_version = report.roster_version;
  replica->is_caught_up = report.is_near;
  if (terms_.is_synchronous) {
    renew(*replica, report, now);
    replica->is_caught_up = replica->awaited_until != 0 &&
                            replica->confirmed >= std::max(inherited_, gate_.replicated.load());
  }
  settle(lock);
}

InSyncSet::Verdict InSyncSet::verdict_on(uint64_t link, int64_t now) const {
  const std::scoped_lock lock(mutex_);
  const auto replica = std::ranges::find(replicas_, link, &Replica::link);
  if (replica == replicas_.end()) return {};
  const bool has_lease = terms_.is_synchronous && replica->is_in_sync && gate_.reads_until > now;
  return {replica->is_caught_up, replica->is_in_sync, has_lease ? replica->awaited_until : 0};
}

int64_t InSyncSet::expire(int64_t now) {
  std::unique_lock lock(mutex_);
  int64_t next = kForever;
  for (Replica& replica : replicas_) {
    if (replica.awaited_until == 0) continue;
    if (replica.awaited_until > now) {
      next = std::min(next, replica.awaited_until);
      continue;
    }
    if (replica.is_in_sync && terms_.is_synchronous)
      spdlog::warn("Replica {} is out of sync: its lease has run out", replica.address);
    replica.awaited_until = 0;
    replica.is_caught_up = false;
  }
  settle(lock);
  return next;
}

void InSyncSet::update_gate() {
  std::erase_if(replicas_, [](const Replica& replica) {
    return replica.link == 0 && replica.awaited_until == 0;
  });
  uint64_t on_all = kEverything;
  boost::container::small_vector<int64_t, 4> promises;
  for (Replica& replica : replicas_) {
    const bool is_in_sync =
        replica.is_caught_up && replica.is_witness && terms_.counted.contains(replica.address);
    if (!std::exchange(replica.is_in_sync, is_in_sync) && is_in_sync && terms_.is_synchronous)
      spdlog::info("Replica {} is in sync", replica.address);
    if (replica.awaited_until == 0) continue;
    on_all = std::min(on_all, replica.confirmed);
    if (replica.is_in_sync) promises.push_back(replica.promised_until);
  }
  const bool may_serve = terms_.has_authority && promises.size() >= terms_.required;
  int64_t until = may_serve ? kForever : 0;
  if (may_serve && terms_.required != 0) {
    std::ranges::sort(promises, std::greater());
    until = promises[terms_.required - 1];
  }
  may_serve ? static_cast<void>(gate_.replicated = std::max(gate_.replicated.load(), on_all))
            : hold_back_writes();
  gate_.is_stalled = !may_serve;
  gate_.reads_until = gate_.writes_until = until;
}

void InSyncSet::settle(std::unique_lock<std::mutex>& lock) {
  if (is_leading_) update_gate();
  std::erase_if(counts_, [&](const Count& count) {
    const auto alarm = count.alarm.lock();
    if (alarm && is_leading_ && count_locked(count.position) < count.wanted) return false;
    if (alarm) alarm->ring();
    return true;
  });
  const auto settled = std::ranges::partition(writes_, [&](const Write& write) {
    return write.position > gate_.replicated && !gate_.is_stalled;
  });
  const std::vector<Write> ready(std::move_iterator(settled.begin()),
                                 std::move_iterator(settled.end()));
  writes_.erase(settled.begin(), settled.end());
  lock.unlock();
  for (const Write& write : ready) write.done();
}

void InSyncSet::await(uint64_t position, std::function<void()> done) {
  if (position > gate_.replicated) {
    const std::scoped_lock lock(mutex_);
    if (position > gate_.replicated && !gate_.is_stalled)
      return writes_.push_back({position, std::move(done)});
  }
  done();
}

size_t InSyncSet::count_locked(uint64_t position) const {
  return static_cast<size_t>(std::ranges::count_if(replicas_, [&](const Replica& replica) {
    return replica.link != 0 && replica.is_streaming && replica.confirmed >= position;
  }));
}

size_t InSyncSet::count_at(uint64_t position, size_t wanted, const std::shared_ptr<Alarm>& alarm) {
  const std::scoped_lock lock(mutex_);
  const size_t count = count_locked(position);
  if (count >= wanted || !alarm) return count;
  // Those of requests that are over go before the list grows.
  if (counts_.size() == counts_.capacity())
    std::erase_if(counts_, [](const Count& old) { return old.alarm.expired(); });
  counts_.push_back({position, wanted, alarm});
  return count;
}

std::vector<InSyncSet::Replica> InSyncSet::replicas() const {
  const std::scoped_lock lock(mutex_);
  return replicas_;
}

}  // namespace winnow::replication
