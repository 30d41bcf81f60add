#include "cli/item_reader.h"

#include <csv.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <stdexcept>
#include <utility>

#include "base/numbers.h"
#include "base/text.h"

namespace winnow::cli {
namespace {

constexpr size_t kMaxShownBytes = 60;

std::string shown(std::string_view text) {
  return '"' + printable(text.substr(0, kMaxShownBytes)) + '"';
}

// Beside the space and the tab, the no-break, the zero-width and the ideographic one.
std::string_view trimmed(std::string_view text) {
  constexpr auto kSpaces =
      std::to_array<std::string_view>({" ", "\t", "\u00a0", "\u200b", "\u3000"});
  for (size_t before = SIZE_MAX; std::exchange(before, text.size()) != text.size();) {
    for (const std::string_view space : kSpaces) {
      if (text.starts_with(space)) text.remove_prefix(space.size());
      if (text.ends_with(space)) text.remove_suffix(space.size());
    }
  }
  return text;
}

// Printable ASCII and line ends, with no space and no quote. It has no branch, and so vectorises.
bool is_plain(std::string_view block) {
  uint8_t is_other = 0;
  for (const char c : block) {
    const bool is_printable = static_cast<uint8_t>(c - '#') <= '~' - '#';
    is_other |= static_cast<uint8_t>(static_cast<int>(!is_printable) & static_cast<int>(c != '\n') &
                                     static_cast<int>(c != '\r'));
  }
  return is_other == 0;
}

bool is_text(std::string_view item) {
  const auto escaped = std::ranges::count(item, '\\') + (3 * std::ranges::count(item, '\t'));
  return std::ssize(printable(item)) == std::ssize(item) + escaped;
}

// A combining accent, a kana's voicing mark or a Hangul jamo. Some programs save text so, and
// others send the same letters composed.
bool is_decomposed(std::string_view text) {
  for (size_t at = 0; at + 1 < text.size(); ++at) {
    if (static_cast<uint8_t>(text[at]) < 0xcc) continue;
    const std::string_view letter = text.substr(at, 3);
    if ((letter >= "\u0300" && letter < "\u0370") || (letter >= "\u1161" && letter < "\u11c3") ||
        letter == "\u3099" || letter == "\u309a")
      return true;
  }
  return false;
}

// Empty if nothing is.
std::string_view what_is_odd(std::string_view item) {
  if (std::ranges::all_of(item, [](char c) { return c >= ' ' && c <= '~'; })) return {};
  if (item.contains('\0')) return "has a zero byte, as UTF-16 has: save it as UTF-8";
  if (!is_text(item)) return "is no UTF-8, or has a control character: save it as UTF-8 text";
  return is_decomposed(item) ? "has a mark apart from its letter: save it in Unicode's form NFC"
                             : "";
}

}  // namespace

// libcsv calls back through C, so a callback only gathers.
class ItemReader::Csv {
 public:
  struct Row {
    std::vector<std::string> fields;
    uint64_t number;
  };

  explicit Csv(const ItemFormat& format) : format_(format) {
    csv_init(&parser_, CSV_STRICT | CSV_STRICT_FINI);
    csv_set_delim(&parser_, static_cast<unsigned char>(format.delimiter.value_or(',')));
    csv_set_space_func(&parser_, [](unsigned char) { return 0; });
  }
  Csv(const Csv&) = delete;
  Csv& operator=(const Csv&) = delete;
  ~Csv() { csv_free(&parser_); }

  // The rows that end in the block. An empty block ends the input.
  const std::vector<Row>& parse(std::string_view block) {
    rows_.clear();
    const bool is_last = block.empty();
    if (std::exchange(is_at_start_, false)) block = without_preamble(block);
    const bool is_sound = is_last ? csv_fini(&parser_, take_field, end_row, this) == 0
                                  : csv_parse(&parser_, block.data(), block.size(), take_field,
                                              end_row, this) == block.size();
    if (!is_sound || csv_get_buffer_size(&parser_) > Lines::kMaxItemBytes)
      throw std::runtime_error(
          fmt::format("row {} has a stray quote, or another --delimiter", row_count_ + 1));
    return rows_;
  }

  // Empty for the header, and for a row with nothing in it.
  std::string_view item_of(const Row& row) {
    if (std::ranges::all_of(row.fields,
                            [](std::string_view field) { return trimmed(field).empty(); }))
      return {};
    if (width_ == 0 && take_first_row(row.fields)) return {};
    if (row.fields.size() != width_) {
      throw std::runtime_error(fmt::format("row {} has {} fields, but the first has {}", row.number,
                                           row.fields.size(), width_));
    }
    // Files that were joined have one at each joint.
    const std::string_view item = row.fields[column_];
    return item.substr(item.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0);
  }

 private:
  static void take_field(void* bytes, size_t size, void* self) {
    static_cast<Csv*>(self)->fields_.emplace_back(
        std::string_view(static_cast<const char*>(bytes), size));
  }
  static void end_row(int /*end*/, void* self) {
    Csv& csv = *static_cast<Csv*>(self);
    csv.rows_.push_back({std::exchange(csv.fields_, {}), ++csv.row_count_});
    csv.fields_.reserve(csv.rows_.back().fields.size());
  }

