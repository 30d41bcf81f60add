// Comparing, matching and showing bytes that came from a user. Nothing here depends on the locale.
#pragma once

#include <algorithm>
#include <cstring>
#include <string>
#include <string_view>
#include <type_traits>

namespace winnow {

constexpr char to_lower(char c) { return c >= 'A' && c <= 'Z' ? static_cast<char>(c + 32) : c; }
std::string to_lower(std::string_view text);
std::string to_upper(std::string_view text);

inline bool equals_ignoring_case(std::string_view a, std::string_view b) {
  return std::ranges::equal(a, b, [](char x, char y) { return to_lower(x) == to_lower(y); });
}

// Equality for short names, where a call to memcmp would cost more than the comparison.
inline bool same_bytes(std::string_view a, std::string_view b) {
  const size_t size = a.size();
  if (size != b.size()) return false;
  const auto same_ends = [&]<size_t kWidth>(std::integral_constant<size_t, kWidth>) {
    return std::memcmp(a.data(), b.data(), kWidth) == 0 &&
           std::memcmp(a.data() + size - kWidth, b.data() + size - kWidth, kWidth) == 0;
  };
  if (size > 16 || size == 0) return a == b;
  if (size >= 8) return same_ends(std::integral_constant<size_t, 8>{});
  if (size >= 4) return same_ends(std::integral_constant<size_t, 4>{});
  return a[0] == b[0] && a[size / 2] == b[size / 2] && a[size - 1] == b[size - 1];
}

// Takes the same time wherever the two differ, and whatever the secret's length.
bool equals_secret(std::string_view attempt, std::string_view secret);

// Redis's glob: * ? [abc] [^a-z] and \ to escape. Time is at most pattern x text.
bool glob_match(std::string_view pattern, std::string_view text);

// Valid UTF-8 with no control character, safe in a log, a terminal or a metric label. Other bytes
// become \xNN and a backslash is doubled, so different inputs stay different.
std::string printable(std::string_view bytes);

}  // namespace winnow
