// How the items of a file reach a filter.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "cli/input.h"
#include "cli/router.h"

namespace winnow::cli {

// The words before the items, for each part of the filter.
using Heads = std::vector<std::vector<std::string_view>>;

// Sends commands of a head and some items each, many at a time, and gives the count of items. With
// `take`, the items are passed on with their answers, in the input's order. The first refusal
// throws, and so may between().
using TakeAnswers =
    std::function<void(const std::vector<std::string>& items, const std::vector<bool>& answers)>;
uint64_t stream_items(Router& router, const Heads& heads, ItemReader& reader, uint64_t total_bytes,
                      const TakeAnswers& take = {}, void (*between)() = nullptr);

// Its STATS; a null if the key is missing. Any other type throws.
Reply filter_stats(Router& router, const std::string& key);

}  // namespace winnow::cli
