#include "cluster/slot_map.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <stdexcept>
#include <utility>

#include "base/host_port.h"
#include "base/text.h"

namespace winnow::cluster {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kFormat = 1;

void require(bool is_sound, std::string_view complaint) {
  if (!is_sound) throw std::runtime_error(fmt::format("the slot map is unusable: {}", complaint));
}

uint64_t read_number(const Json& json) {
  require(json.is_number_unsigned() && json.get<uint64_t>() <= INT64_MAX,
          "a number is negative, too large or not whole");
  return json;
}

std::string read_id(const Json& json) {
  constexpr size_t kMaxIdBytes = 40;
  auto id = json.get<std::string>();
  require(!id.empty() && id.size() <= kMaxIdBytes &&
              id.find_first_not_of("0123456789abcdef") == std::string::npos,
          "an id is not hexadecimal");
  return id;
}

std::string read_address(const Json& json) {
  const auto address = HostPort::parse(json.get<std::string>());
  require(address.has_value(), "an address is not HOST:PORT");
  return address->text();
}

SlotSet read_slots(const Json& json) {
  SlotSet slots;
  for (const Json& range : json) {
    require(add_range(slots, read_number(range.at(0)), read_number(range.at(1))),
            "a range of slots is out of bounds");
  }
  return slots;
}

Shard read_shard(const Json& json) {
  Shard shard{.id = read_id(json.at("id")),
              .primary = read_address(json.at("primary")),
              .term = read_number(json.at("term")),
              .slots = read_slots(json.at("slots"))};
  for (const Json& replica : json.at("replicas")) shard.replicas.insert(read_address(replica));
  return shard;
}

void check(const SlotMap& map) {
  SlotSet owned;
  for (const Shard& shard : map.shards) {
    require(map.find(shard.id) == &shard, "a shard is listed twice");
    require((owned & shard.slots).none(), "a slot has two owners");
    owned |= shard.slots;
  }
  require(owned.all(), "a slot has no owner");
  if (!map.move) return;
  const Shard* from = map.find(map.move->from);
  const Shard* to = map.find(map.move->to);
  require(from != nullptr && to != nullptr && from != to && map.move->id <= map.version &&
              (map.move->slots & ~from->slots).none(),
          "its move does not fit its shards");
}

}  // namespace

SlotMap SlotMap::decode(std::string_view text) try {
  const Json json = Json::parse(text);
  const uint64_t format = read_number(json.at("format"));
  require(format == kFormat, fmt::format("it has format {}, and not {}", format, kFormat));
  SlotMap map;
  map.cluster = read_id(json.at("cluster"));
  map.version = read_number(json.at("version"));
  for (const Json& shard : json.at("shards")) map.shards.push_back(read_shard(shard));
  if (const Json& move = json.at("move"); !move.is_null()) {
    map.move = {read_number(move.at("id")), read_id(move.at("from")), read_id(move.at("to")),
                read_slots(move.at("slots"))};
  }
  map.failure = json.at("failure");
  check(map);
  return map;
} catch (const Json::exception& error) {
  throw std::runtime_error("the slot map is unusable: " + printable(error.what()));
}

std::string SlotMap::encode() const {
  Json json{{"format", kFormat},       {"cluster", cluster}, {"version", version},
            {"shards", Json::array()}, {"move", nullptr},    {"failure", failure}};
  for (const Shard& shard : shards) {
    json["shards"].push_back({{"id", shard.id},
                              {"primary", shard.primary},
                              {"term", shard.term},
                              {"replicas", shard.replicas},
                              {"slots", ranges_of(shard.slots)}});
  }
  if (move) {
    json["move"] = {{"id", move->id},
                    {"from", move->from},
                    {"to", move->to},
                    {"slots", ranges_of(move->slots)}};
  }
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

Shard* SlotMap::find(std::string_view id) {
  const auto found = std::ranges::find(shards, id, &Shard::id);
  return found == shards.end() ? nullptr : &*found;
}

const Shard* SlotMap::find(std::string_view id) const {
  return const_cast<SlotMap&>(*this).find(id);  // NOLINT(cppcoreguidelines-pro-type-const-cast)
}

const Shard* SlotMap::shard_at(const std::string& address) const {
  const auto found = std::ranges::find_if(shards, [&](auto& shard) { return shard.has(address); });
  return found == shards.end() ? find(address) : &*found;
}

const Shard* SlotMap::owner_of(Slot slot) const {
  const auto found = std::ranges::find_if(shards, [&](auto& shard) { return shard.slots[slot]; });
  return found == shards.end() ? nullptr : &*found;
}

}  // namespace winnow::cluster
