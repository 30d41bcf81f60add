// A table of the busiest instances, from their STATS.
#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <thread>
#include <tuple>
#include <unordered_map>

#include "base/text.h"
#include "cli/output.h"
#include "cli/progress.h"
#include "cli/router.h"
#include "cli/tasks.h"

namespace winnow::cli {
namespace {

struct Sample {
  std::string type;
  // With the rebuild's progress, during one.
  std::string state;
  double items;
  double queries;
  double filtered;
  double fill;
  double error;
  double memory_bytes;
};
using Samples = std::unordered_map<std::string, Sample>;

Sample sample_of(const Reply& stats) {
  const double measured = stats["measured_error"].real();
  Sample sample{printable(stats["type"].text),
                printable(stats["state"].text),
                stats["items"].real(),
                stats["queries"].real(),
                stats["filtered"].real(),
                stats["reserved_fill_ratio"].real(),
                measured != 0 ? measured : stats["estimated_error"].real(),
                stats["memory_bytes"].real()};
  if (!stats["rebuild_state"].is_null())
    sample.state = fmt::format("new {:.0f}%", std::floor(100 * stats["rebuild_progress"].real()));
  return sample;
}

void add_samples(Link& link, const std::string& pattern, Samples& samples) {
  std::string cursor = "0";
  do {
    const Reply page = link.call({"SCAN", cursor, "MATCH", pattern, "COUNT", "1000"});
    cursor = page.elements.at(0).text;
    for (const Reply& key : page.elements.at(1).elements) link.send({"STATS", key.text});
    for (const Reply& key : page.elements.at(1).elements) {
      // An error is of a key that was removed since.
      const Reply stats = link.read();
      if (!stats.is_error() && stats["type"].text != "string")
        samples.emplace(key.text, sample_of(stats));
    }
  } while (cursor != "0");
}

Samples take_samples(Router& router, const std::string& pattern) {
  Samples samples;
  for (Link* link : router.links()) add_samples(*link, pattern, samples);
  return samples;
}

struct Row {
  const std::string* key;
  const Sample* now;
  // Since the last sample.
  double items;
  double queries;
  double filtered;
};

std::vector<Row> busiest_first(const Samples& before, const Samples& after) {
  std::vector<Row> rows;
  for (const auto& [key, now] : after) {
    const auto found = before.find(key);
    const Sample& then =
        found != before.end() && found->second.queries <= now.queries ? found->second : now;
    rows.push_back({&key, &now, now.items - then.items, now.queries - then.queries,
                    now.filtered - then.filtered});
  }
  std::ranges::sort(rows, {}, [](const Row& row) {
    return std::tuple(row.now->state != "degraded", -row.queries - std::abs(row.items),
                      -row.now->memory_bytes, std::string_view(*row.key));
  });
  return rows;
}

std::string percent(double share) {
  return share >= 0.1 ? fmt::format("{:.0f}%", 100 * share) : fmt::format("{:.1g}%", 100 * share);
}

// No letter is wider than its bytes.
std::string_view cut(std::string_view text, size_t bytes) {
  while (bytes < text.size() && (static_cast<uint8_t>(text[bytes]) & 0xc0U) == 0x80) --bytes;
  return text.substr(0, bytes);
}

std::string table(const std::vector<Row>& rows, double seconds, winsize window) {
  constexpr size_t kFigureColumns = 66;
  size_t key_width = 3;
  for (const Row& row : rows) key_width = std::max(key_width, printable(*row.key).size());
  if (window.ws_col != 0)
    key_width =
        std::min(key_width, std::max<size_t>(window.ws_col, kFigureColumns + 8) - kFigureColumns);
  const auto line = [&](std::string_view key, const auto&... cells) {
    return fmt::format("{:{}} ", cut(key, key_width), key_width) +
           fmt::format("{:8} {:8} {:>5} {:>5} {:>6} {:>7} {:>6} {:>5} {:>7}\n", cells...);
  };
  std::string text = line("KEY", "TYPE", "STATE", "ITEMS", "FILL", "ADDS/s", "ASKED/s", "ABSENT",
                          "ERROR", "MEMORY");
  for (const Row& row : rows) {
    const Sample& now = *row.now;
    const auto if_filter = [&](const std::string& cell) { return now.state.empty() ? "-" : cell; };
    text += line(
        printable(*row.key), now.type, if_filter(now.state), short_count(now.items),
        if_filter(percent(now.fill)),
        fmt::format("{}{}", row.items < 0 ? "-" : "", short_count(std::abs(row.items) / seconds)),
        if_filter(short_count(row.queries / seconds)),
        row.queries != 0 ? percent(row.filtered / row.queries) : "-",
        if_filter(percent(now.error < 1e-6 ? 0 : now.error)), short_count(now.memory_bytes) + 'B');
  }
  return text;
}

}  // namespace

void top(const Task& task) {
  const bool is_terminal = isatty(STDOUT_FILENO) != 0;
  const uint64_t rounds = task.rounds != 0 || is_terminal ? task.rounds : 1;
  Router router(task.server);
  int64_t last_nanos = steady_nanos();
  Samples before = take_samples(router, task.pattern);
  for (uint64_t round = 0; rounds == 0 || round < rounds; ++round) {
    std::this_thread::sleep_for(std::chrono::duration<double>(task.interval_seconds));
    const int64_t nanos = steady_nanos();
    Samples after = take_samples(router, task.pattern);
    std::vector<Row> rows = busiest_first(before, after);
    winsize window{};
    if (is_terminal) {
      ioctl(STDOUT_FILENO, TIOCGWINSZ, &window);
      print(fmt::format("\x1b[H\x1b[J{}: {} instances. Ctrl-C ends.\n", task.server.name(),
                        rows.size()));
    }
    if (window.ws_row > 3) rows.resize(std::min<size_t>(rows.size(), window.ws_row - 3U));
    print(table(rows, static_cast<double>(nanos - std::exchange(last_nanos, nanos)) / 1e9, window));
    finish_printing();
    before = std::move(after);
  }
}

}  // namespace winnow::cli
