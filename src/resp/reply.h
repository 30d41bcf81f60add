// A RESP2 or RESP3 reply.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/numbers.h"

namespace winnow {

struct Reply {
  bool is_error() const { return marker == '-' || marker == '!'; }
  bool is_null() const { return marker == '_'; }
  bool is_list() const { return std::string_view("*~%>").contains(marker); }
  bool is_yes() const { return text == "1" || text == "t"; }
  int64_t integer() const { return parse_integer(text).value_or(0); }
  double real() const { return parse_double(text).value_or(0); }
  // This one, or the first within it. Null if there is none.
  const Reply* first_error() const {
    const Reply* error = is_error() ? this : nullptr;
    for (size_t i = 0; error == nullptr && i < elements.size(); ++i)
      error = elements[i].first_error();
    return error;
  }
  // Of a map, or an array of names and values. A null if it has none.
  const Reply& operator[](std::string_view name) const {
    static const Reply kNull;
    for (size_t i = 0; i + 1 < elements.size(); i += 2) {
      if (elements[i].text == name) return elements[i + 1];
    }
    return kNull;
  }

  // RESP's. Every kind of null is '_'.
  char marker = '_';
  std::string text = {};
  // A map's are its names and values in turn.
  std::vector<Reply> elements = {};
};

}  // namespace winnow
