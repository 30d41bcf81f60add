// The benchmark's rows, by kind.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <iostream>
#include <string>
#include <vector>

#include "bench/report.h"
#include "bench/target.h"
#include "bench/workload.h"

namespace winnow::bench {

struct Plan {
  // The server, and then its peers.
  std::vector<Target> targets;
  // Whether to run the row of this name.
  std::function<bool(const std::string&)> wants;
  uint64_t rounds;
  // Multiplies every count of items and keys, for a quick run.
  double scale;

  uint64_t scaled(uint64_t count) const {
    return count == 0
               ? 0
               : std::max<uint64_t>(1, static_cast<uint64_t>(static_cast<double>(count) * scale));
  }
  // The server, and the peers that have the command.
  std::vector<Target> targets_with(std::string_view command) const {
    std::vector<Target> able{targets.front()};
    std::copy_if(targets.begin() + 1, targets.end(), std::back_inserter(able),
                 [&](const Target& peer) { return peer.has_command(command); });
    return able;
  }
  // Those of them that sync before they reply. None, with a remark, if the server does not.
  std::vector<Target> durable_targets(std::string_view row, std::string_view command) const {
    if (!targets.front().syncs_before_reply()) {
      std::cerr << row << " is left out: the server does not sync before it replies\n";
      return {};
    }
    std::vector<Target> able = targets_with(command);
    std::erase_if(able, [](const Target& target) { return !target.syncs_before_reply(); });
    return able;
  }
  // The same for those that have a replica.
  std::vector<Target> replicated_targets(std::string_view row, std::string_view command) const {
    const auto is_alone = [](const Target& target) {
      return target.info_field("connected_slaves") == 0;
    };
    if (is_alone(targets.front())) {
      std::cerr << row << " is left out: the server has no replica\n";
      return {};
    }
    std::vector<Target> able = targets_with(command);
    std::erase_if(able, is_alone);
    return able;
  }
};

// The tries and versioned maps hold the words, or made-up names if there are none.
std::vector<Workload> standard_workloads(const std::vector<std::string>& words);
// Each round runs on every target in turn. The ratio is the rounds' median, to the fastest peer.
void run_speed_rows(const Plan& plan, const std::vector<Workload>& workloads, Report& report);
// Every command on instances of several sizes, briefly.
void run_sweep_rows(const Plan& plan, Report& report);
// Memory, and the error rate on items that were never added.
void run_accuracy_rows(const Plan& plan, Report& report);
// Every type's error rate and size, in process, at three loads and on three kinds of items.
void run_error_table_rows(const Plan& plan, const std::string& words_file, Report& report);
// Each sketch's answers against exact ones, on uniform and Zipf streams and the words of a text.
void run_sketch_rows(const Plan& plan, const std::string& text_file, Report& report);
// The size of the log, and a snapshot under load.
void run_storage_rows(const Plan& plan, Report& report);
// A rebuild, and a scrape of many filters. The peers have neither.
void run_life_rows(const Plan& plan, const std::string& metrics_address, Report& report);
// The library, and two threads on one filter. They need no server.
void run_in_process_rows(const Plan& plan, Report& report);
void run_sorted_set_rows(const Plan& plan, Report& report);
void run_skip_list_rows(const Plan& plan, Report& report);

}  // namespace winnow::bench
