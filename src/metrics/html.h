// The pieces of the status page: its style, and figures as people read them.
#pragma once

#include <string>
#include <string_view>

namespace winnow::html {

std::string_view style_sheet();

// Safe between tags, and in a quoted attribute.
std::string escaped(std::string_view text);

// 1,234,567
std::string count(double number);
// 1.5 MiB
std::string size(double bytes);
// 12.3%, and 1e-07 for a share that is too small for that.
std::string percent(double share);
// 3 h 5 min
std::string duration(double seconds);

// `tone` is a class of the style sheet: "bad", "warn", "busy", "good" or none.
std::string badge(std::string_view tone, std::string_view text);
// A bar that is so far filled, with its caption beside it.
std::string bar(double share, std::string_view tone, std::string_view caption);

}  // namespace winnow::html
