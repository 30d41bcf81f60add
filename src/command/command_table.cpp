#include "command/command_table.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <stdexcept>

#include "base/text.h"
#include "base/xxh3.h"

namespace winnow {
namespace {

constexpr size_t kMaxNameBytes = 48;
// How much of a client's text an error repeats.
constexpr size_t kMaxEchoBytes = 128;

std::string unknown_command_error(resp::Args args) {
  std::string message = fmt::format("ERR unknown command '{}'", args[0].substr(0, kMaxEchoBytes));
  std::string shown;
  for (size_t i = 1; i < args.size() && shown.size() < kMaxEchoBytes; ++i) {
    shown += fmt::format("'{}' ", args[i].substr(0, kMaxEchoBytes - shown.size()));
  }
  return shown.empty() ? message : message + ", with args beginning with: " + shown;
}

}  // namespace

std::string wrong_arity_error(std::string_view command_name) {
  return fmt::format("ERR wrong number of arguments for '{}' command", command_name);
}

std::string CommandRow::usage() const {
  std::string text = to_upper(name);
  std::ranges::replace(text, '|', ' ');
  return syntax.empty() ? text : fmt::format("{} {}", text, syntax);
}

size_t CommandTable::NameHash::operator()(std::string_view name) const { return xxh3_64(name); }

CommandTable::CommandTable(std::span<const CommandGroup> groups) {
  for (const CommandGroup& group : groups) {
    for (const Command& command : group.commands) {
      CommandRow& row = rows_.emplace_back(CommandRow{command, rows_.size(), group.name});
      if (row.name.size() > kMaxNameBytes || !by_name_.emplace(row.name, &row).second) {
        throw std::logic_error(fmt::format("command '{}' is too long or defined twice", row.name));
      }
      if (row.is_subcommand) {
        by_name_.at(row.name.substr(0, row.name.find('|')))->subcommands.push_back(&row);
      } else {
        top_level_rows_.push_back(&row);
      }
    }
  }
}

const CommandRow* CommandTable::find(std::string_view name) const {
  if (name.size() > kMaxNameBytes) return nullptr;
  std::array<char, kMaxNameBytes> lower;
  std::ranges::transform(name, lower.begin(), [](char c) { return to_lower(c); });
  const auto found = by_name_.find(std::string_view(lower.data(), name.size()));
  return found == by_name_.end() ? nullptr : found->second;
}

const CommandRow* CommandTable::find_called(resp::Args args) const {
  const CommandRow* row = find(args[0]);
  if (row == nullptr || row->is_subcommand) return nullptr;
  if (row->subcommands.empty() || args.size() == 1) return row;
  for (const CommandRow* subcommand : row->subcommands) {
    if (equals_ignoring_case(subcommand->name.substr(row->name.size() + 1), args[1])) {
      return subcommand;
    }
  }
  return nullptr;
}

const CommandRow* CommandTable::resolve(resp::Args args) const {
  const CommandRow* row = find_called(args);
  return row != nullptr && row->accepts(args.size()) ? row : nullptr;
}

std::string CommandTable::explain_refusal(resp::Args args) const {
  if (const CommandRow* row = find_called(args)) return wrong_arity_error(row->name);
  const CommandRow* parent = find(args[0]);
  if (parent == nullptr || parent->is_subcommand) return unknown_command_error(args);
  return fmt::format("ERR unknown subcommand '{}'. Try {} HELP.", args[1].substr(0, kMaxEchoBytes),
                     to_upper(parent->name));
}

}  // namespace winnow
