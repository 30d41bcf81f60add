// The commands that read members by name, by chance or by scan.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <boost/unordered/unordered_flat_set.hpp>
#include <charconv>
#include <cmath>
#include <random>
#include <vector>

#include "base/double_text.h"
#include "base/random.h"
#include "types/item_batch.h"
#include "types/sorted_set/set_access.h"
#include "types/sorted_set/sorted_set_commands.h"

namespace winnow {
namespace {

void card(Call& call) {
  const auto set = open_set(call);
  if (!set) return;
  if (*set == nullptr) return call.reply.count(0);
  const auto lock = (*set)->lock_ranks(call.keys);
  call.reply.count((*set)->shards().size());
}

template <bool kAsArrays>
void score(Call& call) {
  const auto set = open_set(call);
  if (!set) return;
  const ItemBatch batch(call, 2, kAsArrays);
  Answers<double> scores(batch.items().size());
  if (*set == nullptr) {
    std::ranges::fill(scores.span(), NAN);
  } else {
    (*set)->find(
        call.keys, scores.span().size(), [&](size_t i) { return batch.items()[i]; },
        [&](size_t i, const std::optional<Member>& member) {
          scores.span()[i] = member ? member->score : NAN;
        });
  }
  batch.reply<double>(call.reply, scores.span(), [&](std::span<const double> some) {
    for (const double one : some) std::isnan(one) ? call.reply.null() : call.reply.real(one);
  });
}

struct Ranked {
  std::optional<Member> member;
  size_t rank;
};

// One for each of up to SortedSet::kMaxBatch requests.
void find_ranks(const SortedSetValue& set, std::span<const resp::Request> requests, Ranked* found) {
  const Shards& shards = set.shards();
  std::array<SortedSet::Name, SortedSet::kMaxBatch> names;
  std::array<std::optional<Member>, SortedSet::kMaxBatch> members;
  std::array<size_t, SortedSet::kMaxBatch> ranks{};
  for (size_t i = 0; i < requests.size(); ++i) names[i] = requests[i].args[2];
  if (shards.count() == 1) {
    shards[0].find(std::span(names).first(requests.size()), members.data(), ranks.data());
  } else {
    for (size_t i = 0; i < requests.size(); ++i) members[i] = shards.of(names[i]).find(names[i]);
    for (uint32_t shard = 0; shard < shards.count(); ++shard)
      shards[shard].add_counts_not_above(std::span(members).first(requests.size()), ranks.data());
    for (size_t& rank : ranks) --rank;
  }
  for (size_t i = 0; i < requests.size(); ++i) found[i] = {members[i], ranks[i]};
}

// Empty if the request is sound.
std::string rank_error(const Call& call, resp::Args args) {
  if (args.size() > 4) return wrong_arity_error(call.command.name);
  return args.size() == 4 && !equals_ignoring_case(args[3], "withscore") ? std::string(kSyntaxError)
                                                                         : "";
}

void write_rank(Call& call, resp::Args args, const Ranked& found) {
  const bool with_score = args.size() > 3;
  if (with_score && !rank_error(call, args).empty())
    return call.reply.error(rank_error(call, args));
  if (!found.member) return with_score ? call.reply.null_array() : call.reply.null();
  if (with_score) call.reply.array(2);
  call.reply.count(found.rank);
  if (with_score) call.reply.real(found.member->score);
}

template <bool kIsReversed>
void rank(Call& call) {
  const auto set = open_set(call);
  if (!set) {
    if (call.deferral != Deferral::kNone) return;
    call.reply.rewind(call.reply_start);
    for (const resp::Request& request : call.run) {
      const std::string error = rank_error(call, request.args);
      call.reply.error(error.empty() ? kWrongType : error);
    }
    return;
  }
  if (*set != nullptr) limit_run(call, (*set)->shards());
  for_each_batch(call, SortedSet::kMaxBatch, [&](std::span<const resp::Request> requests) {
    std::array<Ranked, SortedSet::kMaxBatch> found;
    if (*set != nullptr) {
      const auto lock = (*set)->lock_ranks(call.keys);
      find_ranks(**set, requests, found.data());
      const size_t last = kIsReversed ? (*set)->shards().size() - 1 : 0;
      for (size_t i = 0; i < requests.size() && kIsReversed; ++i)
        found[i].rank = last - found[i].rank;
    }
    for (size_t i = 0; i < requests.size(); ++i) write_rank(call, requests[i].args, found[i]);
  });
}

size_t random_below(size_t end) {
  thread_local std::mt19937_64 engine(random_word());
  return std::uniform_int_distribution<size_t>(0, end - 1)(engine);
}

// Floyd's sampling, with each new one swapped to a random place.
std::vector<size_t> distinct_below(size_t end, size_t count) {
  boost::unordered_flat_set<size_t> seen;
  std::vector<size_t> picks;
  for (size_t limit = end - count; limit < end; ++limit) {
    const size_t pick = random_below(limit + 1);
    picks.push_back(seen.contains(pick) ? limit : pick);
    seen.insert(picks.back());
    std::swap(picks.back(), picks[random_below(picks.size())]);
  }
  return picks;
}

void write_random(Call& call, const SortedSetValue& set, int64_t wanted, Scores scores) {
  constexpr size_t kMinReplyBytes = 6;
  const Shards& shards = set.shards();
  const size_t size = shards.size();
  const size_t count = wanted < 0 && size != 0 ? static_cast<size_t>(-wanted)
                                               : std::min(static_cast<size_t>(wanted), size);
  call.reply.require_room(std::min<size_t>(count, UINT64_MAX / 16) * kMinReplyBytes);
  if (call.move_to_background_if(is_long(set, count))) return;
  if (wanted >= 0 && count == size) return write_range(call.reply, shards, {0, size}, true, scores);
  const std::vector<size_t> picks = distinct_below(size, wanted >= 0 ? count : 0);
  write_header(call.reply, count, scores);
  for (size_t i = 0; i < count; ++i)
    write_members(call.reply, std::array{shards.pick(wanted >= 0 ? picks[i] : random_below(size))},
                  scores);
}

void random_member(Call& call) {
  ArgReader args(call.args, 2);
  const bool has_count = args.more();
  const int64_t count = has_count ? args.integer() : 1;
  args.require(
      count != INT64_MIN,
      "ERR value is out of range, value must between -9223372036854775807 and 9223372036854775807");
  const bool with_scores = args.take("withscores");
  args.require(!args.more(), kSyntaxError);
  args.require(!with_scores || (count >= -(INT64_MAX / 2) && count <= INT64_MAX / 2),
               "ERR value is out of range");
  if (args.refused(call.reply)) return;
  const auto set = open_set_for_long_read(call);
  if (!set) return;
  if (*set == nullptr) return has_count ? call.reply.array(0) : call.reply.null();
  const auto lock = (*set)->lock_ranks(call.keys);
  if (has_count)
    return write_random(call, **set, count, with_scores ? Scores::kByProtocol : Scores::kNone);
  const Shards& shards = (*set)->shards();
  shards.size() == 0 ? call.reply.null()
                     : call.reply.bulk(shards.pick(random_below(shards.size())).name);
}

struct ScanOptions {
  size_t count = 10;
  std::string_view pattern = "*";
};

ScanOptions read_scan_options(ArgReader& args) {
  ScanOptions options;
  while (args.more()) {
    if (args.take("count", 1)) {
      const int64_t count = args.integer();
      args.require(count >= 1, kSyntaxError);
      options.count = static_cast<size_t>(count);
    } else if (args.take("match", 1)) {
      options.pattern = args.text();
    } else {
      args.fail(args.take("novalues") ? "ERR NOVALUES option can only be used in HSCAN"
                                      : kSyntaxError);
    }
  }
  return options;
}

// A cursor is the first position that has not been visited. Gives the next.
uint64_t scan_members(const SortedSetValue& set, uint64_t cursor, const ScanOptions& options,
                      std::vector<Member>& found) {
  constexpr uint64_t kPositions = uint64_t{1} << 32U;
  const Shards& shards = set.shards();
  const auto take = [&](const Member& member) {
    if (options.pattern == "*" || glob_match(options.pattern, member.name)) found.push_back(member);
  };
  found.reserve(set.is_compact() ? shards.size() : std::min(2 * options.count, shards.size()));
  if (set.is_compact()) {
    shards.for_each({0, shards.size()}, false, [&](Members members) {
      std::ranges::for_each(members, take);
      return true;
    });
    return 0;
  }
  if (cursor >= kPositions) return 0;
  const double share = static_cast<double>(options.count) / static_cast<double>(shards.size());
  const uint64_t end =
      std::min(kPositions, cursor + 1 + static_cast<uint64_t>(std::min(share, 1.0) * kPositions));
  for (uint32_t shard = 0; shard < shards.count(); ++shard)
    shards[shard].scan(static_cast<uint32_t>(cursor), static_cast<uint32_t>(end - 1), take);
  return end % kPositions;
}

void write_scan(resp::ReplyWriter& reply, uint64_t cursor, Members members, bool is_compact) {
  reply.array(2);
  reply.bulk(fmt::to_string(cursor));
  reply.array(2 * members.size());
  for (const Member& member : members) {
    reply.bulk(member.name);
    // Redis prints a large set's scores with 17 digits here, and nowhere else.
    std::array<char, DoubleText::kMaxBytes> digits;
    char* const end = digits.data() + digits.size();
    const bool is_whole = std::abs(member.score) < 1e15 && std::trunc(member.score) == member.score;
    reply.bulk({digits.data(), is_compact || is_whole
                                   ? DoubleText(member.score).write(digits.data())
                                   : std::to_chars(digits.data(), end, member.score,
                                                   std::chars_format::general, 17)
                                         .ptr});
  }
}

void scan(Call& call) {
  ArgReader args(call.args, 2);
  const uint64_t cursor = args.unsigned_integer("ERR invalid cursor");
  if (args.refused(call.reply)) return;
  const auto set = open_set_for_long_read(call);
  if (!set) return;
  if (*set == nullptr) return write_scan(call.reply, 0, {}, true);
  const auto lock = (*set)->lock_ranks(call.keys);
  const size_t size = (*set)->shards().size();
  const ScanOptions options = size != 0 ? read_scan_options(args) : ScanOptions{};
  if (args.refused(call.reply) ||
      call.move_to_background_if(is_long(**set, std::min(options.count, size))))
    return;
  std::vector<Member> found;
  const uint64_t next = size != 0 ? scan_members(**set, cursor, options, found) : 0;
  write_scan(call.reply, next, found, (*set)->is_compact());
}

constexpr auto kCommands = std::to_array<Command>({
    {"zcard", 2, kRead | kFast, kOneKey, "key", "Counts the members.", card},
    {"zscore", 3, kRead | kFast | kItemBatch, kOneKey, "key member", "Gives a member's score.",
     score<false>},
    {"zmscore", -3, kRead | kFast | kItemBatch, kOneKey, "key member [member ...]",
     "Gives the score of each member.", score<true>},
    {"zrank", -3, kRead | kFast | kItemBatch, kOneKey, "key member [WITHSCORE]",
     "Counts the members before this one.", rank<false>},
    {"zrevrank", -3, kRead | kFast | kItemBatch, kOneKey, "key member [WITHSCORE]",
     "Counts the members after this one.", rank<true>},
    {"zrandmember", -2, kRead | kUnforeseeable, kOneKey, "key [count [WITHSCORES]]",
     "Gives members at random. With a negative count they may repeat.", random_member},
    {"zscan", -3, kRead | kCopiesValue, kOneKey, "key cursor [MATCH pattern] [COUNT count]",
     "Lists members and their scores a few at a time.", scan},
});

}  // namespace

CommandGroup sorted_set_lookup_commands() { return {kSortedSetGroup, kCommands}; }

}  // namespace winnow
