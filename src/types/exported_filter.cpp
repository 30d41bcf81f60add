#include "winnow/exported_filter.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "keyspace/chunk_file.h"
#include "types/catalog.h"
#include "types/range/range_value.h"

namespace winnow {

struct ExportedFilter::Content {
  const FilterValue& filter() const { return static_cast<const FilterValue&>(*value); }
  // Null unless it can tell of that kind of value.
  const RangeFilter* ranges(bool of_strings) const {
    if (&value->type() != &RangeValue::kType || filter().is_degraded()) return nullptr;
    const RangeFilter& found = static_cast<const RangeValue&>(*value).filter();
    return found.holds_strings() == of_strings ? &found : nullptr;
  }

  MemoryBudget budget{MemoryBudget::kNoLimit};
  OwnedValue value;
};

Result<ExportedFilter> ExportedFilter::open(const std::filesystem::path& path) {
  static const auto kTypes = full_catalog().types;
  auto content = std::make_shared<Content>();
  std::error_code unknown_size;
  ChunkLoader loader({}, kTypes, content->budget, std::filesystem::file_size(path, unknown_size));
  const Status read =
      read_chunk_file(path, [&](std::string_view chunk) { return loader.take(chunk); });
  if (!read) return read.error();
  auto value = loader.finish_value();
  if (!value || !*value || (*value)->type().family != kFilterFamily) {
    return Error{fmt::format("{}: {}", printable(path.native()),
                             value ? "it holds no filter" : "it is cut short")};
  }
  content->value = std::move(*value);
  return ExportedFilter(std::move(content));
}

std::string_view ExportedFilter::type() const { return content_->value->type().name; }

bool ExportedFilter::contains(std::string_view item) const {
  bool found = false;
  return contains({&item, 1}, {&found, 1}) != 0;
}

size_t ExportedFilter::contains(Items items, std::span<bool> found) const {
  const FilterValue& filter = content_->filter();
  if (!filter.is_degraded()) return filter.find(Company::kNone, items, found);
  std::ranges::fill(found, true);
  return found.size();
}

bool ExportedFilter::overlaps(int64_t min, int64_t max) const {
  const RangeFilter* ranges = content_->ranges(false);
  return ranges == nullptr || ranges->overlaps(min, max);
}

bool ExportedFilter::has_prefix(std::string_view prefix) const {
  const RangeFilter* ranges = content_->ranges(true);
  return ranges == nullptr || ranges->has_prefix(prefix);
}

}  // namespace winnow
