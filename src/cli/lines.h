// Reads a descriptor a block of whole lines at a time. A line ends with LF, CRLF or CR, or with the
// input, and loses its byte order mark. A failure throws std::runtime_error.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace winnow::cli {

inline constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";

class Lines {
 public:
  static constexpr size_t kMaxItemBytes = size_t{1} << 20U;
  static constexpr size_t kMaxCommandBytes = size_t{512} << 20U;

  Lines(int descriptor, size_t max_line_bytes)
      : descriptor_(descriptor), max_line_bytes_(max_line_bytes) {}

  // False at the end. What is no text in UTF-8, such as UTF-16 or gzip, is refused by name.
  bool read_block();
  // With its line ends. It is valid until the next block is read.
  std::string_view block() const { return std::string_view(buffer_).substr(0, block_bytes_); }

  // Calls visit(line) for each of the block's lines that is not empty.
  template <class Visit>
  void for_each(Visit visit) {
    std::string_view rest = block();
    const bool has_returns = rest.contains('\r');
    while (!rest.empty()) {
      const size_t size =
          has_returns ? size_before_any_end(rest) : std::min(rest.find('\n'), rest.size());
      std::string_view line = rest.substr(0, size);
      const bool ends_with_return = size < rest.size() && rest[size] == '\r';
      rest.remove_prefix(std::min(size + 1, rest.size()));
      const bool is_rest_of_crlf = is_after_return_ && line.empty() && !ends_with_return;
      is_after_return_ = ends_with_return;
      number_ += is_rest_of_crlf ? 0 : 1;
      // Files that were joined have one at each joint.
      if (line.starts_with(kByteOrderMark)) line.remove_prefix(kByteOrderMark.size());
      if (!line.empty()) visit(line);
    }
  }

  // Of the line that is being visited, from 1.
  uint64_t number() const { return number_; }
  uint64_t bytes_read() const { return bytes_read_; }
  bool has_ended_within_a_line() const { return has_ended_within_a_line_; }

 private:
  static size_t size_before_any_end(std::string_view text) {
    size_t size = 0;
    while (size < text.size() && text[size] != '\n' && text[size] != '\r') ++size;
    return size;
  }

  int descriptor_;
  size_t max_line_bytes_;
  std::string buffer_;
  size_t block_bytes_ = 0;
  uint64_t bytes_read_ = 0;
  uint64_t number_ = 0;
  bool is_after_return_ = false;
  bool is_over_ = false;
  bool has_ended_within_a_line_ = false;
};

}  // namespace winnow::cli
