// The subcommands. Each throws std::runtime_error if it fails.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "cli/item_reader.h"
#include "link/address.h"

namespace winnow::cli {

// What follows a subcommand's name. Each reads its own.
struct Task {
  Address server;
  std::string key;
  // Above 1, the filter is spread over so many keys.
  size_t parts = 1;
  // "-" is standard input.
  std::string file;
  // In its place.
  std::string export_command;
  ItemFormat format;

  // Of a new filter or version. Empty, or 0, if it is not given.
  std::string type;
  uint64_t capacity = 0;
  std::string error;
  std::string seed;
  std::string prefix_length;

  bool completes = false;
  bool wants_absent = false;

  double settle_seconds = 5;
  bool is_source_unchanged = false;
  bool is_input_whole = false;
  bool aborts = false;

  bool replaces = false;
  // A larger filter moves in chunks.
  uint64_t max_dump_bytes = uint64_t{256} << 20U;
  Address source;
  std::string pattern = "*";

  // Each is HOST:PORT of a shard's primary.
  std::vector<std::string> shards;

  double interval_seconds = 1;
  // 0 is for ever on a terminal, and once elsewhere.
  uint64_t rounds = 0;
};

// item_tasks.cpp
void load(const Task& task);
void check(const Task& task);
// rebuild_task.cpp
void rebuild(const Task& task);
// transfer_tasks.cpp
void export_value(const Task& task);
void import_value(const Task& task);
// migrate_task.cpp
void migrate(const Task& task);
// cluster_tasks.cpp
void create_cluster(const Task& task);
void show_cluster(const Task& task);
void add_shard(const Task& task);
void remove_shard(const Task& task);
void rebalance(const Task& task);
// top_task.cpp
void top(const Task& task);

}  // namespace winnow::cli
