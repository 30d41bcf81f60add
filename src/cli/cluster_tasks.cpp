// These only plan. The servers carry out each move, so a task that is interrupted leaves nothing
// half done, and goes on when it is run again.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <chrono>
#include <optional>
#include <set>
#include <thread>

#include "base/host_port.h"
#include "base/text.h"
#include "cli/cluster_view.h"
#include "cli/output.h"
#include "cli/progress.h"
#include "cli/router.h"
#include "cli/tasks.h"

namespace winnow::cli {
namespace {

using cluster::Move;
using cluster::Shard;
using cluster::SlotMap;
using Clock = std::chrono::steady_clock;
using ShardIds = std::set<std::string>;

// Each move looks at all of its source's keys, and loses its work if it fails.
constexpr size_t kMaxSlotsPerMove = 512;
constexpr std::chrono::milliseconds kPollInterval{20};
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
    std::this_thread::sleep_for(kPollInterval);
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
    cluster_.consult(source);
  }

  ClusterView& cluster_;
  ShardIds leaving_;
  Progress progress_{"slots"};
  uint64_t total_ = 0;
  bool has_begun_ = false;
  int failures_ = 0;
  std::string last_complaint_;
};

// So that whatever runs next finds the servers in agreement.
void await_agreement(ClusterView& cluster) {
  const Clock::time_point deadline = Clock::now() + std::chrono::seconds(5);
  while (!cluster.consult_all() && Clock::now() < deadline)
    std::this_thread::sleep_for(kPollInterval);
}

// Its address in the map, which may differ from the one that reaches it.
std::string own_address(const Reply& nodes) {
  const size_t flags = nodes.text.find(" myself,");
  const size_t start = nodes.text.rfind(' ', flags - 1) + 1;
  const Address address =
      with_endpoint({}, nodes.text.substr(start, nodes.text.find('@', start) - start));
  return HostPort{address.host, address.port}.text();
}

void join_all(ClusterView& cluster, std::span<const std::string> servers) {
  for (const std::string& server : servers) {
    // It would found a cluster of its own, or write on a map that etcd has got from a backup.
    const Clock::time_point deadline = Clock::now() + std::chrono::seconds(5);
    while (cluster.consult(server) < cluster.map().version) {
      if (Clock::now() > deadline)
        throw std::runtime_error(server +
                                 " lacks the cluster's map: check its cluster-etcd and "
                                 "cluster-name, and \"cluster status\"");
      std::this_thread::sleep_for(kPollInterval);
    }
    cluster.call(server, {"CLUSTER", "JOIN"});
    cluster.consult(server);
  }
}

struct Survey {
  std::string table;
  std::vector<std::string> concerns;
};

void survey_shard(ClusterView& cluster, const Shard& shard, Survey& survey) {
  const auto note = [&](std::string_view concern) {
    survey.concerns.push_back(fmt::format("{} {}", shard.primary, concern));
  };
  std::string keys = "?";
  std::string memory = "?";
  try {
    const Reply state = cluster.call(shard.primary, {"CLUSTER", "INFO"});
    const Reply info = cluster.call(shard.primary, {"INFO"});
    memory = printable(field_of(info, "used_memory_human"));
    if (field_of(state, "cluster_state") != "ok") note("lacks the keys of some of its slots");
    if (field_of(state, "cluster_etcd_status") != "up") note("cannot watch the map in etcd");
    if (field_of(info, "serves_writes") != "1") note("takes no writes");
    if (cluster.map().move && cluster.map().move->from == shard.id) {
      const auto bytes = parse_integer<uint64_t>(field_of(state, "cluster_move_sent_bytes"));
      survey.table.insert(
          0,
          fmt::format(
              "{} of the move are sent{}\n", format_byte_size(bytes.value_or(0)),
              field_of(state, "cluster_slots_frozen") != "0" ? ", and its slots are frozen" : ""));
    }
    keys = printable(cluster.call(shard.primary, {"DBSIZE"}).text);
  } catch (const std::runtime_error& error) {
    survey.concerns.emplace_back(error.what());
  }
  survey.table += fmt::format(
      "{:16}  {:21} {:>5} {:>10} {:>9}  {}\n", shard.id, shard.primary, shard.slots.count(), keys,
      memory, shard.replicas.empty() ? "-" : fmt::to_string(fmt::join(shard.replicas, " ")));
}