  // Excel names its delimiter in a first line such as "sep=;".
  std::string_view without_preamble(std::string_view block) {
    if (block.starts_with(kByteOrderMark)) block.remove_prefix(kByteOrderMark.size());
    if (!block.starts_with("sep=") || block.find_first_of("\r\n") != 5) return block;
    csv_set_delim(&parser_, static_cast<unsigned char>(block[4]));
    return block.substr(5);
  }

  // Gives whether it is a header.
  bool take_first_row(const std::vector<std::string>& fields) {
    width_ = fields.size();
    const auto number = parse_integer<size_t>(format_.column);
    // A name that is found shows that the delimiter is right, and a number does not.
    const std::string row = fmt::to_string(fmt::join(fields, ","));
    if (!format_.delimiter && csv_get_delim(&parser_) == ',' && (number || width_ == 1) &&
        row.find_first_of(";\t|") != std::string::npos)
      throw std::runtime_error(
          fmt::format("the first row is {}: give its --delimiter", shown(row)));
    const auto is_wanted = [&](std::string_view name) {
      return equals_ignoring_case(trimmed(name), format_.column);
    };
    const auto named =
        static_cast<size_t>(std::ranges::find_if(fields, is_wanted) - fields.begin());
    column_ = number ? *number - 1 : named;
    if (column_ >= width_ || (!number && std::ranges::count_if(fields, is_wanted) > 1)) {
      std::vector<std::string> names(std::min<size_t>(width_, 20));
      std::transform(fields.begin(), fields.begin() + std::ssize(names), names.begin(), shown);
      throw std::runtime_error(fmt::format("it has {} column {}: its first row is {}",
                                           column_ >= width_ ? "no" : "more than one",
                                           shown(format_.column), fmt::join(names, ", ")));
    }
    return !number;
  }

  const ItemFormat& format_;
  csv_parser parser_{};
  std::vector<std::string> fields_;
  std::vector<Row> rows_;
  uint64_t row_count_ = 0;
  size_t width_ = 0;
  size_t column_ = 0;
  bool is_at_start_ = true;
};

ItemReader::ItemReader(int descriptor, std::string name, ItemFormat format)
    : name_(std::move(name)), format_(std::move(format)), lines_(descriptor, Lines::kMaxItemBytes) {
  const std::string lower = to_lower(name_);
  if (lower.ends_with(".tsv") && !format_.delimiter) format_.delimiter = '\t';
  if (!format_.column.empty()) {
    csv_ = std::make_unique<Csv>(format_);
  } else if ((lower.ends_with(".csv") || lower.ends_with(".tsv")) && !format_.is_verbatim) {
    throw std::runtime_error(printable(name_) + ": it is a table, so name a --column");
  }
}

ItemReader::~ItemReader() = default;

inline void ItemReader::take(std::string_view item, bool is_plain, uint64_t line) {
  if (is_plain || (format_.is_verbatim && !format_.trims)) return items_.push_back(item);
  const std::string_view bare = trimmed(item);
  const auto refuse = [&](std::string_view complaint) {
    throw std::runtime_error(
        fmt::format("{} {}, {}, {}", csv_ ? "row" : "line", line, shown(item), complaint));
  };
  if (bare.empty()) return;
  if (const std::string_view odd = format_.is_verbatim ? "" : what_is_odd(bare); !odd.empty())
    refuse(fmt::format("{}, or give --verbatim", odd));
  if (!csv_ && !format_.is_verbatim && bare.starts_with('"') && bare.ends_with('"'))
    refuse("is quoted, as in CSV: give --column or --verbatim");
  if (bare.size() != item.size() && !format_.trims)
    refuse("has spaces around it: give --trim or --verbatim");
  items_.push_back(bare);
}

// A pipe has no name that could show it to be a table.
void ItemReader::refuse_table() {
  for (const std::string_view item : items_) {
    std::erase_if(delimiters_, [&](char delimiter) { return !item.contains(delimiter); });
    if (delimiters_.empty()) return;
  }
  delimited_items_ += items_.size();
  if (delimited_items_ < 2 || items_.empty()) return;
  throw std::runtime_error(
      fmt::format("its lines are like {}, as a table's are: give --column or --verbatim",
                  shown(items_.front())));
}

bool ItemReader::read_block() {
  const bool has_block = lines_.read_block();
  if (!csv_) {
    const bool is_all_plain = is_plain(lines_.block());
    lines_.for_each([&](std::string_view line) { take(line, is_all_plain, lines_.number()); });
    if (!format_.is_verbatim) refuse_table();
    return has_block;
  }
  for (const Csv::Row& row : csv_->parse(lines_.block())) {
    if (const std::string_view item = csv_->item_of(row); !item.empty())
      take(item, false, row.number);
  }
  return has_block;
}

const std::vector<std::string_view>& ItemReader::read() try {
  if (std::exchange(is_ahead_, false)) return items_;
  items_.clear();
  while (read_block() && items_.empty()) {
  }
  return items_;
} catch (const std::runtime_error& error) {
  throw std::runtime_error(fmt::format("{}: {}", printable(name_), error.what()));
}

}  // namespace winnow::cli
