#include <array>
#include <filesystem>
#include <fstream>

#include "base/text.h"
#include "bench/replies.h"
#include "fuzz/targets.h"
#include "fuzz/trial.h"
#include "resp/inline_command.h"
#include "support/parsed.h"

namespace winnow::fuzz {
namespace {

// Each example of the reference, a command a line.
Inputs examples() {
  Inputs inputs;
  for (const auto& page : std::filesystem::directory_iterator(WINNOW_REFERENCE_DIR)) {
    std::ifstream file(page.path());
    for (std::string line; std::getline(file, line);) {
      if (line.starts_with("## ")) inputs.emplace_back();
      if (line.starts_with("> ")) inputs.back() += line.substr(2) + '\n';
    }
  }
  std::ranges::sort(inputs);
  return inputs;
}

std::vector<Words> commands_in(std::string_view lines) {
  std::vector<Words> commands;
  for (const auto line : std::views::split(lines, '\n')) {
    auto words = resp::split_inline_command(std::string_view(line));
    if (words && !words->empty()) commands.push_back(std::move(*words));
  }
  return commands;
}

Inputs requests() {
  Inputs inputs{test::encode(test::with_items({"BF.MADD", "k"}, "item", 90, 130)),
                "SET \"a\\x00\\n\" 'b\\''\r\n*0\r\n*-1\r\n\r\n"};
  for (const std::string& example : examples()) {
    inputs.emplace_back();
    for (const Words& words : commands_in(example)) inputs.back() += test::encode(words);
  }
  return inputs;
}

// A byte at a time takes none of the fast paths that whole input takes.
void check_resp(std::string_view input) {
  const resp::ParseLimits limits{100, 1200, input.size() % 8 != 0};
  input = input.substr(0, 2048);
  const resp::Parsed whole = resp::parse_all(input, SIZE_MAX, limits);
  for (const size_t piece : {size_t{1}, 2 + (input.size() % 61)})
    require(resp::parse_all(input, piece, limits) == whole, "it matters how the bytes arrive");
}

// Those that would reach beyond the keys, wait, or make replies other than one each.
bool is_left_out(const CommandRow* row) {
  return row != nullptr && (row->has(kAdmin) || row->group == "pubsub" ||
                            std::ranges::contains(std::array{"hello", "quit", "wait"}, row->name));
}

// A byte above ASCII stands for a word that mutations would seldom spell: a number at some limit,
// or one of the command's options.
Words spelt_out(const Words& words, const CommandTable& table) {
  constexpr auto kNumbers = std::to_array<const char*>({"0",
                                                        "-0",
                                                        "-1",
                                                        "0.5",
                                                        "0.999999999",
                                                        "1e-20",
                                                        "4.9e-324",
                                                        "1.7e308",
                                                        "inf",
                                                        "-inf",
                                                        "nan",
                                                        "255",
                                                        "257",
                                                        "32768",
                                                        "100000",
                                                        "1073741824",
                                                        "4294967295",
                                                        "4294967296",
                                                        "4611686018427387904",
                                                        "9223372036854775807",
                                                        "-9223372036854775808",
                                                        "18446744073709551615",
                                                        "9000000000000",
                                                        "(1",
                                                        "[",
                                                        ""});
  std::vector<std::string> options(kNumbers.begin(), kNumbers.end());
  if (const CommandRow* row = table.find(words[0])) {
    std::string syntax(row->syntax);
    std::erase_if(syntax, [](char c) { return c != ' ' && to_lower(c) == c; });
    options.append_range(*resp::split_inline_command(syntax));
  }
  Words spelt{words[0]};
  for (const std::string& word : words | std::views::drop(1)) {
    const size_t size = spelt.size();
    for (const char byte : word) {
      if (const auto code = static_cast<uint8_t>(byte); code >= 0x80)
        spelt.push_back(options[code % options.size()]);
    }
    if (spelt.size() == size) spelt.push_back(word);
  }
  return spelt;
}

void check_commands(std::string_view input) {
  Trial trial;
  trial.follow_log();
  const CommandTable& table = trial.server().state().commands;
  for (const Words& line : commands_in(input)) {
    const Words words = spelt_out(line, table);
    const std::vector<std::string_view> args(words.begin(), words.end());
    const CommandRow* row = table.resolve(args);
    if (is_left_out(row)) continue;
    const std::string reply = trial.client()(words);
    if (trial.client().is_closed() || (reply.empty() && row != nullptr && row->has(kBlocks))) break;
    bench::ReplyCounter counter;
    require(counter.feed(reply) == reply.size() && counter.replies() == 1, reply);
  }
  trial.require_equal_replay();
}

constexpr auto kTargets =
    std::to_array<Target>({{"resp", check_resp, requests}, {"commands", check_commands, examples}});

}  // namespace

std::span<const Target> request_targets() { return kTargets; }

}  // namespace winnow::fuzz
