// Which shard owns each slot, as etcd holds it. proto/cluster.md is the contract.
#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/slots.h"

namespace winnow::cluster {

// Servers are known by their addresses, as HostPort::text() gives them.
struct Shard {
  bool operator==(const Shard&) const = default;
  bool has(const std::string& address) const {
    return primary == address || replicas.contains(address);
  }

  std::string id;
  std::string primary;
  // The primary's, in its group.
  uint64_t term = 0;
  // Those that are in sync.
  std::set<std::string> replicas = {};
  SlotSet slots = {};
};

struct Move {
  bool operator==(const Move&) const = default;

  // The version of the map that began it.
  uint64_t id = 0;
  std::string from;
  std::string to;
  SlotSet slots;
};

// The failure of a move that an operator has rolled back.
inline constexpr const char* kAborted = "it was aborted";

// Each slot has exactly one owner, unless there is no shard at all.
struct SlotMap {
  // Throws std::runtime_error.
  static SlotMap decode(std::string_view text);
  std::string encode() const;
  bool operator==(const SlotMap&) const = default;

  // Each gives null if there is none. The address may also be a shard's id.
  const Shard* find(std::string_view id) const;
  Shard* find(std::string_view id);
  const Shard* shard_at(const std::string& address) const;
  const Shard* owner_of(Slot slot) const;

  bool has_move(uint64_t id) const { return move && move->id == id; }
  bool has_ended(uint64_t move_id) const { return version > move_id && !has_move(move_id); }

  // Random, so that the map of another cluster is never taken for a newer one.
  std::string cluster;
  // 0 before the first.
  uint64_t version = 0;
  std::vector<Shard> shards;
  std::optional<Move> move;
  // Why the last move was rolled back; empty if it was not.
  std::string failure;
};

}  // namespace winnow::cluster
