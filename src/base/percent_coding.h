#pragma once

#include <charconv>
#include <cstdint>
#include <string>
#include <string_view>

namespace winnow {

// Of a part of a URL. A % without two hex digits stands for itself.
inline std::string percent_decoded(std::string_view text) {
  std::string bytes;
  for (; !text.empty(); text.remove_prefix(1)) {
    uint8_t byte = 0;
    const bool is_coded = text[0] == '%' && text.size() > 2 &&
                          std::from_chars(&text[1], &text[2] + 1, byte, 16).ptr == &text[2] + 1;
    bytes += is_coded ? static_cast<char>(byte) : text[0];
    text.remove_prefix(is_coded ? 2 : 0);
  }
  return bytes;
}

}  // namespace winnow
