#include "cli/shell.h"

#include <editline/readline.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <clocale>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <optional>
#include <sstream>
#include <utility>

#include "base/text.h"
#include "cli/lines.h"
#include "cli/manual.h"
#include "resp/inline_command.h"

namespace winnow::cli {
namespace {

constexpr std::string_view kBadQuotes = "a quote is left open, or a word goes on after one";

// Gives it too. After SHUTDOWN it is empty: the closed connection is the reply.
Reply show_one_reply(Channel& channel, const Command& command, Format format, bool is_one_of_many) {
  Reply reply;
  try {
    reply = channel.read_reply_to(command);
  } catch (const std::runtime_error&) {
    if (is_named(command, "shutdown")) return {};
    throw;
  }
  // In a script, each reply keeps its place.
  if (reply.is_error() && format == Format::kRaw && !is_one_of_many) {
    complain(printable(reply.text));
  } else {
    print(formatted(
        reply, format,
        is_named(command, "info") || is_named(command, "client") || is_named(command, "layers")));
  }
  return reply;
}

// Gives whether there was no error. A subscription goes on until its connection ends.
bool show_reply(Channel& channel, const Command& command, Format format,
                bool is_one_of_many = false) {
  for (size_t shown = 1;; ++shown) {
    const Reply reply = show_one_reply(channel, command, format, is_one_of_many);
    const bool has_more = is_named(command, "subscribe") ||
                          (is_named(command, "unsubscribe") && shown + 1 < command.size());
    if (!has_more || !reply.is_list()) return reply.first_error() == nullptr;
    finish_printing();
  }
}

bool is_farewell(const Command& command) {
  return is_named(command, "quit") || is_named(command, "exit");
}

bool may_hold_a_password(std::string_view line) {
  std::string first;
  std::string second;
  std::istringstream(to_lower(line)) >> first >> second;
  return first.contains("auth") || first == "hello" || first == "acl" || first == "migrate" ||
         (first == "config" && second == "set");
}

// libedit's callbacks take no context.
std::optional<Manual>& prompt_manual() {
  static std::optional<Manual> manual;
  return manual;
}

char* next_completion(const char* start, int index) {
  static std::vector<std::string> words;
  if (index == 0 && prompt_manual()) {
    const std::string_view line(rl_line_buffer, static_cast<size_t>(rl_point) - std::strlen(start));
    words = prompt_manual()->completions(line, start);
  }
  return index < std::ssize(words) ? strdup(words[static_cast<size_t>(index)].c_str()) : nullptr;
}

class History {
 public:
  History() {
    constexpr int kMaxLines = 1000;
    // NOLINTNEXTLINE(concurrency-mt-unsafe): the program has one thread.
    if (const char* home = std::getenv("HOME")) path_ = fmt::format("{}/.winnow_cli_history", home);
    // It holds keys and values.
    umask(S_IRWXG | S_IRWXO);
    using_history();
    stifle_history(kMaxLines);
    if (!path_.empty()) read_history(path_.c_str());
  }

  void add(const char* line) const {
    if (may_hold_a_password(line)) return;
    add_history(line);
    if (!path_.empty()) write_history(path_.c_str());
  }

 private:
  std::string path_;
};

// The prompt's connection, which is made again after a failure.
struct Conversation {
  bool is_in_transaction() const { return channel && channel->is_in_transaction(); }
  std::string prompt() const {
    return fmt::format("{}{}> ", channel ? address.name() : "not connected",
                       is_in_transaction() ? "(TX)" : "");
  }

  void run(const Command& command, Format format) try {
    if (!channel) channel.emplace(address);
    if (!command.empty()) run_command(*channel, command, format);
  } catch (const Refusal& refusal) {
    complain(refusal.what());
  } catch (const std::runtime_error& error) {
    complain(error.what());
    if (is_in_transaction())
      complain("the transaction has ended with the connection: further commands run at once");
    channel.reset();
  }

  const Address& address;
  std::optional<Channel> channel = std::nullopt;
};

void fetch_manual(Link& link) try {
  prompt_manual().emplace(link);
} catch (const std::runtime_error&) {  // NOLINT(bugprone-empty-catch): it comes after AUTH.
}

}  // namespace

bool run_command(Channel& channel, const Command& words, Format format) {
  if (is_named(words, "help")) {
    print(Manual(channel.link())
              .help(fmt::to_string(fmt::join(words.begin() + 1, words.end(), " "))));
    return true;
  }
  channel.send(words);
  return show_reply(channel, words, format);
}

bool run_script(Channel& channel, Format format) {
  bool is_sound = true;
  Lines lines(STDIN_FILENO, Lines::kMaxCommandBytes);
  std::vector<Command> sent;
  const auto show_replies = [&] {
    for (const Command& command : std::exchange(sent, {}))
      is_sound &= show_reply(channel, command, format, true);
    finish_printing();
  };
  for (bool is_over = false; !is_over && lines.read_block();) {
    lines.for_each([&](std::string_view line) {
      if (is_over) return;
      auto command = resp::split_inline_command(line);
      if (!command) {
        show_replies();
        throw std::runtime_error(fmt::format("line {}: {}", lines.number(), kBadQuotes));
      }
      is_over = !command->empty() && is_farewell(*command);
      if (command->empty() || is_over) return;
      channel.send(sent.emplace_back(std::move(*command)));
      // No later command's reply is to be taken for a message.
      if (is_named(sent.back(), "subscribe")) show_replies();
    });
    show_replies();
  }
  return is_sound;
}

bool run_prompt(const Address& address, Format format) {
  std::ignore = std::setlocale(LC_CTYPE, "");  // NOLINT(concurrency-mt-unsafe): as above.
  rl_completion_entry_function = next_completion;
  const History history;
  Conversation conversation{address};
  std::optional<Channel>& channel = conversation.channel;
  conversation.run({}, format);
  for (bool may_fetch = true;;) {
    // Not within MULTI, which would queue the request.
    if (channel && may_fetch && !prompt_manual()) fetch_manual(channel->link());
    finish_printing();
    const std::unique_ptr<char, decltype([](char* text) { std::free(text); })> line(
        readline(conversation.prompt().c_str()));  // NOLINT(*-no-malloc)
    const auto command = resp::split_inline_command(line ? line.get() : "quit");
    if (command && command->empty()) continue;
    if (command && is_farewell(*command)) return true;
    history.add(line.get());
    may_fetch =
        !channel || (command && (is_named(*command, "auth") || is_named(*command, "hello")));
    if (!command) {
      complain(kBadQuotes);
    } else if (is_named(*command, "help") && prompt_manual()) {
      print(prompt_manual()->help(
          fmt::to_string(fmt::join(command->begin() + 1, command->end(), " "))));
    } else {
      conversation.run(*command, format);
    }
  }
}

}  // namespace winnow::cli
