#include "cli/manual.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <sstream>

#include "base/text.h"

namespace winnow::cli {
namespace {

std::string syntax_of(const Reply& argument, std::set<std::string>& words);

std::string syntax_of_all(const Reply& arguments, std::string_view separator,
                          std::set<std::string>& words) {
  std::vector<std::string> parts;
  parts.reserve(arguments.elements.size());
  for (const Reply& argument : arguments.elements) parts.push_back(syntax_of(argument, words));
  return fmt::to_string(fmt::join(parts, separator));
}

std::string syntax_of(const Reply& argument, std::set<std::string>& words) {
  const auto has_flag = [&](std::string_view flag) {
    return std::ranges::count(argument["flags"].elements, flag, &Reply::text) != 0;
  };
  const bool is_choice = argument["type"].text == "oneof";
  std::string text = syntax_of_all(argument["arguments"], is_choice ? " | " : " ", words);
  if (text.empty() && argument["type"].text != "pure-token") text = argument["name"].text;
  if (is_choice && !has_flag("optional")) text = fmt::format("<{}>", text);
  if (has_flag("multiple")) text = fmt::format("{0} [{0} ...]", text);
  if (const std::string& token = argument["token"].text; !token.empty()) {
    words.insert(printable(token));
    text = text.empty() ? token : fmt::format("{} {}", token, text);
  }
  return has_flag("optional") ? fmt::format("[{}]", text) : text;
}

}  // namespace

Manual::Manual(Link& link) { add_pages(link.call({"COMMAND", "DOCS"})); }

void Manual::add_pages(const Reply& commands) {
  for (size_t i = 0; i + 1 < commands.elements.size(); i += 2) {
    std::string name = to_upper(printable(commands.elements[i].text));
    const Reply& command = commands.elements[i + 1];
    if (const size_t bar = name.find('|'); bar != std::string::npos) {
      pages_[name.substr(0, bar)].words.insert(name.substr(bar + 1));
      name[bar] = ' ';
    }
    Page& page = pages_[name];
    page.syntax = printable(syntax_of_all(command["arguments"], " ", page.words));
    page.summary = printable(command["summary"].text);
    page.group = printable(command["group"].text);
    add_pages(command["subcommands"]);
  }
}

std::string Manual::help(std::string_view topic) const {
  const std::string wanted = to_upper(topic);
  const bool is_name = pages_.contains(wanted);
  std::string text;
  std::set<std::string> groups;
  for (const auto& [name, page] : pages_) {
    groups.insert('@' + page.group);
    const bool matches =
        is_name ? name == wanted || name.starts_with(wanted + ' ') : name.starts_with(wanted);
    if (!wanted.empty() && (matches || wanted == '@' + to_upper(page.group)))
      text += fmt::format("{} {}\n    {}\n", name, page.syntax, page.summary);
  }
  if (!text.empty()) return text;
  return fmt::format(
      "{}Type \"help COMMAND\" or \"help @group\". Tab completes a word. The groups:\n{}\n",
      topic.empty() ? "" : "There is no such command. ", fmt::join(groups, " "));
}

std::vector<std::string> Manual::completions(std::string_view line, std::string_view start) const {
  std::string first;
  std::string second;
  std::istringstream(to_upper(line)) >> first >> second;
  std::set<std::string> words;
  for (const auto& [name, page] : pages_) {
    if ((first.empty() || first == "HELP") && !name.contains(' ')) words.insert(name);
    if (name == first || name == fmt::format("{} {}", first, second))
      words.insert(page.words.begin(), page.words.end());
  }
  // It goes on in the letter case that was typed.
  const bool is_lower = start != to_upper(start);
  std::vector<std::string> matching;
  for (const std::string& word : words) {
    if (word.starts_with(to_upper(start))) matching.push_back(is_lower ? to_lower(word) : word);
  }
  return matching;
}

}  // namespace winnow::cli
