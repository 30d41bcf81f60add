// Every command of the server, by name. It does not change once built.
#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <cstddef>
#include <deque>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "command/command.h"

namespace winnow {

struct CommandRow : Command {
  // Its position in the table.
  size_t id;
  std::string_view group;
  bool is_subcommand = name.contains('|');
  std::vector<const CommandRow*> subcommands = {};

  // As a user types it: "CLIENT LIST [TYPE type]".
  std::string usage() const;
};

class CommandTable {
 public:
  explicit CommandTable(std::span<const CommandGroup> groups);

  const std::deque<CommandRow>& rows() const { return rows_; }
  const std::vector<const CommandRow*>& top_level_rows() const { return top_level_rows_; }
  // By a row's name, in any letter case. Null if there is none.
  const CommandRow* find(std::string_view name) const;
  // The command or subcommand that a request calls. Null if there is none.
  const CommandRow* find_called(resp::Args args) const;
  // The same, but also null if the arity is wrong.
  const CommandRow* resolve(resp::Args args) const;
  // The error reply for a request that resolve() refused.
  std::string explain_refusal(resp::Args args) const;

 private:
  struct NameHash {
    using is_avalanching = void;
    size_t operator()(std::string_view name) const;
  };

  std::deque<CommandRow> rows_;
  std::vector<const CommandRow*> top_level_rows_;
  boost::unordered_flat_map<std::string_view, CommandRow*, NameHash> by_name_;
};

std::string wrong_arity_error(std::string_view command_name);

}  // namespace winnow
