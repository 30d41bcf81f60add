#include "replication/node.h"

#include <fmt/format.h>

#include <algorithm>
#include <future>
#include <utility>

#include "base/random.h"

namespace winnow::replication {
namespace {

std::string random_run_id() {
  return fmt::format("{:016x}{:016x}{:08x}", random_word(), random_word(), random_word() >> 32U);
}

template <class Note>
Note read_note(Storage& storage, const std::string& name) {
  const std::string text = storage.read_note(name);
  try {
    return text.empty() ? Note{} : decode<Note>(text);
  } catch (const std::runtime_error& error) {
    throw StorageError(fmt::format("{} is damaged: {}", storage.path_of(name), error.what()));
  }
}

}  // namespace

Node::Node(Keyspace& all_keys, ValueTypes all_types, Storage& all_storage,
           const Settings& all_settings)
    : keyspace(all_keys),
      types(all_types),
      storage(all_storage),
      settings(all_settings),
      run_id(random_run_id()) {}

void Node::retarget(Role& role, const std::string& address) {
  role.primary = address;
  role.is_taking_over = role.is_bound = false;
}

void Node::read_role() {
  const std::scoped_lock lock(mutex_);
  role_ = stored_role_ = read_note<Role>(storage, kRoleName);
  const bool is_new = std::exchange(role_.configured, settings.replicaof) != settings.replicaof;
  if (is_new && !settings.replicaof.empty() && settings.replicaof != role_.primary)
    retarget(role_, settings.replicaof);
  if (!role_.is_primary()) replicas.resign();
}

void Node::start() {
  const Role before = role();
  {
    auto lineage = read_note<Lineage>(storage, kLineageName);
    const std::scoped_lock lock(mutex_);
    lineage_ = std::move(lineage);
  }
  const bool has_lineage = !place().lineage.empty();
  gate.has_whole_data = has_lineage || before.is_primary();
  const bool leads_a_group = before.is_primary() && before.is_author();
  if (leads_a_group) {
    storage.keep_backlog();
    // A replica may have got writes that a power cut has since taken from this server.
    set_lineage(branched(place().lineage, keyspace.journal().position()));
    const std::scoped_lock lock(mutex_);
    replicas.lead(terms(), before.roster.replicas,
                  lease_nanos() + (before.roster.lease_millis * kNanosPerMilli));
  }
  update([&](Role& role) {
    role.is_witness &= has_lineage;
    if (leads_a_group) ++role.roster.version;
  });
}

Role Node::role() const {
  const std::scoped_lock lock(mutex_);
  return role_;
}

uint64_t Node::acknowledged() const {
  const Log* log = storage.log();
  const uint64_t own =
      log == nullptr ? 0 : std::min(log->released_position(), gate.replicated.load());
  return std::max(own, upstream.acknowledged.load());
}

Place Node::place() const {
  const std::scoped_lock lock(mutex_);
  const uint64_t known = acknowledged();
  const uint64_t position = keyspace.journal().position();
  return {lineage_, position, std::min(known, position)};
}

Standing Node::standing() const {
  Standing standing;
  standing.run_id = run_id;
  standing.host = settings.announced_host;
  standing.port = settings.replicates_over_tls ? settings.tls_port : settings.port;
  if (settings.announced_port != 0) standing.port = settings.announced_port;
  standing.role = role();
  standing.place = place();
  const int64_t silent_millis = (lease_nanos() - upstream.heard_at) / kNanosPerMilli;
  standing.promise_millis = std::max<int64_t>(standing.role.roster.lease_millis - silent_millis, 0);
  standing.yields = min_replicas() != 0;
  return standing;
}

// With no minimum, the operator has chosen writes over certainty.
void Node::keep_roster(Role& role, const Roster& before) const {
  Roster& roster = role.roster;
  std::erase_if(role.newcomers,
                [&](const std::string& one) { return !roster.replicas.contains(one); });
  if (min_replicas() == 0) role.claimants.clear();
  if (min_replicas() == 0 || !role.has_rivals()) {
    role.rivals.clear();
    role.former = {};
  }
  if (role.is_superseded() && role.claimants.empty()) roster.term = ++role.seen_term;
  // A promotion may do without fewer than this, so any two have an answer in common.
  roster.quorum = std::min<uint64_t>(min_replicas(), (roster.replicas.size() + 1) / 2);
  roster.lease_millis = static_cast<int64_t>(settings.lease_millis);
  if (roster != before) roster.version = before.version + 1;
}

void Node::update(const std::function<void(Role&)>& change) {
  const std::scoped_lock change_lock(change_mutex_);
  const Role before = role();
  Role next = before;
  change(next);
  next.drop_spent_claims();
  if (next.is_primary() && next.is_author()) keep_roster(next, before.roster);
  if (next != stored_role_) storage.write_note(kRoleName, encode(next));
  stored_role_ = next;

  const std::scoped_lock lock(mutex_);
  role_ = std::move(next);
  roster_version = role_.roster.version;
  resting_.notify_all();
  if (!role_.is_primary()) {
    if (before.is_primary()) upstream.acknowledged = acknowledged();
    accuser_.clear();
    replicas.resign();
  } else if (before.is_primary()) {
    replicas.set_terms(terms());
  } else {
    upstream.acknowledged = 0;
    replicas.lead(terms(), {}, 0);
  }
  if (role_ != before) storage.backlog().wake_cursors();
}

void Node::set_lineage(Lineage lineage) {
  const std::scoped_lock change_lock(change_mutex_);
  // Without a log, a start does not find the data as it was.
  if (settings.durability != Durability::kNone) storage.write_note(kLineageName, encode(lineage));
  const std::scoped_lock lock(mutex_);
  lineage_ = std::move(lineage);
}

InSyncSet::Terms Node::terms() const {
  const uint64_t least = min_replicas();
  const bool is_contested =
      role_.is_superseded() || role_.has_rivals() || lease_nanos() < serves_from_;
  Addresses counted = role_.roster.replicas;
  for (const std::string& newcomer : role_.newcomers) counted.erase(newcomer);
  return {.is_synchronous = settings.replicates_synchronously,
          .required = role_.roster.replicas.empty() ? 0 : least,
          .has_authority = accuser_.empty() && (least == 0 || !is_contested),
          .lease_nanos = static_cast<int64_t>(settings.lease_millis) * kNanosPerMilli,
          .counted = std::move(counted)};
}

void Node::refresh() {
  const std::scoped_lock lock(mutex_);
  replicas.set_terms(terms());
}

void Node::serve_no_sooner_than(int64_t time) {
  const std::scoped_lock lock(mutex_);
  serves_from_ = time;
}

std::string Node::accuser() const {
  const std::scoped_lock lock(mutex_);
  return accuser_;
}

void Node::set_accuser(const std::string& address) {
  const std::scoped_lock lock(mutex_);
  accuser_ = address;
  accused_at_ = lease_nanos();
  replicas.set_terms(terms());
}

bool Node::is_accused_now() const {
  constexpr int64_t kMaxAgeNanos = 3000 * kNanosPerMilli;
  const std::scoped_lock lock(mutex_);
  return !accuser_.empty() && lease_nanos() - accused_at_ < kMaxAgeNanos;
}

std::stop_token Node::next_task() {
  const std::scoped_lock lock(mutex_);
  if (task_.stop_requested()) drop_lease();
  task_ = {};
  return task_.get_token();
}

void Node::drop_lease() {
  if (!role_.is_primary()) gate.reads_until = 0;
}

void Node::interrupt() {
  std::unique_lock lock(mutex_);
  std::stop_source task = task_;
  lock.unlock();
  task.request_stop();
  lock.lock();
  drop_lease();
}

void Node::await_link() {
  const std::scoped_lock both(link_mutex_, mutex_);
  drop_lease();
}

void Node::await_group(const std::stop_token& task) {
  std::unique_lock lock(mutex_);
  resting_.wait(lock, task, [&] { return role_.roster.term != 0; });
}

void Node::rest(const std::stop_token& task, std::chrono::nanoseconds time) {
  std::unique_lock lock(mutex_);
  resting_.wait_for(lock, task, time, [] { return false; });
}

std::unique_lock<std::mutex> Node::lock_link(const std::stop_token& task) {
  std::unique_lock lock(link_mutex_);
  if (task.stop_requested()) throw std::runtime_error("the role has changed");
  return lock;
}

void Node::set_mirroring(bool is_mirroring) {
  if (keyspace.journal().is_mirroring() == is_mirroring) return;
  if (is_mirroring) await_commands();
  KeyAccess keys(keyspace, kBeforeAllDeadlines);
  keys.lock_everything();
  keyspace.journal().set_mirroring(is_mirroring);
  keyspace.budget().waive_limit(is_mirroring);
}

void Node::await_log() {
  Log& log = *storage.log();
  const uint64_t position = keyspace.journal().position();
  if (position > log.released_position()) {
    const auto settled = std::make_shared<std::promise<void>>();
    log.await(position, [settled] { settled->set_value(); });
    settled->get_future().wait();
  }
}

void Node::require_logged() {
  await_log();
  const Log& log = *storage.log();
  if (log.health() != Log::Health::kSound) throw StorageError(log.complaint());
}

uint64_t Node::degrade_filters() {
  KeyAccess keys(keyspace, kBeforeAllDeadlines);
  keys.lock_everything();
  // A replica's journal would not record it.
  if (keyspace.journal().is_mirroring()) throw std::runtime_error("the role has changed");
  const uint64_t count = keys.degrade_values([](const Entry&) { return true; });
  keys.unlock();
  ++counters.degradations;
  require_logged();
  return count;
}

}  // namespace winnow::replication
