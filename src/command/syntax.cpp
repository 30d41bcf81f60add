#include "command/syntax.h"

#include <algorithm>
#include <stdexcept>
#include <utility>

namespace winnow {
namespace {

using Kind = SyntaxNode::Kind;
using Nodes = std::vector<SyntaxNode>;

constexpr std::string_view kRepeat = "...";

std::string_view peek(std::string_view& rest) {
  rest.remove_prefix(std::min(rest.find_first_not_of(' '), rest.size()));
  return rest.substr(0, std::max<size_t>(1, rest.find_first_of(" []<>|")));
}

std::string_view take(std::string_view& rest) {
  const std::string_view word = peek(rest);
  rest.remove_prefix(word.size());
  return word;
}

void expect(bool condition) {
  if (!condition) throw std::logic_error("a command's syntax line is malformed");
}

bool is_token(std::string_view word) { return !word.empty() && word[0] >= 'A' && word[0] <= 'Z'; }
bool is_value(std::string_view word) { return !word.empty() && word[0] >= 'a' && word[0] <= 'z'; }

SyntaxNode as_one_node(Nodes nodes) {
  expect(!nodes.empty());
  if (nodes.size() == 1) return std::move(nodes.front());
  return {.kind = Kind::kBlock, .children = std::move(nodes)};
}

Nodes parse_sequence(std::string_view& rest);

// After "[" or "<". A group that ends in "..." repeats the nodes before it.
void parse_group(std::string_view& rest, bool is_optional, Nodes& nodes) {
  Nodes first = parse_sequence(rest);
  if (peek(rest) == kRepeat) {
    take(rest);
    expect(take(rest) == "]" && first.size() <= nodes.size());
    const auto start = nodes.end() - static_cast<ptrdiff_t>(first.size());
    SyntaxNode repeated = as_one_node({start, nodes.end()});
    repeated.repeats = true;
    nodes.erase(start, nodes.end());
    nodes.push_back(std::move(repeated));
    return;
  }
  Nodes choices{as_one_node(std::move(first))};
  while (peek(rest) == "|") {
    take(rest);
    choices.push_back(as_one_node(parse_sequence(rest)));
  }
  expect(take(rest) == (is_optional ? "]" : ">"));
  const bool is_choice = choices.size() > 1;
  nodes.push_back(as_one_node(std::move(choices)));
  if (is_choice) nodes.back().kind = Kind::kOneOf;
  nodes.back().is_optional = is_optional;
}

Nodes parse_sequence(std::string_view& rest) {
  Nodes nodes;
  for (std::string_view word = peek(rest);; word = peek(rest)) {
    if (word == "[" || word == "<") {
      parse_group(rest, take(rest) == "[", nodes);
    } else if (is_value(word)) {
      nodes.push_back({.name = take(rest)});
    } else if (is_token(word)) {
      take(rest);
      nodes.push_back(is_value(peek(rest)) ? SyntaxNode{.name = take(rest), .token = word}
                                           : SyntaxNode{.kind = Kind::kToken, .token = word});
    } else {
      return nodes;
    }
  }
}

}  // namespace

std::vector<SyntaxNode> parse_syntax(std::string_view syntax) {
  Nodes nodes = parse_sequence(syntax);
  expect(syntax.empty());
  return nodes;
}

}  // namespace winnow
