// A command's syntax line as a tree, which is how COMMAND DOCS gives it to clients.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace winnow {

struct SyntaxNode {
  enum class Kind : uint8_t { kValue, kToken, kOneOf, kBlock };

  Kind kind = Kind::kValue;
  // A value's name.
  std::string_view name = {};
  // The word itself, or the one that comes before a value.
  std::string_view token = {};
  bool is_optional = false;
  bool repeats = false;
  std::vector<SyntaxNode> children = {};
};

// Throws std::logic_error if the line is not in Command::syntax's notation.
std::vector<SyntaxNode> parse_syntax(std::string_view syntax);

}  // namespace winnow
