// Items from text: one a line, or a column of CSV. A stray byte in an item would be a false
// negative, so whatever looks like one is refused. A failure throws std::runtime_error, which names
// the line.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cli/lines.h"

namespace winnow::cli {

struct ItemFormat {
  // A name in the first row, or a number from 1. Empty for one item a line.
  std::string column;
  std::optional<char> delimiter;
  bool trims = false;
  // Spaces around an item, and bytes that are no UTF-8 text, are part of it.
  bool is_verbatim = false;
};

class ItemReader {
 public:
  ItemReader(int descriptor, std::string name, ItemFormat format);
  ItemReader(const ItemReader&) = delete;
  ItemReader& operator=(const ItemReader&) = delete;
  ~ItemReader();

  // The next few thousand, which are valid until the next call. None at the end.
  const std::vector<std::string_view>& read();
  // Reads them now for that call, so that a wrong file is refused before anything is made. Gives
  // whether there are any.
  bool read_ahead() {
    read();
    is_ahead_ = true;
    return !items_.empty();
  }
  uint64_t bytes_read() const { return lines_.bytes_read(); }
  bool has_ended_within_a_line() const { return lines_.has_ended_within_a_line(); }

 private:
  class Csv;

  bool read_block();
  void refuse_table();
  void take(std::string_view item, bool is_plain, uint64_t line);

  std::string name_;
  ItemFormat format_;
  Lines lines_;
  std::unique_ptr<Csv> csv_;
  std::vector<std::string_view> items_;
  // Those that every item so far has.
  std::string delimiters_ = ",;\t|";
  uint64_t delimited_items_ = 0;
  bool is_ahead_ = false;
};

}  // namespace winnow::cli
