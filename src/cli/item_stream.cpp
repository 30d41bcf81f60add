#include "cli/item_stream.h"

#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <ranges>

#include "base/text.h"
#include "cli/parts.h"
#include "cli/progress.h"

namespace winnow::cli {
namespace {

// So many keep a server busy while its disk syncs. Each is short enough for its event loop.
constexpr size_t kMaxCommands = 256;
constexpr size_t kMaxItems = 2048;

// Items are sent a round at a time, so that each part gets enough for one command.
class Sender {
 public:
  Sender(Router& router, const Heads& heads, const TakeAnswers& take)
      : router_(router), heads_(heads), take_(take), by_part_(heads.size()) {}

  void add(Words items) {
    if (heads_.size() == 1) return send_round(items);
    for (const std::string_view item : items) ends_.push_back(gathered_.append(item).size());
    constexpr size_t kMaxRoundItems = size_t{512} << 10U;
    constexpr size_t kMaxRoundBytes = size_t{16} << 20U;
    if (ends_.size() >= std::min(heads_.size() * kMaxItems / 4, kMaxRoundItems) ||
        gathered_.size() >= kMaxRoundBytes)
      send_gathered();
  }

  void finish() {
    send_gathered();
    while (unread_replies_ != 0) read_reply();
  }

 private:
  struct Round {
    size_t commands = 0;
    // These three only with `take_`. The answers come in the order of `places`.
    std::vector<std::string> items;
    std::vector<size_t> places;
    std::vector<bool> answers;
    size_t answered = 0;
  };

  void send_gathered() {
    std::vector<std::string_view> items;
    items.reserve(ends_.size());
    for (size_t start = 0; const size_t end : ends_) {
      items.push_back(std::string_view(gathered_).substr(start, end - start));
      start = end;
    }
    if (!items.empty()) send_round(items);
    gathered_.clear();
    ends_.clear();
  }

  void send_round(Words items) {
    Round round;
    const size_t parts = heads_.size();
    for (auto& places : by_part_) places.clear();
    for (size_t i = 0; i < items.size(); ++i)
      by_part_[parts == 1 ? 0 : part_of(items[i], parts)].push_back(i);
    for (const auto& places : by_part_) {
      round.commands += (places.size() + kMaxItems - 1) / kMaxItems;
      if (take_) round.places.append_range(places);
    }
    if (take_) {
      round.items = {items.begin(), items.end()};
      round.answers.resize(items.size());
    }
    rounds_.push_back(std::move(round));
    for (size_t part = 0; part < parts; ++part) {
      for (const auto places : by_part_[part] | std::views::chunk(kMaxItems)) {
        words_.clear();
        for (const size_t place : places) words_.push_back(items[place]);
        router_.send(heads_[part], words_);
        if (++unread_replies_ == kMaxCommands) read_reply();
      }
    }
  }

  void read_reply() {
    const Reply reply = checked(router_.read(Flags::kPacked));
    --unread_replies_;
    Round& round = rounds_.front();
    const auto note = [&](bool is_yes) {
      round.answers[round.places.at(round.answered++)] = is_yes;
    };
    if (take_) {
      for (const char digit : reply.text) note(digit == '1');
    }
    for (const Reply& answer : reply.elements) {
      if (answer.text == "-1") throw std::runtime_error("the filter is full");
      if (take_) note(answer.is_yes());
    }
    if (--round.commands != 0) return;
    if (round.answered != round.items.size()) throw std::runtime_error("some items got no answer");
    if (take_) take_(round.items, round.answers);
    rounds_.pop_front();
  }

  Router& router_;
  const Heads& heads_;
  const TakeAnswers& take_;
  std::string gathered_;
  std::vector<size_t> ends_;
  std::vector<std::vector<size_t>> by_part_;
  std::vector<std::string_view> words_;
  std::deque<Round> rounds_;
  size_t unread_replies_ = 0;
};

}  // namespace

uint64_t stream_items(Router& router, const Heads& heads, ItemReader& reader, uint64_t total_bytes,
                      const TakeAnswers& take, void (*between)()) {
  Progress progress("items");
  const TakeAnswers clear_and_take = [&](const auto& items, const auto& answers) {
    progress.clear();
    take(items, answers);
  };
  Sender sender(router, heads, take ? clear_and_take : take);
  uint64_t count = 0;
  for (Words items = reader.read(); !items.empty();
       items = items.empty() ? Words(reader.read()) : items) {
    const Words some = items.first(std::min(items.size(), kMaxItems));
    sender.add(some);
    count += some.size();
    items = items.subspan(some.size());
    if (between != nullptr) between();
    progress.show(count, reader.bytes_read(), total_bytes);
  }
  sender.finish();
  return count;
}

Reply filter_stats(Router& router, const std::string& key) {
  if (!router.call({"EXISTS", key}).is_yes()) return {};
  Reply stats = router.call({"STATS", key});
  if (stats["state"].is_null())
    throw std::runtime_error(
        fmt::format("{} holds a {}, and no filter", printable(key), printable(stats["type"].text)));
  return stats;
}

}  // namespace winnow::cli
