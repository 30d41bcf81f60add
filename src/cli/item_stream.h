// How the items of a file reach a filter.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "cli/input.h"
#include "link/link.h"

namespace winnow::cli {

// Sends commands of `head` and some items each, many at a time, and gives the count of items. With
// `take`, each reply is passed on with its items. The first refusal throws, and so may between().
using TakeAnswers = std::function<void(const std::vector<std::string>& items, const Reply& reply)>;
uint64_t stream_items(Link& link, const std::vector<std::string_view>& head, ItemReader& reader,
                      uint64_t total_bytes, const TakeAnswers& take = {},
                      void (*between)() = nullptr);

// Its STATS; a null if the key is missing. Any other type throws.
Reply filter_stats(Link& link, const std::string& key);

}  // namespace winnow::cli
