// The commands on a range of ranks, scores or names. Each turns its bounds into ranks first.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>
#include <string>

#include "types/sorted_set/set_access.h"
#include "types/sorted_set/sorted_set_commands.h"

namespace winnow {
namespace {

enum class By : uint8_t { kChoice, kRank, kScore, kName };
enum class Direction : uint8_t { kChoice, kUp, kDown };

struct ScoreBound {
  double score = 0;
  bool is_excluded = false;

  // Unlike a score, a bound may be empty, start with spaces or overflow: it is what strtod takes.
  static ScoreBound read(std::string_view text, ArgReader& args) {
    const bool is_excluded = text.starts_with('(');
    text.remove_prefix(is_excluded ? 1 : 0);
    double score = parse_double_or_nan(text);
    if (std::isnan(score)) {
      const std::string terminated(text);
      char* end = nullptr;
      score = std::strtod(terminated.c_str(), &end);
      args.require(*end == '\0' && !std::isnan(score), "ERR min or max is not a float");
    }
    return {score, is_excluded};
  }
};

class Range {
 public:
  Range(By by, Direction direction) : by_(by), direction_(direction) {}

  bool is_reversed() const { return direction_ == Direction::kDown; }
  Scores scores() const { return with_scores_ ? Scores::kByProtocol : Scores::kNone; }
  bool is_by_rank() const { return by_ == By::kRank; }

  // Two bounds and then the options.
  void read(ArgReader& args, bool takes_scores = true) {
    std::string_view low = args.text();
    std::string_view high = args.text();
    while (args.more()) read_option(args, takes_scores);
    if (by_ == By::kChoice) by_ = By::kRank;
    args.require(
        count_ == -1 || by_ != By::kRank,
        "ERR syntax error, LIMIT is only supported in combination with either BYSCORE or BYLEX");
    args.require(!with_scores_ || by_ != By::kName,
                 "ERR syntax error, WITHSCORES not supported in combination with BYLEX");
    if (by_ == By::kRank) {
      const auto start = parse_integer(low);
      const auto stop = parse_integer(high);
      args.require(start && stop, kNotAnInteger);
      ranks_ = {start.value_or(0), stop.value_or(0)};
      return;
    }
    if (is_reversed()) std::swap(low, high);
    if (by_ == By::kScore) scores_ = {ScoreBound::read(low, args), ScoreBound::read(high, args)};
    if (by_ == By::kName) names_ = {NameBound::read(low, args), NameBound::read(high, args)};
  }

  Ranks in(const Shards& shards) const {
    const size_t size = shards.size();
    if (by_ == By::kRank) return by_rank(static_cast<int64_t>(size));
    const auto rank_of = [&](size_t end) {
      const bool is_upper = end == 1;
      if (by_ == By::kScore)
        return shards.count_below(scores_[end].score, is_upper != scores_[end].is_excluded);
      return names_[end].rank(is_upper, size, [&](std::string_view name, bool or_equal) {
        return shards.count_below(name, or_equal);
      });
    };
    const Ranks all{rank_of(0), rank_of(1)};
    if (all.first >= all.end || offset_ < 0 || static_cast<size_t>(offset_) >= all.size())
      return {};
    const auto offset = static_cast<size_t>(offset_);
    const size_t count = std::min(static_cast<size_t>(count_), all.size() - offset);
    const size_t first = is_reversed() ? all.end - offset - count : all.first + offset;
    return {first, first + count};
  }

 private:
  void read_option(ArgReader& args, bool takes_scores) {
    if (takes_scores && args.take("withscores")) {
      with_scores_ = true;
    } else if (args.take("limit", 2)) {
      offset_ = args.integer();
      count_ = args.integer();
    } else if (direction_ == Direction::kChoice && args.take("rev")) {
      direction_ = Direction::kDown;
    } else if (by_ == By::kChoice && args.take("bylex")) {
      by_ = By::kName;
    } else {
      args.require(by_ == By::kChoice && args.take("byscore"), kSyntaxError);
      by_ = By::kScore;
    }
  }

  Ranks by_rank(int64_t size) const {
    const int64_t start = std::max<int64_t>(ranks_[0] + (ranks_[0] < 0 ? size : 0), 0);
    const int64_t stop = std::min(ranks_[1] + (ranks_[1] < 0 ? size : 0), size - 1);
    if (start > stop) return {};
    const auto first = static_cast<size_t>(is_reversed() ? size - 1 - stop : start);
    return {first, first + static_cast<size_t>(stop - start) + 1};
  }

