#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace winnow::resp {

// A command's name and then its arguments.
using Args = std::span<const std::string_view>;

struct Request {
  // Never empty.
  Args args;
  // The offset in the parsed input just past this request.
  size_t end;
};

}  // namespace winnow::resp
