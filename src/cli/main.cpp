#include <fmt/format.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <array>
#include <chrono>
#include <exception>
#include <iostream>
#include <iterator>
#include <span>
#include <thread>

#include "base/command_line.h"
#include "base/text.h"
#include "cli/shell.h"
#include "cli/tasks.h"

namespace winnow::cli {
namespace {

struct Options {
  Task task;
  std::string url;
  std::string source_url;
  std::string delimiter;
  Format format = isatty(STDOUT_FILENO) != 0 ? Format::kReadable : Format::kRaw;
  bool wants_resp2 = false;
  bool wants_resp3 = false;
  bool reads_last_argument = false;
  int64_t repeats = 1;
  double pause_seconds = 0;
  void (*subcommand)(const Task&) = nullptr;
};

void add_connection_options(CLI::App& app, Options& options) {
  Address& server = options.task.server;
  auto& group = *app.add_option_group("Connection");
  group.add_option("-h,--host", server.host, "Host")->capture_default_str();
  group.add_option("-p,--port", server.port, "Port")->capture_default_str();
  group.add_option("-s,--socket", server.socket_path, "A Unix socket, in place of both");
  group.add_option("-u,--url", options.url,
                   "redis://[[user]:password@]host[:port], rediss://... or unix:///path");
  group
      .add_option("-a,--pass", server.password,
                  "Password. Other users can read a flag, so prefer the variable")
      ->envname("REDISCLI_AUTH");
  group.add_option("--user", server.user, "User");
  group.add_option("-n", server.database, "Database; Winnow has only 0");
  group.add_flag("--tls", server.has_tls, "Use TLS");
  group.add_option("--cacert", server.ca_file, "Authorities to trust, in place of the system's")
      ->check(CLI::ExistingFile);
  group.add_option("--cert", server.cert_file, "This client's certificate")
      ->check(CLI::ExistingFile);
  group.add_option("--key", server.key_file, "Its private key")->check(CLI::ExistingFile);
  group.add_flag("--insecure", server.trusts_any_server, "Trust any server's certificate");
}

void add_command_options(CLI::App& app, Options& options) {
  auto& group = *app.add_option_group("Commands");
  const auto add_format = [&](const char* name, Format format, const char* help) {
    group.add_flag_callback(name, [&options, format] { options.format = format; }, help);
  };
  add_format("--raw", Format::kRaw, "Print bare values, as when the output is no terminal");
  add_format("--no-raw", Format::kReadable, "Print as on a terminal");
  add_format("--json", Format::kJson, "Print JSON, and use RESP3");
  group.add_flag("-2", options.wants_resp2, "Use RESP2");
  group.add_flag("-3", options.wants_resp3, "Use RESP3");
  group.add_flag("-x", options.reads_last_argument, "Take the last argument from standard input");
  group.add_option("-r", options.repeats, "Send the command so many times; -1 is for ever");
  group.add_option("-i", options.pause_seconds, "Seconds between those")
      ->check(CLI::Range(0.0, 1e6).description(""));
  group.add_flag("-c,-e,--no-auth-warning")
      ->description(
          "Taken for redis-cli's scripts. Redirects are always followed, and an error gives exit "
          "code 1");
}

CLI::App& add_task(CLI::App& app, Options& options, const char* name, void (*run)(const Task&),
                   const char* help) {
  return *app.add_subcommand(name, help)->fallthrough()->callback([&options, run] {
    options.subcommand = run;
  });
}

CLI::App& with_items(CLI::App& app, Options& options) {
  Task& task = options.task;
  app.add_option("KEY", task.key, "The filter")->required();
  app.add_option("FILE", task.file, "One item a line; - is standard input");
  app.add_option("--parts", task.parts, "The filter is spread over so many keys")
      ->check(CLI::Range(size_t{1}, size_t{kSlotCount}));
  app.add_option("--exec", task.export_command,
                 "In place of FILE: a bash command that prints them, and must succeed");
  CLI::Option* column = app.add_option("--column", task.format.column,
                                       "Read CSV: a name in its first row, or a number from 1");
  app.add_option("--delimiter", options.delimiter, "Of the CSV: one character, or tab")
      ->needs(column);
  app.add_flag("--trim", task.format.trims, "Drop the spaces around an item");
  app.add_flag("--verbatim", task.format.is_verbatim,
               "Keep those spaces, and bytes that are no UTF-8 text");
  return app;
}

CLI::App& with_design(CLI::App& app, Task& task) {
  app.add_option("--type", task.type)
      ->transform(CLI::IsMember({"bloom", "cuckoo", "counting", "range"}, CLI::ignore_case));
  app.add_option("--capacity", task.capacity, "By default, a quarter more than the file's lines");
  app.add_option("--error", task.error, "The error rate")->type_name("RATE");
  app.add_option("--seed", task.seed, "Of the hash")->type_name("UINT");
  app.add_option("--prefixlen", task.prefix_length, "Makes a range filter one of strings")
      ->type_name("UINT");
  return app;
}

CLI::App& with_export(CLI::App& app, Task& task) {
  app.add_option("KEY", task.key)->required();
  app.add_option("FILE", task.file)->required();
  app.add_option("--max-dump-bytes", task.max_dump_bytes,
                 "A larger Bloom or cuckoo filter moves in chunks")
      ->capture_default_str();
  return app;
}

void add_cluster_tasks(CLI::App& app, Options& options) {
  CLI::App& cluster = *app.add_subcommand("cluster", "Create, show or change a cluster")
                           ->fallthrough()
                           ->require_subcommand(1);
  const auto with_shards = [&](CLI::App& task) {
    return task.add_option("HOST:PORT", options.task.shards, "A shard's primary")->required();
  };
  with_shards(add_task(cluster, options, "create", create_cluster,
                       "Make shards of these servers, and spread the slots over them"));
  add_task(cluster, options, "status", show_cluster, "Show the shards, and what needs attention");
  with_shards(add_task(cluster, options, "add-shard", add_shard, "Add shards with no slots yet"));
  with_shards(add_task(cluster, options, "remove-shard", remove_shard,
                       "Move these shards' slots to the others, and remove them"));
  add_task(cluster, options, "rebalance", rebalance, "Move slots until all shards have as many");
}

// CLUSTER is the server's command too, in any letter case.
bool names_cluster_command(std::span<const char* const> words) {
  const auto found = std::ranges::find(words, std::string_view("cluster"));
  if (found == words.end() || found + 1 == words.end()) return false;
  const std::string_view next = *(found + 1);
  constexpr auto kTasks = std::to_array<std::string_view>(
      {"create", "status", "add-shard", "remove-shard", "rebalance"});
  return !next.starts_with('-') && !std::ranges::contains(kTasks, next);
}

void add_tasks(CLI::App& app, Options& options) {
  Task& task = options.task;
  with_design(with_items(add_task(app, options, "load", load,
                                  "Add a file's items to a filter, which it may create"),
                         options),
              task)
      .add_flag("--complete", task.completes, "Declare the filter complete after the last item");
  with_items(add_task(app, options, "check", check, "Print a file's items that a filter may hold"),
             options)
      .add_flag("--absent", task.wants_absent, "Print those that it certainly lacks");

  CLI::App& rebuilding = with_design(
      with_items(add_task(app, options, "rebuild", rebuild, "Rebuild a filter while it serves"),
                 options),
      task);
  rebuilding
      .add_option("--settle", task.settle_seconds,
                  "Seconds that the source's longest transaction takes")
      ->check(CLI::Range(0.0, 1e6).description(""))
      ->capture_default_str();
  rebuilding.add_flag("--unchanged", task.is_source_unchanged,
                      "No row was added since the input was made");
  rebuilding.add_flag("--whole", task.is_input_whole,
                      "The input is whole, though it is empty or looks cut short");
  rebuilding.add_flag("--abort", task.aborts, "Only end a rebuild that was left unfinished");

  with_export(add_task(app, options, "export", export_value, "Write one value to a file"), task);
  with_export(add_task(app, options, "import", import_value, "Read one value from such a file"),
              task)
      .add_flag("--replace", task.replaces, "Replace a key that exists");

  CLI::App& migrating =
      add_task(app, options, "migrate", migrate,
               "Copy Bloom filters, HyperLogLogs, sorted sets and strings from Redis");
  migrating.add_option("--from", options.source_url, "Its URL")
      ->required()
      ->envname("WINNOW_MIGRATE_FROM");
  migrating.add_option("--from-cacert", task.source.ca_file, "Authorities to trust for it")
      ->check(CLI::ExistingFile);
  migrating.add_option("--match", task.pattern, "A pattern of the keys")->capture_default_str();
  migrating.add_flag("--replace", task.replaces, "Replace keys that exist");

  CLI::App& watching =
      add_task(app, options, "top", top, "Show the instances with their fill, rates and error");
  watching.add_option("--match", task.pattern, "A pattern of the keys")->capture_default_str();
  watching.add_option("--interval", task.interval_seconds, "Seconds")
      ->check(CLI::Range(0.01, 1e6).description(""))
      ->capture_default_str();
  watching.add_option("--rounds", task.rounds,
                      "By default, for ever on a terminal and once elsewhere");
}

void run_task(Options& options) {
  if (!options.source_url.empty()) options.task.source.set_url(options.source_url);
  if (options.delimiter == "tab" || options.delimiter == "\\t") options.delimiter = '\t';
  if (options.delimiter.size() > 1)
    throw std::runtime_error("--delimiter must be one character, or tab");
  if (!options.delimiter.empty()) options.task.format.delimiter = options.delimiter[0];
  const Task& task = options.task;
  const bool needs_input = std::ranges::contains(
      std::array{load, check, rebuild, export_value, import_value}, options.subcommand);
  if (needs_input && !task.aborts && task.file.empty() == task.export_command.empty())
    throw std::runtime_error("give either a file or --exec");
  options.subcommand(task);
}

bool run_commands(Options& options, std::vector<std::string> words) {
  Address& server = options.task.server;
  server.speaks_resp3 =
      options.wants_resp3 || (options.format == Format::kJson && !options.wants_resp2);
  if (words.empty() && isatty(STDIN_FILENO) != 0) return run_prompt(server, options.format);
  Channel channel(server);
  if (words.empty()) return run_script(channel, options.format);
  if (options.reads_last_argument)
    words.emplace_back(std::istreambuf_iterator<char>(std::cin), std::istreambuf_iterator<char>());
  bool is_sound = true;
  for (int64_t round = 0; options.repeats < 0 || round < options.repeats; ++round) {
    if (round != 0)
      std::this_thread::sleep_for(std::chrono::duration<double>(options.pause_seconds));
    is_sound &= run_command(channel, words, options.format);
    finish_printing();
  }
  return is_sound;
}

int run(int argc, const char* const* argv) {
  CLI::App app(
      "Winnow's client. Give it a command such as BF.ADD key item, pipe commands into it, or type "
      "them.\n"
      "\"winnow-cli help\" describes the server's commands.",
      "winnow-cli");
  app.set_help_flag("--help", "Print this, or a subcommand's options");
  app.set_version_flag("-v,--version", "winnow-cli " WINNOW_VERSION);
  Options options;
  add_connection_options(app, options);
  add_command_options(app, options);
  add_tasks(app, options);
  if (!names_cluster_command({argv, static_cast<size_t>(argc)})) add_cluster_tasks(app, options);
  app.require_subcommand(0, 1)->prefix_command();
  if (const auto status = parse_command_line(app, argc, argv)) return *status;
  const std::vector<std::string> words = app.remaining();
  if (!words.empty() && (options.subcommand != nullptr || words[0].starts_with('-'))) {
    // The rest may be a password.
    const std::string start = printable(words[0].substr(0, words[0].find_first_of("=:")));
    throw std::runtime_error(fmt::format("'{}' is not expected; see --help", start));
  }
  if (!options.url.empty()) options.task.server.set_url(options.url);
  if (options.subcommand != nullptr) run_task(options);
  const bool is_sound = options.subcommand != nullptr || run_commands(options, words);
  finish_printing();
  return is_sound ? 0 : 1;
}

}  // namespace
}  // namespace winnow::cli

int main(int argc, char** argv) try {
  return winnow::cli::run(argc, argv);
} catch (const std::exception& error) {
  winnow::cli::complain(error.what());
  return 1;
}
