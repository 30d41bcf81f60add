// Requests that are built before the clock starts.
#pragma once

#include <fmt/format.h>

#include <cstddef>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

namespace winnow::bench {

class Script {
 public:
  // A command is begin(n) and then n calls of word().
  void begin(size_t words) {
    starts_.push_back(bytes_.size());
    length_line('*', words);
  }
  void word(std::string_view text) {
    length_line('$', text.size());
    bytes_.append(text).append("\r\n");
  }
  void command(std::initializer_list<std::string_view> words) {
    begin(words.size());
    for (const std::string_view text : words) word(text);
  }

  size_t size() const { return starts_.size(); }
  std::string_view commands(size_t first, size_t end) const {
    const size_t stop = end < size() ? starts_[end] : bytes_.size();
    return std::string_view(bytes_).substr(starts_[first], stop - starts_[first]);
  }

 private:
  void length_line(char marker, size_t length) {
    const fmt::format_int digits(length);
    bytes_.append(1, marker).append(digits.data(), digits.size()).append("\r\n");
  }

  std::string bytes_;
  std::vector<size_t> starts_;
};

}  // namespace winnow::bench
