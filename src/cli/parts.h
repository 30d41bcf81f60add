// One logical filter as several keys, by the rule in proto/cluster.md.
#pragma once

#include <fmt/format.h>

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "base/slots.h"
#include "base/xxh3.h"
#include "cli/tasks.h"

namespace winnow::cli {

// Its seed keeps it apart from the hash within a filter.
inline size_t part_of(std::string_view item, size_t parts) {
  constexpr uint64_t kSeed = 0x7061727473;
  return xxh3_64(item, kSeed) % parts;
}

// The task's key alone, unless it has parts.
inline std::vector<std::string> keys_of(const Task& task) {
  if (task.parts == 1) return {task.key};
  if (hashed_part(task.key) != task.key)
    throw std::runtime_error("a {tag} in the key would keep all of its parts on one shard");
  if (task.type == "range" || !task.prefix_length.empty())
    throw std::runtime_error("a range filter cannot have parts: a range would span them all");
  std::vector<std::string> keys;
  keys.reserve(task.parts);
  for (size_t i = 0; i < task.parts; ++i)
    keys.push_back(fmt::format("{}:{}/{}", task.key, i, task.parts));
  return keys;
}

// A part's share of a capacity, with room for five times the usual luck.
inline uint64_t part_capacity(uint64_t capacity, size_t parts) {
  if (parts == 1 || capacity == 0) return capacity;
  const uint64_t share = capacity / parts;
  return share + 5 + static_cast<uint64_t>(5 * std::sqrt(static_cast<double>(share)));
}

}  // namespace winnow::cli