void show(ClusterView& cluster) {
  const SlotMap& map = cluster.map();
  Survey survey{fmt::format("{:16}  {:21} {:>5} {:>10} {:>9}  {}\n", "SHARD", "PRIMARY", "SLOTS",
                            "KEYS", "MEMORY", "REPLICAS"),
                {}};
  for (const Shard& shard : map.shards) survey_shard(cluster, shard, survey);
  print(fmt::format("Map version {}\n", map.version));
  if (map.move) {
    print(fmt::format("Slots {} are moving from {} to {}\n", ranges_text(map.move->slots),
                      map.find(map.move->from)->primary, map.find(map.move->to)->primary));
  }
  if (!map.failure.empty())
    print("The last move was rolled back: " + printable(map.failure) + '\n');
  print(survey.table);
  finish_printing();
  if (!survey.concerns.empty())
    throw std::runtime_error(fmt::to_string(fmt::join(survey.concerns, "\n")));
}

}  // namespace

void create_cluster(const Task& task) {
  const Address first = with_endpoint(task.server, task.shards.front());
  std::set<std::string> named;
  for (const std::string& server : task.shards)
    named.insert(own_address(Link(with_endpoint(task.server, server)).call({"CLUSTER", "NODES"})));
  const auto refuse_strangers = [&](const SlotMap& map) {
    for (const Shard& shard : map.shards) {
      if (!named.contains(shard.primary))
        throw std::runtime_error(
            fmt::format("etcd has a cluster already, with a shard at {}: use add-shard, or give "
                        "the servers another cluster-name",
                        shard.primary));
    }
  };
  if (const Reply known = Link(first).call({"CLUSTER", "MAP"}); !known.is_null())
    refuse_strangers(SlotMap::decode(known.text));
  Link(first).call({"CLUSTER", "JOIN"});
  ClusterView cluster(first);
  refuse_strangers(cluster.map());
  join_all(cluster, std::span(task.shards).subspan(1));
  Mover(cluster, {}).run();
  await_agreement(cluster);
  show(cluster);
}

void show_cluster(const Task& task) {
  ClusterView cluster(task.server);
  show(cluster);
}

void add_shard(const Task& task) {
  ClusterView cluster(task.server);
  join_all(cluster, task.shards);
  await_agreement(cluster);
  print(
      fmt::format("The cluster has {} shards. \"cluster rebalance\" gives slots to the new ones\n",
                  cluster.map().shards.size()));
}

void remove_shard(const Task& task) {
  ClusterView cluster(task.server);
  ShardIds leaving;
  for (const std::string& name : task.shards) {
    const Shard* shard = cluster.map().shard_at(name);
    if (shard == nullptr && name.contains(':'))
      shard = cluster.map().shard_at(own_address(cluster.call(name, {"CLUSTER", "NODES"})));
    if (shard == nullptr)
      throw std::runtime_error(printable(name) + " is no shard of this cluster");
    leaving.insert(shard->id);
  }
  Mover(cluster, leaving).run();
  const std::string staying = std::ranges::find_if(cluster.map().shards, [&](auto& one) {
                                return !leaving.contains(one.id);
                              })->primary;
  for (const std::string& id : leaving) cluster.call(staying, {"CLUSTER", "FORGET", id});
  cluster.consult(staying);
  await_agreement(cluster);
  print(fmt::format("The cluster has {} shards\n", cluster.map().shards.size()));
}

void rebalance(const Task& task) {
  ClusterView cluster(task.server);
  Mover(cluster, {}).run();
  await_agreement(cluster);
  show(cluster);
}

}  // namespace winnow::cli
