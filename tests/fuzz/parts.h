// An input is parts between marks, so that a mutation can lengthen one and spoil no size or
// checksum. The targets add those.
#pragma once

#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>
#include <string>
#include <string_view>
#include <vector>

#include "base/byte_codec.h"

namespace winnow::fuzz {

inline constexpr std::string_view kMark = "\xf5\xa9\xc3\x97";
// A part that starts with this goes in as it is.
inline constexpr char kUnsealed = '\xff';
inline constexpr size_t kMaxSeedBytes = 16384;

inline std::vector<std::string_view> parts_of(std::string_view input) {
  std::vector<std::string_view> parts;
  for (size_t end = 0; !input.empty();
       input.remove_prefix(std::min(end + kMark.size(), input.size()))) {
    end = std::min(input.find(kMark), input.size());
    if (end != 0) parts.push_back(input.substr(0, end));
  }
  return parts;
}

inline std::string joined(const std::vector<std::string>& parts) {
  return fmt::to_string(fmt::join(parts, kMark));
}

}  // namespace winnow::fuzz
