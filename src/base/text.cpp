#include "base/text.h"

#include <fmt/format.h>

#include <boost/locale/utf.hpp>
#include <utility>

namespace winnow {
namespace {

// Whether the class that starts at pattern[at], just after '[', holds `c`. Moves `at` past it.
bool class_matches(std::string_view pattern, size_t& at, char c) {
  const bool negated = at < pattern.size() && pattern[at] == '^';
  if (negated) ++at;
  bool matched = false;
  for (; at < pattern.size() && pattern[at] != ']'; ++at) {
    if (pattern[at] == '\\' && at + 1 < pattern.size()) {
      matched |= pattern[++at] == c;
    } else if (at + 2 < pattern.size() && pattern[at + 1] == '-') {
      const auto [low, high] = std::minmax(pattern[at], pattern[at + 2]);
      matched |= c >= low && c <= high;
      at += 2;
    } else {
      matched |= pattern[at] == c;
    }
  }
  if (at < pattern.size()) ++at;
  return matched != negated;
}

// Whether the element at pattern[at], not a star, matches `c`. Moves `at` past it.
bool element_matches(std::string_view pattern, size_t& at, char c) {
  const char element = pattern[at++];
  if (element == '?') return true;
  if (element == '[') return class_matches(pattern, at, c);
  if (element == '\\' && at < pattern.size()) return pattern[at++] == c;
  return element == c;
}

bool is_shown_as_is(char32_t point) {
  const bool control = point < 0x20 || (point >= 0x7f && point < 0xa0);
  const bool breaks_or_reorders_lines =
      (point >= 0x2028 && point <= 0x202e) || (point >= 0x2066 && point <= 0x2069);
  return boost::locale::utf::is_valid_codepoint(point) && !control && !breaks_or_reorders_lines;
}

}  // namespace

std::string to_lower(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = to_lower(c);
  return lower;
}

std::string to_upper(std::string_view text) {
  std::string upper(text);
  for (char& c : upper) c = c >= 'a' && c <= 'z' ? static_cast<char>(c - 32) : c;
  return upper;
}

bool equals_secret(std::string_view attempt, std::string_view secret) {
  if (secret.empty()) return attempt.empty();
  volatile size_t difference = attempt.size() ^ secret.size();
  for (size_t i = 0; i < attempt.size(); ++i) {
    difference = difference | static_cast<unsigned char>(attempt[i] ^ secret[i % secret.size()]);
  }
  return difference == 0;
}

bool glob_match(std::string_view pattern, std::string_view text) {
  // Only the latest star ever needs to take more: whatever an earlier one could take, it can too.
  size_t after_star = std::string_view::npos;
  size_t star_end = 0;
  size_t at = 0;
  for (size_t i = 0; i < text.size();) {
    if (at < pattern.size() && pattern[at] == '*') {
      after_star = ++at;
      if (after_star == pattern.size()) return true;
      star_end = i;
    } else if (at < pattern.size() && element_matches(pattern, at, text[i])) {
      ++i;
    } else if (after_star != std::string_view::npos) {
      at = after_star;
      i = ++star_end;
    } else {
      return false;
    }
  }
  return pattern.find_first_not_of('*', at) == std::string_view::npos;
}

std::string printable(std::string_view bytes) {
  std::string shown;
  shown.reserve(bytes.size());
  const char* const end = bytes.data() + bytes.size();
  for (const char* at = bytes.data(); at != end;) {
    const char* next = at;
    const char32_t point = boost::locale::utf::utf_traits<char>::decode(next, end);
    if (!is_shown_as_is(point)) {
      shown += fmt::format("\\x{:02x}", static_cast<unsigned char>(*at++));
      continue;
    }
    if (point == '\\') shown += '\\';
    shown.append(std::exchange(at, next), next);
  }
  return shown;
}

}  // namespace winnow
