#include "types/ordered/ordered_value.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/random.h"
#include "base/text.h"

namespace winnow {

size_t Allowance::most_growth(size_t entries, size_t text_bytes, size_t held_bytes, size_t parts) {
  constexpr size_t kEntryBytes = 96;
  constexpr size_t kMinStepBytes = 512;
  constexpr size_t kMaxStepBytes = size_t{256} << 10U;
  const size_t touched = std::min(entries, parts);
  return (entries * kEntryBytes) + text_bytes + (text_bytes / 4) + (touched * kMinStepBytes) +
         std::min(held_bytes / 2, touched * kMaxStepBytes);
}

Result<Value::Cursor> OrderedValue::save_piece(Cursor cursor, Bookmark& bookmark,
                                               ByteWriter& out) const {
  out.put_varint(cursor);
  const bool has_more = save_entries(cursor == kFirstPiece, bookmark, out);
  out.put<uint8_t>(has_more ? 1 : 0);
  return has_more ? cursor + 1 : kNoMorePieces;
}

Result<bool> OrderedValue::load_piece(ByteReader& in, MemoryBudget& budget) {
  if (!is_loading() || in.get_varint() != awaited_piece_)
    return Error{"the pieces are out of order"};
  ByteReader entries(in.get_bytes(in.rest().size() - 1));
  const auto has_more = in.get<uint8_t>();
  if (!in.ok() || has_more > 1) return bad_data();
  if (const Status applied = apply_change(entries, budget); !applied) return applied.error();
  awaited_piece_ = has_more != 0 ? awaited_piece_ + 1 : kNoMorePieces;
  return !is_loading();
}

void OrderedValue::add_pool_stats(size_t used_bytes, size_t bytes, Stats& stats) const {
  stats.insert(stats.end(), {{"pool_used_bytes", uint64_t{used_bytes}},
                             {"pool_bytes", uint64_t{bytes}},
                             {"lock_wait_seconds", static_cast<double>(waited_nanos_) / 1e9}});
}

void OrderedValue::add_list_stats(const SkipListCensus& census, Stats& stats) const {
  // A key's height is the count of levels that have it.
  const std::vector<uint64_t>& keys = census.keys_by_level;
  Histogram heights{.size = std::min(keys.size(), Histogram::kMaxSize)};
  for (size_t level = 0; level < heights.size; ++level)
    heights.all[level] = keys[level] - (level + 1 < heights.size ? keys[level + 1] : 0);
  stats.insert(stats.end(), {{"levels", uint64_t{keys.size()}},
                             {"heights", heights},
                             {"search_path_p99", uint64_t{census.comparisons_for(0.99)}}});
  add_pool_stats(census.pool_used_bytes, census.pool_bytes, stats);
}

SkipListParams OrderedValue::list_params() {
  thread_local uint64_t seed = random_word();
  return {.seed = seed += 0x9e3779b97f4a7c15};
}

Status LayerDrawing::check_size(size_t entries) {
  if (entries <= OrderedValue::kMaxDrawnEntries) return {};
  return Error{
      fmt::format("only a list of up to {} entries is drawn; STATS gives the heights of any",
                  OrderedValue::kMaxDrawnEntries)};
}

std::string LayerDrawing::shown(std::string_view name) {
  constexpr size_t kMaxBytes = 40;
  return printable(name.substr(0, kMaxBytes)) + (name.size() > kMaxBytes ? "..." : "");
}

void LayerDrawing::add_node(size_t level, std::span<const std::string> labels,
                            std::span<const uint32_t> spans) {
  if (std::exchange(level_, level) != level)
    text_ += fmt::format("{}level {}:", text_.empty() ? "" : "\n", level);
  std::vector<std::string> words(labels.begin(), labels.end());
  if (spans.size() > labels.size()) words.insert(words.begin(), "head");
  for (size_t i = 0; i < spans.size(); ++i) words[i] += fmt::format("({})", spans[i]);
  text_ += fmt::format(" [{}]", fmt::join(words, " "));
}

}  // namespace winnow
