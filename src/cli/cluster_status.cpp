#include "cli/cluster_status.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <vector>

#include "base/text.h"
#include "cli/output.h"

namespace winnow::cli {
namespace {

using cluster::Shard;
using cluster::SlotMap;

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

}  // namespace

void show_status(ClusterView& cluster) {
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

}  // namespace winnow::cli
