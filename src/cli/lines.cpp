#include "cli/lines.h"

#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <stdexcept>
#include <system_error>
#include <utility>

namespace winnow::cli {
namespace {

constexpr size_t kReadBytes = size_t{64} << 10U;

void refuse_other_formats(std::string_view start) {
  constexpr auto kMarks = std::to_array<std::pair<std::string_view, std::string_view>>({
      {"\xff\xfe", "it is UTF-16 or UTF-32: save it as UTF-8"},
      {"\xfe\xff", "it is UTF-16: save it as UTF-8"},
      {"\x1f\x8b", "it is gzip: pipe it through gzip -dc"},
      {"PK\x03\x04", "it is a zip file or a spreadsheet: save it as text or CSV"},
  });
  for (const auto& [mark, complaint] : kMarks) {
    if (start.starts_with(mark)) throw std::runtime_error(std::string(complaint));
  }
}

}  // namespace

bool Lines::read_block() {
  buffer_.erase(0, std::exchange(block_bytes_, 0));
  const bool is_first = bytes_read_ == 0;
  while (block_bytes_ == 0 && !is_over_) {
    const size_t start = buffer_.size();
    if (start > max_line_bytes_)
      throw std::runtime_error(fmt::format("a line is longer than {} MiB", max_line_bytes_ >> 20U));
    buffer_.resize(start + kReadBytes);
    const ssize_t size = read(descriptor_, &buffer_[start], kReadBytes);
    if (size < 0) throw std::runtime_error(std::generic_category().message(errno));
    buffer_.resize(start + static_cast<size_t>(size));
    bytes_read_ += static_cast<size_t>(size);
    if (is_first) refuse_other_formats(buffer_);
    is_over_ = size == 0;
    const size_t last_end = std::string_view(buffer_).substr(start).find_last_of("\r\n");
    if (last_end != std::string_view::npos) block_bytes_ = start + last_end + 1;
  }
  if (is_over_) block_bytes_ = buffer_.size();
  has_ended_within_a_line_ |= is_over_ && block_bytes_ != 0;
  return block_bytes_ != 0;
}

}  // namespace winnow::cli
