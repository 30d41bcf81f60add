#include "resp/inline_command.h"

#include <charconv>

namespace winnow::resp {
namespace {

constexpr std::string_view kSpace = " \t\r\n\v\f";

bool at_word_end(std::string_view rest) { return rest.empty() || kSpace.contains(rest[0]); }

char take(std::string_view& rest) {
  const char c = rest[0];
  rest.remove_prefix(1);
  return c;
}

// `rest` starts just after a backslash and is not empty.
char take_escaped(std::string_view& rest) {
  unsigned char byte = 0;
  if (rest.size() >= 3 && rest[0] == 'x' &&
      std::from_chars(rest.data() + 1, rest.data() + 3, byte, 16).ptr == rest.data() + 3) {
    rest.remove_prefix(3);
    return static_cast<char>(byte);
  }
  const char c = take(rest);
  const size_t control = std::string_view("nrtba").find(c);
  return control == std::string_view::npos ? c : "\n\r\t\b\a"[control];
}

// `rest` starts just after the opening quote.
bool take_quoted(std::string_view& rest, char quote, std::string& word) {
  while (!rest.empty()) {
    const char c = take(rest);
    if (c == quote) return at_word_end(rest);
    const bool escape = c == '\\' && !rest.empty() && (quote == '"' || rest[0] == '\'');
    word += escape ? take_escaped(rest) : c;
  }
  return false;
}

}  // namespace

std::optional<std::vector<std::string>> split_inline_command(std::string_view line) {
  std::vector<std::string> words;
  while (!line.empty()) {
    if (at_word_end(line)) {
      line.remove_prefix(1);
      continue;
    }
    std::string& word = words.emplace_back();
    while (!at_word_end(line)) {
      const char c = take(line);
      if (c != '"' && c != '\'') {
        word += c;
      } else if (!take_quoted(line, c, word)) {
        return std::nullopt;
      }
    }
  }
  return words;
}

}  // namespace winnow::resp
