// Replies as text.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "resp/reply.h"

namespace winnow::cli {

enum class Format : uint8_t {
  // As redis-cli shows them on a terminal. No byte of a reply can steer that.
  kReadable,
  // The bytes of each value, one a line.
  kRaw,
  kJson,
};

// It ends with a line break. With `is_prose`, a string keeps its lines and gets no quotes.
std::string formatted(const Reply& reply, Format format, bool is_prose = false);

// To standard output. Both throw std::runtime_error if it takes no more.
void print(std::string_view text);
void finish_printing();
// To standard error, with the program's name.
void complain(std::string_view text);

}  // namespace winnow::cli
