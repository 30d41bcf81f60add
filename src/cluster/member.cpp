#include "cluster/member.h"

#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <utility>

namespace winnow::cluster {
namespace {

using Phase = Ledger::Phase;

SlotMap map_in(const MapStore::Stored& stored, bool may_be_unusable = false) try {
  return stored.revision == 0 ? SlotMap{} : SlotMap::decode(stored.text);
} catch (const std::runtime_error&) {
  if (may_be_unusable) return {};
  throw;
}

// Whether the store's map cannot have come of one that was known before it was read.
bool is_lost(const SlotMap& stored, const SlotMap& known) {
  return stored.cluster != known.cluster || (stored.version <= known.version && stored != known);
}

std::runtime_error lost_map(const SlotMap& stored, const SlotMap& own) {
  if (stored.version != 0 && stored.cluster != own.cluster)
    return std::runtime_error(
        "etcd has the map of another cluster: check cluster-etcd and cluster-name");
  return std::runtime_error(fmt::format(
      "etcd has a map of version {}, and this server another of version {}. If etcd has lost "
      "data, send CLUSTER REPUBLISH to the server with the newest",
      stored.version, own.version));
}

// A long command may hold any one stripe.
void lock_any_stripe(KeyAccess& keys) {
  uint32_t stripe = 0;
  while (!keys.lock(Key{.name = {}, .stripe = stripe}, LockMode::kExclusive))
    stripe = (stripe + 1) % Keyspace::kStripeCount;
}

}  // namespace

Member::Member(replication::Replication& own_replication) : replication(own_replication) {
  routes.are_enforced = node.settings.is_in_cluster();
  node.keyspace.slots().on_change = [this](const Ledger& ledger) {
    const std::scoped_lock lock(mutex_);
    view_.ledger = ledger;
    publish();
  };
}

void Member::read_saved_map() {
  const std::string text = node.storage.read_note(kSlotMapName);
  if (text.empty()) return;
  try {
    auto map = std::make_shared<const SlotMap>(SlotMap::decode(text));
    const std::scoped_lock lock(mutex_);
    const bool may_have_frozen = map->move && map->move->from == view_.ledger.shard &&
                                 node.settings.durability == Durability::kNone;
    if (may_have_frozen) view_.doubted_move = map->move->id;
    view_.map = std::move(map);
    publish();
  } catch (const std::runtime_error& error) {
    throw StorageError(fmt::format("{}: {}", node.storage.path_of(kSlotMapName), error.what()));
  }
}

Member::View Member::view() const {
  const std::scoped_lock lock(mutex_);
  return view_;
}

void Member::inspect(const std::function<void(const View&)>& look) const {
  const std::scoped_lock lock(mutex_);
  look(view_);
}

void Member::publish() {
  auto& [map, ledger, paused_at, doubted_move, is_disowned] = view_;
  const Shard* own = view_.own();
  const replication::Role role = node.role();
  is_disowned = own != nullptr && role.is_primary() && own->primary != address &&
                own->term >= role.roster.term;
  const SlotSet served = own != nullptr && !is_disowned ? own->slots & ledger.held : SlotSet();
  SlotSet frozen = ledger.phase == Phase::kFrozen ? ledger.moving : SlotSet();
  if (map->has_move(doubted_move)) frozen |= map->move->slots;
  for (Slot slot = 0; slot < kSlotCount; ++slot) {
    Access access = held_writes_[slot] ? Access::kReadOnly : Access::kOpen;
    if (frozen[slot]) access = Access::kFrozen;
    if (!served[slot]) access = Access::kAway;
    if (routes.access[slot] != access) routes.access[slot] = access;
  }
  // Or a shard that is started by itself would say that the other shards' keys are absent.
  routes.are_enforced = node.settings.is_in_cluster() ||
                        (ledger.is_of_shard() && (!ledger.held.all() || frozen.any()));
  note_pause(((frozen | held_writes_) & served).any() || ledger.phase == Phase::kImported);
}

void Member::note_pause(bool is_paused) {
  if (std::exchange(is_paused_, is_paused) == is_paused) return;
  const int64_t now = steady_nanos();
  if (is_paused) view_.paused_at = now;
  figures.longest_pause_nanos = std::max(figures.longest_pause_nanos.load(), now - view_.paused_at);
}

void Member::review_routes() {
  const std::scoped_lock lock(mutex_);
  publish();
}

void Member::hold_writes(const SlotSet& slots) {
  const std::scoped_lock lock(mutex_);
  held_writes_ = slots;
  publish();
}

bool Member::adopt(SlotMap map) {
  {
    const std::scoped_lock lock(mutex_);
    const SlotMap& own = *view_.map;
    // A server that is no shard's has nothing to lose by another cluster's map.
    if (map.cluster != own.cluster ? view_.own() != nullptr : map.version < own.version)
      return false;
    if (map.cluster == own.cluster && map.version == own.version) return map == own;
    view_.map = std::make_shared<const SlotMap>(std::move(map));
    publish();
    changed_.notify_all();
  }
  wake_waiters();
  settle();
  return true;
}

void Member::refresh() {
  const auto before = view().map;
  const SlotMap stored = map_in(store->read(stop.get_token()));
  if (!adopt(stored) && is_lost(stored, *before)) throw lost_map(stored, *before);
}

void Member::change_map(const std::function<void(SlotMap&)>& change, bool overrules_store) {
  while (true) {
    const auto own = view().map;
    const MapStore::Stored stored = store->read(stop.get_token());
    const SlotMap before = map_in(stored, overrules_store);
    SlotMap next = before;
    if (!adopt(before) && is_lost(before, *own)) {
      if (!overrules_store || (before.version != 0 && before.cluster != own->cluster))
        throw lost_map(before, *own);
      next = *own;
    }
    change(next);
    if (next == before) return;
    ++next.version;
    const std::string text = next.encode();
    if (!store->replace(stored.revision, text, stop.get_token())) continue;
    adopt(SlotMap::decode(text));
    return;
  }
}

void Member::save_map() {
  const std::scoped_lock lock(file_mutex_);
  const auto map = view().map;
  if (map->version == 0 || (map->version == saved_version_ && map->cluster == saved_cluster_))
    return;
  node.storage.write_note(kSlotMapName, map->encode());
  saved_version_ = map->version;
  saved_cluster_ = map->cluster;
}

void Member::change_ledger(const std::function<void(Ledger&)>& change) {
  const std::scoped_lock lock(ledger_mutex_);
  const Ledger before = node.keyspace.slots().ledger();
  Ledger next = before;
  change(next);
  if (next == before) return;
  KeyAccess keys(node.keyspace, kBeforeAllDeadlines, Patience::kGivesUp);
  lock_any_stripe(keys);
  if (node.keyspace.journal().is_mirroring() || node.keyspace.slots().ledger() != before)
    throw std::runtime_error("the role has changed");
  Log* log = node.storage.log();
  if (log != nullptr) log->insist_on_syncs(true);
  keys.set_ledger(next);
  keys.unlock();
  if (log == nullptr) return;
  node.await_log();
  log->insist_on_syncs(false);
  if (log->health() == Log::Health::kStuck) throw StorageError(log->complaint());
}

void Member::settle() {
  if (!leads()) return;
  change_ledger([&](Ledger& ledger) {
    const auto map = view().map;
    const Shard* own = map->find(ledger.shard);
    const bool awaits_verdict = ledger.phase == Phase::kFrozen || ledger.phase == Phase::kImported;
    if (own == nullptr || !awaits_verdict || !map->has_ended(ledger.move)) return;
    ledger.held = (ledger.held & ~ledger.moving) | (ledger.moving & own->slots);
    ledger.end_move();
  });
}

void Member::rest(Millis time, uint64_t seen_version) {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, stop.get_token(), time,
                    [&] { return view_.map->version != seen_version; });
}

}  // namespace winnow::cluster
