// What FILTER.BEGIN is to make.
#pragma once

#include <cstdint>

#include "types/design.h"
#include "types/filter/filter_value.h"

namespace winnow {

struct NextVersion {
  uint64_t watermark = 0;
  Design design;
  // For a missing key: a small filter of the same kind, which serves until the commit.
  Design placeholder;
};

// What follows WATERMARK.
uint64_t read_watermark(ArgReader& args);
// Reads what follows the key. An option that is left out is as in `old`, which may be null. The
// result is void if `args` has failed.
NextVersion read_next_version(const Call& call, ArgReader& args, const FilterValue* old);

}  // namespace winnow
