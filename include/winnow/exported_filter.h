// A filter of any type from a file that `winnow-cli export` wrote. It answers as the server did
// then. Its const members may run together.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string_view>

#include "winnow/structure.h"

namespace winnow {

class ExportedFilter {
 public:
  // An error names the path and the cause.
  static Result<ExportedFilter> open(const std::filesystem::path& path);

  // As STATS gives it.
  std::string_view type() const;

  // False means that it was certainly not added. A degraded filter finds everything.
  bool contains(std::string_view item) const;
  // `found` has one element an item. Returns how many were found.
  size_t contains(Items items, std::span<bool> found) const;
  // As RF.RANGE and RF.PREFIX. A filter that cannot tell gives true.
  bool overlaps(int64_t min, int64_t max) const;
  bool has_prefix(std::string_view prefix) const;

 private:
  struct Content;

  explicit ExportedFilter(std::shared_ptr<const Content> content) : content_(std::move(content)) {}

  std::shared_ptr<const Content> content_;
};

}  // namespace winnow
