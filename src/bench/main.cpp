#include <CLI/CLI.hpp>
#include <cstdio>
#include <exception>
#include <iostream>
#include <map>
#include <stdexcept>

#include "base/command_line.h"
#include "base/text.h"
#include "bench/rows.h"

namespace winnow::bench {
namespace {

struct Options {
  std::string server = "127.0.0.1:6379";
  std::vector<std::string> peers;
  std::string password;
  std::vector<std::string> rows{"*"};
  uint64_t rounds = 7;
  double scale = 1;
  std::string metrics;
  std::string words_file;
  std::string text_file;
  bool as_json = false;
  bool lists = false;
  bool sweeps = false;
  Workload custom{.name = "custom", .command = {}, .dataset = {}, .items_per_round = 2'000'000};
};

void add_custom_options(CLI::App& app, Workload& custom) {
  const CLI::Range positive(uint64_t{1}, uint64_t{1} << 40U, "");
  auto& group = *app.add_option_group("A load of your own, in place of the rows");
  std::vector<std::string> commands;
  for (const Operation& operation : operations()) commands.emplace_back(operation.command);
  CLI::Option* command = group.add_option("--command", custom.command)
                             ->transform(CLI::IsMember(commands, CLI::ignore_case));
  const auto add = [&](const char* name, auto& value, const char* help) {
    return group.add_option(name, value, help)->needs(command)->capture_default_str();
  };
  add("--batch", custom.batch, "Items a command")->check(positive);
  add("--connections", custom.traffic.connections, "Connections")->check(positive);
  add("--pipeline", custom.traffic.pipeline, "Commands that a connection sends at once")
      ->check(positive);
  add("--items", custom.items_per_round, "Items a round")->check(positive);
  add("--item-bytes", custom.dataset.item_bytes, "Size of an item or value")
      ->check(CLI::Range(8, 1 << 24));
  add("--keys", custom.dataset.keys, "Keys of the command's type")->check(positive);
  add("--capacity", custom.dataset.capacity,
      "Of each filter; 0 leaves it to the first add. A sketch's width or compression");
  add("--error", custom.dataset.error, "Of each filter, with --capacity");
  add("--universe", custom.dataset.universe,
      "Draw from so many items, where adds would bring new ones");
  add("--preload", custom.dataset.preloaded, "Items in all keys before the clock starts");
  group
      .add_flag_callback(
          "--window", [&] { custom.dataset.kind = Kind::kWindow; },
          "Give the Bloom filters a WINDOW; needs --capacity")
      ->needs(command);
  group
      .add_flag_callback(
          "--consecutive", [&] { custom.dataset.form = ItemForm::kConsecutiveIntegers; },
          "Use consecutive integers as items")
      ->needs(command);
  add("--shards", custom.dataset.shards, "Of each sorted set; 0 is a plain one");
  const std::map<std::string, ScoreForm> scores{{"integers", ScoreForm::kIntegers},
                                                {"fractions", ScoreForm::kFractions},
                                                {"timestamps", ScoreForm::kTimestamps},
                                                {"ties", ScoreForm::kTies},
                                                {"equal", ScoreForm::kEqual}};
  add("--scores", custom.dataset.scores,
      "Of sorted sets: integers, fractions, timestamps, ties or equal")
      ->transform(CLI::CheckedTransformer(scores, CLI::ignore_case).description(""))
      ->type_name("NAME")
      ->default_str("integers");
  const std::map<std::string, Distribution> distributions{{"uniform", Distribution::kUniform},
                                                          {"skewed", Distribution::kSkewed},
                                                          {"hot", Distribution::kHot}};
  add("--distribution", custom.distribution, "Of keys and queried items: uniform, skewed or hot")
      ->transform(CLI::CheckedTransformer(distributions, CLI::ignore_case).description(""))
      ->type_name("NAME")
      ->default_str("uniform");
}

void complete(Workload& custom) {
  const Operation& operation = operation_named(custom.command);
  Dataset& dataset = custom.dataset;
  if (custom.batch > 1 && !operation.takes_batch)
    throw std::runtime_error("--batch needs a command that takes several items");
  if (dataset.kind != Kind::kWindow) {
    dataset.kind = operation.kind;
  } else if (operation.kind != Kind::kBloom || dataset.capacity == 0) {
    throw std::runtime_error("--window needs a BF command and --capacity");
  }
  if (dataset.kind == Kind::kRange && dataset.form == ItemForm::kNames)
    dataset.form = ItemForm::kScatteredIntegers;
  if (dataset.kind == Kind::kTDigest && dataset.form == ItemForm::kNames)
    dataset.form = ItemForm::kLatencies;
  const bool needs_size = dataset.kind == Kind::kCountMin || dataset.kind == Kind::kTopK ||
                          dataset.kind == Kind::kTDigest;
  if (needs_size && dataset.capacity == 0) throw std::runtime_error("this sketch needs --capacity");
}

void run_rows(Options options) {
  Plan plan{.targets = {{options.server, options.password}},
            .wants =
                [&](const std::string& name) {
                  const bool matches = std::ranges::any_of(
                      options.rows,
                      [&](const std::string& pattern) { return glob_match(pattern, name); });
                  if (matches && options.lists) std::cout << name << '\n';
                  return matches && !options.lists;
                },
            .rounds = options.rounds,
            .scale = options.scale};
  for (const std::string& peer : options.peers) plan.targets.emplace_back(peer, options.password);
  Report report(options.as_json);
  std::vector<std::string> words;
  if (!options.words_file.empty()) words = read_words(options.words_file);
  if (options.sweeps) {
    run_sweep_rows(plan, report);
  } else if (Workload& custom = options.custom; custom.command.empty()) {
    run_speed_rows(plan, standard_workloads(words), report);
    run_sorted_set_rows(plan, report);
    run_accuracy_rows(plan, report);
    run_error_table_rows(plan, options.words_file, report);
    run_sketch_rows(plan, options.text_file, report);
    run_storage_rows(plan, report);
    run_life_rows(plan, options.metrics, report);
    run_in_process_rows(plan, report);
    run_skip_list_rows(plan, report);
  } else {
    complete(custom);
    if (!words.empty()) custom.dataset.words = &words;
    run_speed_rows(plan, {custom}, report);
  }
  if (options.lists) return;
  if (report.empty()) throw std::runtime_error("no row ran; --list names them");
  report.finish();
}

int run(int argc, const char* const* argv) {
  CLI::App app(
      fmt::format("Measures a RESP server, and its peers in turn. It overwrites and removes "
                  "keys that start with \"{}\", and no others.",
                  kKeyPrefix),
      "winnow-bench");
  Options options;
  app.add_option("--server", options.server, "HOST:PORT, or a Unix socket's path")
      ->capture_default_str();
  app.add_option("--peer", options.peers,
                 "A server to compare with. Of several, the fastest counts");
  app.add_option("--metrics", options.metrics,
                 "The server's metrics port, as HOST:PORT, for the scrape row");
  app.add_option("--password", options.password, "For all of the servers")
      ->envname("WINNOW_BENCH_PASSWORD");
  app.add_option("--rows", options.rows, "Patterns of the rows to run")->capture_default_str();
  app.add_flag("--list", options.lists, "Name the rows and run none");
  app.add_option("--rounds", options.rounds, "Rounds a row")
      ->check(CLI::Range(1, 1000))
      ->capture_default_str();
  app.add_option("--scale", options.scale, "Multiplies every count of items and keys")
      ->check(CLI::Range(1e-6, 10.0))
      ->capture_default_str();
  app.add_option("--words", options.words_file,
                 "A word list, one a line, for the errors-*-words, trie-* and vmap-* rows")
      ->check(CLI::ExistingFile);
  app.add_option("--text", options.text_file, "A text, for the sketch-*-words rows")
      ->check(CLI::ExistingFile);
  app.add_flag("--json", options.as_json, "Print JSON");
  add_custom_options(app, options.custom);
  app.add_flag("--sweep", options.sweeps, "In place of those rows, every command in several shapes")
      ->excludes("--command");
  if (const auto status = parse_command_line(app, argc, argv)) return *status;
  run_rows(std::move(options));
  return 0;
}

}  // namespace
}  // namespace winnow::bench

int main(int argc, char** argv) {
  try {
    return winnow::bench::run(argc, argv);
  } catch (const std::exception& error) {
    std::ignore = std::fprintf(stderr, "winnow-bench: %s\n", error.what());
    return 1;
  }
}
