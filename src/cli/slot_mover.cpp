#include "cli/slot_mover.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

#include "base/text.h"
#include "cli/output.h"
#include "cli/progress.h"

namespace winnow::cli {
namespace {

using cluster::Move;
using cluster::Shard;
using cluster::SlotMap;
using Clock = std::chrono::steady_clock;

// Each move looks at all of its source's keys, and loses its work if it fails.
constexpr size_t kMaxSlotsPerMove = 512;
constexpr Clock::duration kShortestPoll = std::chrono::milliseconds(20);
constexpr Clock::duration kLongestPoll = std::chrono::milliseconds(500);
constexpr std::chrono::milliseconds kRetryDelay{500};
// Long enough for a restart or a failover.
constexpr std::chrono::seconds kPatience{60};
constexpr int kMaxFailuresInARow = 5;

// A shard's slots less its fair share. Those with the most keep what is left over. While some
// are leaving, only they give.
std::vector<std::pair<int64_t, const Shard*>> surpluses(const SlotMap& map,
                                                        const ShardIds& leaving) {
  std::vector<std::pair<int64_t, const Shard*>> all;
  all.reserve(map.shards.size());
  for (const Shard& shard : map.shards) all.emplace_back(shard.slots.count(), &shard);
  std::ranges::sort(all, std::greater());
  const int64_t staying =
      std::ranges::count_if(map.shards, [&](auto& shard) { return !leaving.contains(shard.id); });
  if (staying == 0) throw std::runtime_error("no shard would be left");
  for (int64_t left_over = kSlotCount % staying; auto& [surplus, shard] : all) {
    if (leaving.contains(shard->id)) continue;
    surplus -= (kSlotCount / staying) + (left_over-- > 0 ? 1 : 0);
    if (!leaving.empty()) surplus = std::min<int64_t>(surplus, 0);
  }
  return all;
}

uint64_t slots_to_move(const SlotMap& map, const ShardIds& leaving) {
  int64_t sum = 0;
  for (const auto& [surplus, shard] : surpluses(map, leaving)) sum += std::max<int64_t>(surplus, 0);
  return static_cast<uint64_t>(sum);
}

// The same two shards are picked until one has its share, so that slots stay in long ranges.
std::optional<Move> next_move(const SlotMap& map, const ShardIds& leaving) {
  auto all = surpluses(map, leaving);
  std::ranges::sort(all, {}, [](const auto& one) { return one.second; });
  const auto giver = std::ranges::find_if(all, [](const auto& one) { return one.first > 0; });
  const auto taker = std::ranges::find_if(all, [](const auto& one) { return one.first < 0; });
  if (giver == all.end()) return std::nullopt;
  Move move{0, giver->second->id, taker->second->id, {}};
  size_t left =
      std::min(static_cast<size_t>(std::min(giver->first, -taker->first)), kMaxSlotsPerMove);
  for (size_t slot = kSlotCount; left != 0;) {
    if (!giver->second->slots[--slot]) continue;
    move.slots.set(slot);
    --left;
  }
  return move;
}

class Mover {
 public:
  Mover(ClusterView& cluster, ShardIds leaving) : cluster_(cluster), leaving_(std::move(leaving)) {}

  void run() {
    total_ = slots_to_move(cluster_.map(), leaving_);
    for (Clock::time_point answered_at = Clock::now();;) {
      try {
        if (!step()) break;
        answered_at = Clock::now();
      } catch (const std::runtime_error& error) {
        note(error.what());
        if (Clock::now() - answered_at > kPatience) give_up();
        std::this_thread::sleep_for(kRetryDelay);
        cluster_.consult_all();
      }
      if (failures_ == kMaxFailuresInARow) give_up();
    }
    progress_.clear();
    if (total_ != 0)
      print(fmt::format("Moved {} slots in {:.1f} s\n", total_, progress_.seconds()));
  }

 private:
  [[noreturn]] static void give_up() {
    throw std::runtime_error("not all slots were moved. Nothing is lost: run this again to go on");
  }

  void note(const std::string& complaint) {
    progress_.clear();
    if (std::exchange(last_complaint_, complaint) != complaint) complain(complaint);
  }

  // False when nothing is left to do.
  bool step() {
    const SlotMap map = cluster_.map();
    const uint64_t left = slots_to_move(map, leaving_);
    total_ = std::max(total_, left);
    progress_.show(total_ - left, total_ - left, total_);
    if (map.move) {
      await(map.find(map.move->from)->primary);
      return true;
    }
    if (std::exchange(has_begun_, false)) {
      if (map.failure == cluster::kAborted) failures_ = kMaxFailuresInARow - 1;
      failures_ = map.failure.empty() ? 0 : failures_ + 1;
      if (failures_ != 0) note("a move was rolled back: " + printable(map.failure));
      std::this_thread::sleep_for(failures_ % kMaxFailuresInARow * kRetryDelay);
      return true;
    }
    const auto move = next_move(map, leaving_);
    if (move) begin(map, *move);
    return move.has_value();
  }

  void await(const std::string& source) {
    std::this_thread::sleep_for(
        std::clamp((Clock::now() - begun_at_) / 10, kShortestPoll, kLongestPoll));
    cluster_.consult(source);
    if (!cluster_.map().move) return;
    if (field_of(cluster_.call(source, {"CLUSTER", "INFO"}), "cluster_etcd_status") != "up")
      throw std::runtime_error(source + " cannot watch the map in etcd");
    if (field_of(cluster_.call(source, {"INFO", "replication"}), "serves_writes") != "1")
      throw std::runtime_error(source + " takes no writes");
  }

  void begin(const SlotMap& map, const Move& move) {
    // It fails while the target is down or still loading.
    cluster_.consult(map.find(move.to)->primary);
    std::vector<std::string> words{"CLUSTER", "MOVE", move.to};
    for (const auto& [first, last] : ranges_of(move.slots))
      words.insert(words.end(), {std::to_string(first), std::to_string(last)});
    const std::string& source = map.find(move.from)->primary;
    cluster_.call(source, std::vector<std::string_view>(words.begin(), words.end()));
    has_begun_ = true;
    begun_at_ = Clock::now();
    cluster_.consult(source);
  }

  ClusterView& cluster_;
  ShardIds leaving_;
  Progress progress_{"slots"};
  uint64_t total_ = 0;
  bool has_begun_ = false;
  Clock::time_point begun_at_ = Clock::now();
  int failures_ = 0;
  std::string last_complaint_;
};

}  // namespace

void spread_slots(ClusterView& cluster, const ShardIds& leaving) { Mover(cluster, leaving).run(); }

}  // namespace winnow::cli