  By by_;
  Direction direction_;
  bool with_scores_ = false;
  int64_t offset_ = 0;
  // Any negative one is no limit.
  int64_t count_ = -1;
  std::array<int64_t, 2> ranks_{};
  std::array<ScoreBound, 2> scores_;
  std::array<NameBound, 2> names_;
};

// Empty, with the reply written, if the arguments from `start` on are no range.
std::optional<Range> read_range(Call& call, By by, Direction direction, size_t start = 2) {
  ArgReader args(call.args, start);
  Range range(by, direction);
  range.read(args, start == 2);
  return args.refused(call.reply) ? std::nullopt : std::optional(range);
}

void list(Call& call, By by, Direction direction) {
  const auto range = read_range(call, by, direction);
  const auto set = range ? open_set_for_long_read(call) : std::nullopt;
  if (!set) return;
  if (*set == nullptr) return call.reply.array(0);
  const auto lock = (*set)->lock_ranks(call.keys);
  const Ranks ranks = range->in((*set)->shards());
  if (is_short_or_off_loop(call, **set, ranks.size()))
    write_range(call.reply, (*set)->shards(), ranks, range->is_reversed(), range->scores());
}

void count(Call& call, By by) {
  const auto range = read_range(call, by, Direction::kUp);
  const auto set = range ? open_set(call) : std::nullopt;
  if (!set) return;
  if (*set == nullptr) return call.reply.count(0);
  const auto lock = (*set)->lock_ranks(call.keys);
  call.reply.count(range->in((*set)->shards()).size());
}

void erase_range(Call& call, By by) {
  const auto range = read_range(call, by, Direction::kUp);
  const auto set = range ? open_set(call) : std::nullopt;
  if (!set) return;
  if (*set == nullptr) return call.reply.count(0);
  const Ranks ranks = range->in((*set)->shards());
  if (!(*set)->is_reserved() && ranks.size() == (*set)->shards().size()) {
    call.keys.erase(call.key);
  } else if (is_short_or_off_loop(call, **set, ranks.size(), OrderedValue::kMaxLoopEdits)) {
    SortedSetValue::Writer(**set, call.keys, call.key).erase(ranks);
    finish_write(call.keys, call.key, **set);
  } else {
    return;
  }
  call.reply.count(ranks.size());
}

void store(Call& call) {
  const auto range = read_range(call, By::kChoice, Direction::kChoice, 3);
  const Key source = call.keys.key(call.args[2]);
  if (!range || !remove_expired_members(call, {&source, 1})) return;
  const Entry* entry = call.keys.find(source);
  const auto* set = value_as<SortedSetValue>(entry);
  if (entry != nullptr && set == nullptr) return call.reply.error(kWrongType);
  const Ranks ranks = set != nullptr ? range->in(set->shards()) : Ranks{};
  if (set != nullptr &&
      !is_short_or_off_loop(call, *set, ranks.size(), OrderedValue::kMaxLoopEdits))
    return;
  const bool may_be_compact =
      !range->is_by_rank() || ranks.size() <= SortedSetValue::kMaxCompactMembers;
  store_members(call, may_be_compact, [&](const auto& add) {
    Status added;
    if (set != nullptr)
      set->shards().for_each(ranks, range->is_reversed(), [&](Members members) {
        return static_cast<bool>(added = add(members));
      });
    return added;
  });
}

template <auto kHandler, auto... kChoices>
void with(Call& call) {
  kHandler(call, kChoices...);
}

constexpr CommandFlags kLists = kRead | kCopiesValue;
constexpr CommandFlags kRemoves = kWrite | kCopiesValue;

constexpr auto kCommands = std::to_array<Command>({
    {"zrange", -4, kLists, kOneKey,
     "key start stop [BYSCORE | BYLEX] [REV] [LIMIT offset count] [WITHSCORES]",
     "Lists a range of ranks, scores or names.", with<list, By::kChoice, Direction::kChoice>},
    {"zrangestore", -5, kRemoves | kGrows, kTwoKeys,
     "key source start stop [BYSCORE | BYLEX] [REV] [LIMIT offset count]",
     "Stores such a range under a key.", store},
    {"zrevrange", -4, kLists, kOneKey, "key start stop [WITHSCORES]",
     "Lists a range of ranks from the top.", with<list, By::kRank, Direction::kDown>},
    {"zrangebyscore", -4, kLists, kOneKey, "key min max [WITHSCORES] [LIMIT offset count]",
     "Lists a range of scores.", with<list, By::kScore, Direction::kUp>},
    {"zrevrangebyscore", -4, kLists, kOneKey, "key max min [WITHSCORES] [LIMIT offset count]",
     "The same, from the top.", with<list, By::kScore, Direction::kDown>},
    {"zrangebylex", -4, kLists, kOneKey, "key min max [LIMIT offset count]",
     "Lists a range of names, where all scores are equal.", with<list, By::kName, Direction::kUp>},
    {"zrevrangebylex", -4, kLists, kOneKey, "key max min [LIMIT offset count]",
     "The same, from the top.", with<list, By::kName, Direction::kDown>},
    {"zcount", 4, kRead | kFast, kOneKey, "key min max", "Counts a range of scores.",
     with<count, By::kScore>},
    {"zlexcount", 4, kRead | kFast, kOneKey, "key min max", "Counts a range of names.",
     with<count, By::kName>},
    {"zremrangebyrank", 4, kRemoves, kOneKey, "key start stop", "Removes a range of ranks.",
     with<erase_range, By::kRank>},
    {"zremrangebyscore", 4, kRemoves, kOneKey, "key min max", "Removes a range of scores.",
     with<erase_range, By::kScore>},
    {"zremrangebylex", 4, kRemoves, kOneKey, "key min max", "Removes a range of names.",
     with<erase_range, By::kName>},
});

}  // namespace

CommandGroup sorted_set_range_commands() { return {kSortedSetGroup, kCommands}; }

}  // namespace winnow
