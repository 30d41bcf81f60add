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

constexpr size_t kRangesAtOnce = 16;

struct ScoreBound {
  double score = 0;
  bool is_excluded = false;

  bool is_open(bool is_upper) const {
    return !is_excluded && score == (is_upper ? HUGE_VAL : -HUGE_VAL);
  }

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

  // The bounds that in() searches for, as SortedSet::prefetch_bounds takes them.
  template <class Visit>
  void for_each_bound(Visit visit) const {
    for (size_t end = 0; end < 2; ++end) {
      if (by_ == By::kScore && std::isfinite(scores_[end].score)) visit({{}, scores_[end].score});
      if (by_ == By::kName && !names_[end].name.empty()) visit({names_[end].name, NAN});
    }
  }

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
      if (by_ == By::kScore && scores_[end].is_open(is_upper)) return is_upper ? size : 0;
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

// Each request's range, or its error.
struct Ranges {
  Ranges(std::span<const resp::Request> requests, By by, Direction direction) {
    for (const resp::Request& request : requests) {
      ArgReader args(request.args, 2);
      all.emplace_back(by, direction).read(args);
      errors.push_back(args.error());
    }
  }

  void prefetch(const Shards& shards) const {
    boost::container::static_vector<Member, 2 * kRangesAtOnce> bounds;
    for (const Range& range : all)
      range.for_each_bound([&](const Member& bound) { bounds.push_back(bound); });
    for (uint32_t shard = 0; shard < shards.count(); ++shard)
      shards[shard].prefetch_bounds({bounds.data(), bounds.size()});
  }

  boost::container::static_vector<Range, kRangesAtOnce> all;
  boost::container::static_vector<std::string, kRangesAtOnce> errors;
};

// Calls answer(request, range) for each that is sound, until it gives false.
template <class Answer>
void for_each_range(Call& call, const SortedSetValue* set, By by, Direction direction,
                    Answer answer) {
  for_each_batch(call, kRangesAtOnce, [&](std::span<const resp::Request> requests) {
    const Ranges ranges(requests, by, direction);
    if (set != nullptr) ranges.prefetch(set->shards());
    for (size_t i = 0; i < requests.size(); ++i) {
      if (!ranges.errors[i].empty()) {
        call.reply.error(ranges.errors[i]);
      } else if (!answer(requests[i], ranges.all[i])) {
        return;
      }
    }
  });
}

// With `only_counts`, each reply is the size of the range.
void answer_ranges(Call& call, By by, Direction direction, bool only_counts) {
  const auto set = only_counts ? open_set(call) : open_set_for_long_read(call);
  if (call.deferral != Deferral::kNone) return;
  if (!set || *set == nullptr) {
    call.reply.rewind(call.reply_start);
    return for_each_range(call, nullptr, by, direction, [&](const resp::Request&, const Range&) {
      if (!set) call.reply.error(kWrongType);
      if (set) only_counts ? call.reply.count(0) : call.reply.array(0);
      return true;
    });
  }
  const Shards& shards = (*set)->shards();
  limit_run(call, shards);
  const auto lock = (*set)->lock_ranks(call.keys);
  for_each_range(call, *set, by, direction, [&](const resp::Request& request, const Range& range) {
    const Ranks ranks = range.in(shards);
    if (!call.has_turn_for(
            request, !only_counts && is_long(**set, ranks.size(), OrderedValue::kMaxLoopVisits)))
      return false;
    write_or_refuse(call.reply, 1, [&] {
      only_counts ? call.reply.count(ranks.size())
                  : write_range(call.reply, shards, ranks, range.is_reversed(), range.scores());
    });
    return true;
  });
}

void list(Call& call, By by, Direction direction) { answer_ranges(call, by, direction, false); }
void count(Call& call, By by) { answer_ranges(call, by, Direction::kUp, true); }

void erase_range(Call& call, By by) {
  const auto range = read_range(call, by, Direction::kUp);
  const auto set = range ? open_set(call) : std::nullopt;
  if (!set) return;
  if (*set == nullptr) return call.reply.count(0);
  const Ranks ranks = range->in((*set)->shards());
  if (call.move_to_background_if(!removes_key(**set, ranks) && is_long(**set, ranks.size())))
    return;
  erase_ranks(call.keys, call.key, **set, ranks);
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
  if (set != nullptr && call.move_to_background_if(is_long(*set, ranks.size()))) return;
  const bool may_be_compact =
      !range->is_by_rank() || ranks.size() <= SortedSetValue::kMaxCompactMembers;
  store_members(call, may_be_compact, [&](const auto& add) {
    Status added;
    if (set != nullptr)
      set->shards().for_each_many(ranks, range->is_reversed(), [&](Members members) {
        return static_cast<bool>(added = add(members));
      });
    return added;
  });
}

template <auto kHandler, auto... kChoices>
void with(Call& call) {
  kHandler(call, kChoices...);
}

constexpr CommandFlags kLists = kRead | kItemBatch | kCopiesValue;
constexpr CommandFlags kRemoves = kWrite | kCopiesValue;

constexpr auto kCommands = std::to_array<Command>({
    {"zrange", -4, kLists, kOneKey,
     "key start stop [BYSCORE | BYLEX] [REV] [LIMIT offset count] [WITHSCORES]",
     "Lists a range of ranks, scores or names.", with<list, By::kChoice, Direction::kChoice>},
    {"zrangestore", -5, kRemoves | kGrows, kTwoKeys,
     "key source start stop [BYSCORE | BYLEX] [REV] [LIMIT offset count]",
     "Stores a ZRANGE of the source under a key.", store},
    {"zrevrange", -4, kLists, kOneKey, "key start stop [WITHSCORES]",
     "Lists a range of ranks from the top.", with<list, By::kRank, Direction::kDown>},
    {"zrangebyscore", -4, kLists, kOneKey, "key min max [WITHSCORES] [LIMIT offset count]",
     "Lists a range of scores.", with<list, By::kScore, Direction::kUp>},
    {"zrevrangebyscore", -4, kLists, kOneKey, "key max min [WITHSCORES] [LIMIT offset count]",
     "ZRANGEBYSCORE from the top.", with<list, By::kScore, Direction::kDown>},
    {"zrangebylex", -4, kLists, kOneKey, "key min max [LIMIT offset count]",
     "Lists a range of names, where all scores are equal.", with<list, By::kName, Direction::kUp>},
    {"zrevrangebylex", -4, kLists, kOneKey, "key max min [LIMIT offset count]",
     "ZRANGEBYLEX from the top.", with<list, By::kName, Direction::kDown>},
    {"zcount", 4, kRead | kFast | kItemBatch, kOneKey, "key min max", "Counts a range of scores.",
     with<count, By::kScore>},
    {"zlexcount", 4, kRead | kFast | kItemBatch, kOneKey, "key min max", "Counts a range of names.",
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
