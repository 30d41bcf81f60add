// Reads a command's arguments in order. It keeps the first error and then reads nothing more, so a
// handler parses straight through and checks once.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "base/numbers.h"
#include "base/text.h"
#include "resp/reply_writer.h"
#include "resp/request.h"

namespace winnow {

inline constexpr std::string_view kSyntaxError = "ERR syntax error";
inline constexpr std::string_view kNotAnInteger = "ERR value is not an integer or out of range";

class ArgReader {
 public:
  ArgReader(resp::Args args, size_t start) : rest_(args.subspan(start)) {}

  bool more() const { return !rest_.empty(); }
  resp::Args rest() const { return rest_; }

  // Takes the next argument if it is `word`, in any letter case, and `values` more follow it.
  bool take(std::string_view word, size_t values = 0) {
    if (rest_.size() <= values || !equals_ignoring_case(rest_[0], word)) return false;
    rest_ = rest_.subspan(1);
    return true;
  }

  std::string_view text() {
    if (!more()) {
      fail(kSyntaxError);
      return {};
    }
    const std::string_view argument = rest_[0];
    rest_ = rest_.subspan(1);
    return argument;
  }

  int64_t integer(std::string_view error = kNotAnInteger) {
    return or_fail(parse_integer(text()), error);
  }
  uint64_t unsigned_integer(std::string_view error = kNotAnInteger) {
    return or_fail(parse_integer<uint64_t>(text()), error);
  }
  double real(std::string_view error) { return or_fail(parse_double(text()), error); }
  // A database index, of which only 0 exists.
  void read_database() {
    const int64_t index = integer();
    require(index >= INT32_MIN && index <= INT32_MAX,
            "ERR value is out of range, value must between -2147483648 and 2147483647");
    require(index == 0, "ERR DB index is out of range");
  }

  void fail(std::string_view error) {
    if (error_.empty()) error_ = error;
    rest_ = {};
  }
  void require(bool condition, std::string_view error) {
    if (!condition) fail(error);
  }

  bool has_failed() const { return !error_.empty(); }
  const std::string& error() const { return error_; }
  // If there was an error, writes it as the reply.
  [[nodiscard]] bool refused(resp::ReplyWriter& reply) const {
    if (!error_.empty()) reply.error(error_);
    return !error_.empty();
  }

 private:
  template <class T>
  T or_fail(std::optional<T> value, std::string_view error) {
    require(value.has_value(), error);
    return value.value_or(T{});
  }

  resp::Args rest_;
  std::string error_;
};

}  // namespace winnow
