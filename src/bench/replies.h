// Counts RESP2 replies as they stream in, fast enough that the server stays the bottleneck.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace winnow::bench {

class ReplyCounter {
 public:
  // Returns how many bytes it took. The rest is an unfinished line, to be passed again.
  size_t feed(std::string_view bytes);

  uint64_t replies() const { return replies_; }
  // Integer replies of 1, also inside arrays.
  uint64_t ones() const { return ones_; }
  // Empty if there was none.
  const std::string& first_error() const { return first_error_; }

 private:
  // Each returns how many bytes it took.
  size_t take_bulk(std::string_view bytes);
  size_t take_answers(std::string_view bytes);
  size_t take_line(std::string_view bytes);
  void finish_elements(size_t count);

  // Elements that the current reply still lacks.
  size_t elements_left_ = 0;
  size_t bulk_bytes_left_ = 0;
  uint64_t replies_ = 0;
  uint64_t ones_ = 0;
  std::string first_error_;
};

}  // namespace winnow::bench
