#include "winnow/filter.h"

#include <cmath>
#include <string>

#include "base/allocation.h"

namespace winnow {

void FreeArray::operator()(void* memory) const { free_zeroed(memory, bytes); }

Status validate(const FilterParams& params) {
  if (std::isnan(params.error) || params.error < FilterParams::kMinError ||
      params.error > FilterParams::kMaxError) {
    return Error{"error rate must be in the range [1e-20, 0.25]"};
  }
  if (params.capacity == 0 || params.capacity > FilterParams::kMaxCapacity) {
    return Error{"capacity must be in the range [1, 2^46]"};
  }
  if (params.expansion > FilterParams::kMaxExpansion) {
    return Error{"expansion must be at most " + std::to_string(FilterParams::kMaxExpansion)};
  }
  if (params.shards > kMaxShards) {
    return Error{"shards must be at most " + std::to_string(kMaxShards)};
  }
  return {};
}

}  // namespace winnow
