#include "cluster/importer.h"

#include <spdlog/spdlog.h>

#include "persistence/replay.h"

namespace winnow::cluster {
namespace {

using Phase = Ledger::Phase;

constexpr int64_t kMaxSilentNanos = 60'000 * kNanosPerMilli;

}  // namespace

std::shared_ptr<ImportTicket> Importer::begin(uint64_t move_id) {
  member_.refresh();
  const std::scoped_lock lock(mutex_);
  const Member::View view = member_.view();
  if (!view.map->has_move(move_id) || view.map->move->to != view.ledger.shard)
    throw std::runtime_error("the map has no such move to this server's shard");
  const SlotSet& slots = view.map->move->slots;
  give_up();
  member_.settle();
  // The source may yet give the slots away on the strength of what it has delivered.
  member_.change_ledger([&](Ledger& ledger) {
    if (ledger.phase != Phase::kIdle) throw std::runtime_error("the move was delivered before");
    ledger.held &= ~slots;
  });
  erase(slots);
  member_.change_ledger([&](Ledger& ledger) { ledger.enter(Phase::kImporting, move_id, slots); });
  auto ticket = std::make_shared<ImportTicket>(member_.node.gate.reign, steady_nanos());
  ticket_ = ticket;
  return ticket;
}

void Importer::take(const std::shared_ptr<ImportTicket>& ticket, std::string_view records,
                    bool are_last) {
  const std::scoped_lock lock(mutex_);
  replication::Node& node = member_.node;
  if (!ticket || ticket != ticket_.lock() || ticket->reign != node.gate.reign)
    throw std::runtime_error("this link has no import under way");
  // Nothing may follow records that were not all applied.
  ticket_.reset();
  const Status taken =
      Replayer(node.keyspace, node.types).import(records, node.keyspace.slots().ledger().moving);
  if (!taken) throw std::runtime_error(taken.error().message);
  if (are_last) return member_.change_ledger([](Ledger& all) { all.phase = Phase::kImported; });
  ticket->used_at_nanos = steady_nanos();
  ticket_ = ticket;
}

void Importer::tidy() {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock) return;
  const Member::View view = member_.view();
  const auto ticket = ticket_.lock();
  if (!ticket || ticket->reign != member_.node.gate.reign ||
      steady_nanos() - ticket->used_at_nanos > kMaxSilentNanos ||
      view.map->has_ended(view.ledger.move))
    give_up();
  if (view.ledger.is_of_shard()) erase(~(view.ledger.held | view.ledger.moving));
}

void Importer::give_up() {
  ticket_.reset();
  const Ledger ledger = member_.view().ledger;
  if (ledger.phase != Phase::kImporting) return;
  erase(ledger.moving);
  member_.change_ledger([](Ledger& next) { next.end_move(); });
  spdlog::warn("Move {}: dropped what had come", ledger.move);
}

void Importer::erase(const SlotSet& slots) {
  if (!member_.node.keyspace.erase_slots(slots)) throw std::runtime_error("the role has changed");
}

}  // namespace winnow::cluster
