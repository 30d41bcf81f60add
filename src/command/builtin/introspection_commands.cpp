// COMMAND and HELP: the command table, in the shapes that Redis clients read.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <functional>
#include <utility>
#include <vector>

#include "command/arg_reader.h"
#include "command/builtin/builtin_commands.h"
#include "command/syntax.h"

namespace winnow {
namespace {

using resp::ReplyWriter;
using Rows = std::vector<const CommandRow*>;

constexpr auto kFlagNames = std::to_array<std::pair<CommandFlags, std::string_view>>({
    {kWrite, "write"},
    {kRead, "readonly"},
    {kGrows, "denyoom"},
    {kAdmin, "admin"},
    {kBlocks, "blocking"},
    {kFast, "fast"},
    {kNoAuth, "no_auth"},
    {kRefusedInMulti, "no_multi"},
});

// The rows that the arguments name, with null for an unknown name; all if they name none.
Rows named_rows(const Call& call) {
  if (call.args.size() <= 2) return call.server.commands.top_level_rows();
  Rows rows;
  for (const std::string_view name : call.args.subspan(2)) {
    rows.push_back(call.server.commands.find(name));
  }
  return rows;
}

std::vector<std::string> categories(const CommandRow& row) {
  std::vector<std::string> names;
  if (row.has(kRead | kWrite)) names.emplace_back(row.has(kRead) ? "@read" : "@write");
  if (row.group != "server") {
    std::erase(
        names.emplace_back(fmt::format("@{}", row.group == "generic" ? "keyspace" : row.group)),
        '-');
  }
  if (row.has(kAdmin)) names.emplace_back("@admin");
  names.emplace_back(row.has(kFast) ? "@fast" : "@slow");
  if (row.has(kBlocks)) names.emplace_back("@blocking");
  return names;
}

template <class Words>
void write_word_set(ReplyWriter& reply, const Words& words) {
  reply.set(words.size());
  for (const auto& word : words) reply.status(word);
}

void write_field(ReplyWriter& reply, std::string_view name, std::string_view value) {
  reply.bulk(name);
  reply.bulk(value);
}

void write_search(ReplyWriter& reply, std::string_view name, std::string_view type,
                  std::initializer_list<std::pair<std::string_view, int>> spec) {
  reply.bulk(name);
  reply.map(2);
  write_field(reply, "type", type);
  reply.bulk("spec");
  reply.map(spec.size());
  for (const auto& [field, value] : spec) {
    reply.bulk(field);
    reply.integer(value);
  }
}

void write_key_specs(ReplyWriter& reply, const CommandRow& row) {
  const auto [first, last, step, count_at] = row.keys;
  const auto begin_spec = [&](const char* flag, int index) {
    reply.map(3);
    reply.bulk("flags");
    write_word_set(reply, std::array{flag});
    write_search(reply, "begin_search", "index", {{"index", index}});
  };
  reply.set((first == 0 ? 0U : 1U) + (count_at == 0 ? 0U : 1U));
  const char* const access = row.has(kWrite) ? "RW" : "RO";
  if (first != 0) {
    begin_spec(access, first);
    write_search(reply, "find_keys", "range",
                 {{"lastkey", last < 0 ? last : last - first}, {"keystep", step}, {"limit", 0}});
  }
  if (count_at == 0) return;
  begin_spec(first == 0 ? access : "RO", count_at);
  write_search(reply, "find_keys", "keynum", {{"keynumidx", 0}, {"firstkey", 1}, {"keystep", 1}});
}

void write_info(ReplyWriter& reply, const CommandRow& row) {
  reply.array(10);
  reply.bulk(row.name);
  reply.integer(row.arity);
  std::vector<std::string_view> flags;
  for (const auto& [flag, name] : kFlagNames) {
    if (row.has(flag)) flags.push_back(name);
  }
  if (row.keys.count_at != 0) flags.emplace_back("movablekeys");
  write_word_set(reply, flags);
  for (const int position : {row.keys.first, row.keys.last, row.keys.step}) reply.integer(position);
  write_word_set(reply, categories(row));
  reply.set(0);
  write_key_specs(reply, row);
  reply.array(row.subcommands.size());
  for (const CommandRow* subcommand : row.subcommands) write_info(reply, *subcommand);
}

std::string_view type_name(const SyntaxNode& node) {
  constexpr std::array<std::string_view, 4> kNames = {"string", "pure-token", "oneof", "block"};
  return node.name == "key" ? "key" : kNames[static_cast<size_t>(node.kind)];
}

std::string node_name(const SyntaxNode& node) {
  if (!node.children.empty()) return node_name(node.children.front());
  return to_lower(node.name.empty() ? node.token : node.name);
}

void write_arguments(ReplyWriter& reply, const std::vector<SyntaxNode>& nodes) {
  reply.bulk("arguments");
  reply.array(nodes.size());
  for (const SyntaxNode& node : nodes) {
    std::vector<std::string_view> flags;
    if (node.is_optional) flags.emplace_back("optional");
    if (node.repeats) flags.emplace_back("multiple");
    const std::array present = {true, true, !node.token.empty(), !flags.empty(),
                                !node.children.empty()};
    reply.map(static_cast<size_t>(std::ranges::count(present, true)));
    write_field(reply, "name", node_name(node));
    write_field(reply, "type", type_name(node));
    if (!node.token.empty()) write_field(reply, "token", node.token);
    if (!flags.empty()) {
      reply.bulk("flags");
      write_word_set(reply, flags);
    }
    if (!node.children.empty()) write_arguments(reply, node.children);
  }
}

void write_docs(ReplyWriter& reply, const Rows& rows) {
  reply.map(rows.size());
  for (const CommandRow* row : rows) {
    reply.bulk(row->name);
    reply.map(3U + (row->syntax.empty() ? 0U : 1U) + (row->subcommands.empty() ? 0U : 1U));
    write_field(reply, "summary", row->summary);
    // Clients hide what is newer than the server's Redis version.
    write_field(reply, "since", "1.0.0");
    write_field(reply, "group", row->group);
    if (!row->syntax.empty()) write_arguments(reply, parse_syntax(row->syntax));
    if (!row->subcommands.empty()) {
      reply.bulk("subcommands");
      write_docs(reply, row->subcommands);
    }
  }
}

void info(Call& call) {
  const Rows rows = named_rows(call);
  call.reply.array(rows.size());
  for (const CommandRow* row : rows)
    row != nullptr ? write_info(call.reply, *row) : call.reply.null();
}

void docs(Call& call) {
  Rows rows = named_rows(call);
  std::erase(rows, nullptr);
  write_docs(call.reply, rows);
}

void count(Call& call) { call.reply.count(call.server.commands.top_level_rows().size()); }

std::function<bool(const CommandRow&)> read_list_filter(ArgReader& args) {
  if (!args.take("filterby", 2)) return [](const CommandRow&) { return true; };
  const std::string kind = to_lower(args.text());
  const std::string value = to_lower(args.text());
  args.require(kind == "pattern" || kind == "aclcat" || kind == "module", kSyntaxError);
  return [=](const CommandRow& row) {
    if (kind == "pattern") return glob_match(value, row.name);
    if (kind == "module") return row.name.starts_with(value + '.');
    return std::ranges::count(categories(row), '@' + value) != 0;
  };
}

void list(Call& call) {
  ArgReader args(call.args, 2);
  const auto wanted = read_list_filter(args);
  args.require(!args.more(), kSyntaxError);
  if (args.refused(call.reply)) return;
  const auto& rows = call.server.commands.rows();
  call.reply.array(static_cast<size_t>(std::ranges::count_if(rows, wanted)));
  for (const CommandRow& row : rows) {
    if (wanted(row)) call.reply.bulk(row.name);
  }
}

void getkeys(Call& call) {
  const resp::Args args = call.args.subspan(2);
  const CommandRow* row = call.server.commands.find_called(args);
  if (row == nullptr) return call.reply.error("ERR Invalid command specified");
  if (!row->keys.any()) return call.reply.error("ERR The command has no key arguments");
  if (!row->accepts(args.size())) {
    return call.reply.error("ERR Invalid number of arguments specified for command");
  }
  std::vector<std::string_view> names;
  row->keys.for_each(args, [&](std::string_view name) { names.push_back(name); });
  if (names.empty()) return call.reply.error("ERR Invalid arguments specified for command");
  call.reply.array(names.size());
  for (const std::string_view name : names) call.reply.bulk(name);
}

constexpr auto kCommands = std::to_array<Command>({
    {"command", -1, 0, kNoKeys, "", "Describes every command.", info},
    {"command|count", 2, 0, kNoKeys, "", "Counts the commands.", count},
    {"command|docs", -2, 0, kNoKeys, "[name [name ...]]", "Gives summaries and syntax.", docs},
    {"command|info", -2, 0, kNoKeys, "[name [name ...]]", "Gives arity, flags and key positions.",
     info},
    {"command|list", -2, 0, kNoKeys,
     "[FILTERBY <MODULE module | ACLCAT category | PATTERN pattern>]", "Lists the commands' names.",
     list},
    {"command|getkeys", -3, 0, kNoKeys, "command [arg [arg ...]]",
     "Picks the keys out of a command.", getkeys},
    {"command|help", 2, 0, kNoKeys, "", "Lists the subcommands.", reply_with_help},
});

}  // namespace

void reply_with_help(Call& call) {
  const Rows& rows = call.server.commands.find(call.args[0])->subcommands;
  call.reply.array(2 * rows.size());
  for (const CommandRow* row : rows) {
    call.reply.status(row->usage());
    call.reply.status(fmt::format("    {}", row->summary));
  }
}

CommandGroup introspection_commands() { return {"server", kCommands}; }

}  // namespace winnow
