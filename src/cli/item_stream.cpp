#include "cli/item_stream.h"

#include <fmt/format.h>

#include <algorithm>
#include <deque>

#include "base/text.h"
#include "cli/progress.h"

namespace winnow::cli {

uint64_t stream_items(Link& link, const std::vector<std::string_view>& head, ItemReader& reader,
                      uint64_t total_bytes, const TakeAnswers& take, void (*between)()) {
  // So many keep the server busy while its disk syncs. Each is short enough for its event loop.
  constexpr size_t kMaxCommands = 256;
  constexpr size_t kMaxItems = 2048;
  Progress progress("items");
  uint64_t count = 0;
  std::deque<std::vector<std::string>> awaited;
  const auto read_reply = [&] {
    const Reply reply = checked(link.read());
    if (std::ranges::any_of(reply.elements,
                            [](const Reply& answer) { return answer.text == "-1"; }))
      throw std::runtime_error("the filter is full");
    if (take) {
      progress.clear();
      take(awaited.front(), reply);
    }
    awaited.pop_front();
  };
  for (Words items = reader.read(); !items.empty();
       items = items.empty() ? Words(reader.read()) : items) {
    const Words some = items.first(std::min(items.size(), kMaxItems));
    link.send(head, some);
    awaited.emplace_back(some.begin(), take ? some.end() : some.begin());
    count += some.size();
    items = items.subspan(some.size());
    if (awaited.size() == kMaxCommands) read_reply();
    if (between != nullptr) between();
    progress.show(count, reader.bytes_read(), total_bytes);
  }
  while (!awaited.empty()) read_reply();
  return count;
}

Reply filter_stats(Link& link, const std::string& key) {
  if (!link.call({"EXISTS", key}).is_yes()) return {};
  Reply stats = link.call({"STATS", key});
  if (stats["state"].is_null())
    throw std::runtime_error(
        fmt::format("{} holds a {}, and no filter", printable(key), printable(stats["type"].text)));
  return stats;
}

}  // namespace winnow::cli
