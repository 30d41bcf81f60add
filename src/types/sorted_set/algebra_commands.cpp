// Unions, intersections and differences.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <boost/unordered/unordered_flat_map.hpp>
#include <boost/unordered/unordered_flat_set.hpp>
#include <cmath>
#include <tuple>
#include <vector>

#include "types/sorted_set/set_access.h"
#include "types/sorted_set/sorted_set_commands.h"

namespace winnow {
namespace {

enum class Operation : uint8_t { kUnion, kIntersection, kDifference };
enum class Output : uint8_t { kReply, kStore, kCount };
enum class Aggregate : uint8_t { kSum, kMin, kMax, kCount };

struct Source {
  // Null for a missing key.
  const SortedSetValue* set = nullptr;
  size_t size = 0;
  size_t position = 0;
  double weight = 1;
};

struct Query {
  std::vector<Source> sources;
  Aggregate aggregate = Aggregate::kSum;
  bool with_scores = false;
  // 0 is none.
  size_t limit = 0;

  double weighted(const Source& source, double score) const {
    return aggregate == Aggregate::kCount ? source.weight : source.weight * score;
  }
  void combine(double& total, double score) const {
    if (aggregate == Aggregate::kMin || aggregate == Aggregate::kMax) {
      if (aggregate == Aggregate::kMin ? score < total : score > total) total = score;
    } else {
      total = zero_if_nan(total + score);
    }
  }
  static double zero_if_nan(double score) { return std::isnan(score) ? 0 : score; }
};

struct NameHash {
  using is_avalanching = void;  // NOLINT(readability-identifier-naming)
  size_t operator()(std::string_view name) const { return SortedSet::Name(name).hash; }
};

Aggregate read_aggregate(ArgReader& args) {
  constexpr std::array<std::string_view, 4> kNames{"sum", "min", "max", "count"};
  const auto* name =
      std::ranges::find_if(kNames, [&](std::string_view one) { return args.take(one); });
  args.require(name != kNames.end(), kSyntaxError);
  return static_cast<Aggregate>((name - kNames.begin()) % 4);
}

void read_options(ArgReader& args, Operation operation, Output output, Query& query) {
  constexpr std::string_view kBadLimit = "ERR LIMIT can't be negative";
  const bool has_weights = operation != Operation::kDifference && output != Output::kCount;
  while (args.more()) {
    if (has_weights && args.take("weights", query.sources.size())) {
      for (Source& source : query.sources)
        source.weight = args.real("ERR weight value is not a float");
    } else if (has_weights && args.take("aggregate", 1)) {
      query.aggregate = read_aggregate(args);
    } else if (output == Output::kReply && args.take("withscores")) {
      query.with_scores = true;
    } else {
      args.require(output == Output::kCount && args.take("limit", 1), kSyntaxError);
      const int64_t limit = args.integer(kBadLimit);
      args.require(limit >= 0, kBadLimit);
      query.limit = static_cast<size_t>(limit);
    }
  }
}

// False if the handler must return. No shard is locked: a reserved source gets the keys' exclusive
// locks instead.
bool open_sources(Call& call, resp::Args names, Query& query) {
  std::vector<Key> keys;
  for (const std::string_view name : names) keys.push_back(call.keys.key(name));
  const auto is_reserved = [&](Key key) {
    const auto* set = value_as<SortedSetValue>(call.keys.find(key));
    return set != nullptr && set->is_reserved();
  };
  if ((std::ranges::any_of(keys, is_reserved) && !lock_exclusively(call)) ||
      !remove_expired_members(call, keys))
    return false;
  for (const Key key : keys) {
    const Entry* entry = call.keys.find(key);
    const auto* set = value_as<SortedSetValue>(entry);
    if (entry != nullptr && set == nullptr) {
      call.reply.error(kWrongType);
      return false;
    }
    query.sources.push_back({set, set != nullptr ? set->shards().size() : 0, query.sources.size()});
  }
  return true;
}

// Calls keep(member, the one of its name in `other` or nothing) for each, and drops it if that
// gives false. The order stays.
template <class Keep>
void sift(std::vector<Member>& members, const Source& other, Keep keep) {
  other.set->shards().for_each_group(
      members.size(), [&](size_t i) { return members[i].name; }, Shards::Locking::kNone, *other.set,
      [&](const Shards::Group& group) {
        std::array<std::optional<Member>, SortedSet::kMaxBatch> found;
        group.set.find(group.names, found.data());
        for (size_t i = 0; i < group.names.size(); ++i) {
          Member& member = members[group.indexes[i]];
          if (!keep(member, found[i])) member.score = NAN;
        }
      });
  std::erase_if(members, [](const Member& member) { return std::isnan(member.score); });
}

// In a difference, reading all of such a source is less work than asking it about the first.
bool is_gathered(const Query& query, const Source& source, Operation operation) {
  return operation == Operation::kDifference && source.size < query.sources.front().size / 4;
}

// Passes the first source's members that the others leave to take(), some at a time, until that
// gives false.
template <class Take>
void filter_first(const Query& query, Operation operation, Take take) {
  const bool is_intersection = operation == Operation::kIntersection;
  const Source& first = query.sources.front();
  if (first.size == 0) return;
  boost::unordered_flat_set<std::string_view, NameHash> gathered;
  std::vector<const Source*> asked;
  for (const Source& source : std::span(query.sources).subspan(1)) {
    if (source.size == 0) continue;
    if (!is_gathered(query, source, operation)) {
      asked.push_back(&source);
      continue;
    }
    source.set->shards().for_each({0, source.size}, false, [&](Members members) {
      for (const Member& member : members) gathered.insert(member.name);
      return true;
    });
  }
  std::vector<Member> kept;
  first.set->shards().for_each_many({0, first.size}, false, [&](Members members) {
    kept.assign(members.begin(), members.end());
    if (!gathered.empty())
      std::erase_if(kept, [&](const Member& member) { return gathered.contains(member.name); });
    for (Member& member : kept)
      member.score = Query::zero_if_nan(query.weighted(first, member.score));
    for (size_t i = 0; i < asked.size() && !kept.empty(); ++i) {
      sift(kept, *asked[i], [&](Member& member, const std::optional<Member>& found) {
        if (found && is_intersection)
          query.combine(member.score, query.weighted(*asked[i], found->score));
        return found.has_value() == is_intersection;
      });
    }
    return take(kept);
  });
}

void unite(const Query& query, std::vector<Member>& result) {
  boost::unordered_flat_map<std::string_view, size_t, NameHash> places;
  for (const Source& source : query.sources) {
    if (source.size == 0) continue;
    // Nothing after the last source looks its members up, and it is the largest.
    const bool is_last = &source == &query.sources.back();
    source.set->shards().for_each({0, source.size}, false, [&](Members members) {
      for (const Member& member : members) {
        const double score = Query::zero_if_nan(query.weighted(source, member.score));
        const auto place = is_last ? places.find(member.name)
                                   : places.try_emplace(member.name, result.size()).first;
        if (place == places.end() || place->second == result.size()) {
          result.push_back({member.name, score});
        } else {
          query.combine(result[place->second].score, score);
        }
      }
      return true;
    });
  }
}

void count_intersection(Call& call, const Query& query) {
  const size_t limit = query.limit != 0 ? query.limit : SIZE_MAX;
  size_t count = 0;
  filter_first(query, Operation::kIntersection,
               [&](Members members) { return (count += members.size()) < limit; });
  call.reply.count(std::min(count, limit));
}

constexpr size_t kStep = 256;
Members step_of(Members members, size_t first) {
  return members.subspan(first, std::min(kStep, members.size() - first));
}

void store(Call& call, Members members) {
  const bool is_compact = members.size() <= SortedSetValue::kMaxCompactMembers &&
                          std::ranges::all_of(members, [](const Member& member) {
                            return member.name.size() <= SortedSetValue::kMaxCompactNameBytes;
                          });
  store_members(call, is_compact, [&](const auto& add) {
    Status added;
    for (size_t first = 0; added && first < members.size(); first += kStep)
      added = add(step_of(members, first));
    return added;
  });
}

// The most members that the result can have.
size_t most_members(const Query& query, Operation operation) {
  if (operation != Operation::kUnion) return query.sources.front().size;
  size_t sum = 0;
  std::vector<const SortedSetValue*> sets;
  for (const Source& source : query.sources) {
    if (source.size != 0) sets.push_back(source.set);
  }
  std::ranges::sort(sets);
  sets.erase(std::ranges::unique(sets).begin(), sets.end());
  for (const SortedSetValue* set : sets) sum += set->shards().size();
  return sum;
}

bool is_long(const Query& query, Operation operation) {
  size_t visits = 0;
  size_t bytes = 0;
  for (const Source& source : query.sources) {
    const size_t own = std::min(
        source.size, operation == Operation::kUnion ? SIZE_MAX : query.sources.front().size);
    visits += own;
    if (own != 0) bytes += own * (source.set->memory_bytes() / source.size);
  }
  return visits > 2 * OrderedValue::kMaxLoopEdits || bytes > kMaxLoopBytes;
}

void answer(Call& call, const Query& query, Operation operation, Output output) {
  // In a table that has just doubled.
  constexpr size_t kHashedBytes = 80;
  const size_t most = most_members(query, operation);
  size_t hashed = operation == Operation::kUnion ? most : 0;
  for (const Source& source : query.sources)
    hashed += is_gathered(query, source, operation) ? source.size : 0;
  const Allowance scratch(call.server.client_memory,
                          (most * sizeof(Member)) + (hashed * kHashedBytes));
  if (!scratch) return call.reply.error("OOM no room for the result within 'maxmemory-clients'");
  std::vector<Member> result;
  result.reserve(most);
  if (operation == Operation::kUnion) {
    unite(query, result);
  } else {
    filter_first(query, operation, [&](Members members) {
      result.insert(result.end(), members.begin(), members.end());
      return true;
    });
  }
  const auto in_order = [](const Member& a, const Member& b) { return comes_before(a, b); };
  if (!std::ranges::is_sorted(result, in_order)) std::ranges::sort(result, in_order);
  if (output == Output::kStore) return store(call, result);
  const Scores scores = query.with_scores ? Scores::kByProtocol : Scores::kNone;
  write_header(call.reply, result.size(), scores);
  for (size_t first = 0; first < result.size(); first += kStep)
    write_members(call.reply, step_of(result, first), scores);
}

void run(Call& call, Operation operation, Output output) {
  const auto count_at = static_cast<size_t>(call.command.keys.count_at);
  ArgReader head(call.args, count_at);
  if (head.integer() < 1)
    head.fail(
        fmt::format("ERR at least 1 input key is needed for '{}' command", call.command.name));
  const resp::Args names = call.command.keys.counted(call.args);
  head.require(!names.empty(), kSyntaxError);
  Query query;
  if (head.refused(call.reply) || !open_sources(call, names, query)) return;
  ArgReader args(call.args, count_at + 1 + names.size());
  read_options(args, operation, output, query);
  // The smallest first, as in Redis, because the order of a sum decides its rounding.
  if (operation != Operation::kDifference)
    std::ranges::sort(query.sources, {},
                      [](const Source& source) { return std::pair(source.size, source.position); });
  if (args.refused(call.reply) || call.move_to_background_if(is_long(query, operation))) return;
  output == Output::kCount ? count_intersection(call, query)
                           : answer(call, query, operation, output);
}

template <Operation kOperation, Output kOutput>
void with(Call& call) {
  run(call, kOperation, kOutput);
}

constexpr KeyPositions kCountedKeys{.count_at = 1};
constexpr CommandFlags kLists = kRead | kCopiesValue;
constexpr CommandFlags kStores = kWrite | kGrows | kCopiesValue;
constexpr std::string_view kListSyntax =
    "numkeys key [key ...] [WEIGHTS weight [weight ...]] [AGGREGATE <SUM | MIN | MAX | COUNT>] "
    "[WITHSCORES]";
constexpr std::string_view kStoreSyntax =
    "key numkeys source [source ...] [WEIGHTS weight [weight ...]] [AGGREGATE <SUM | MIN | MAX | "
    "COUNT>]";

constexpr auto kCommands = std::to_array<Command>({
    {"zunion", -3, kLists, kCountedKeys, kListSyntax, "Lists the members of any of the sets.",
     with<Operation::kUnion, Output::kReply>},
    {"zinter", -3, kLists, kCountedKeys, kListSyntax, "Lists the members of all of the sets.",
     with<Operation::kIntersection, Output::kReply>},
    {"zdiff", -3, kLists, kCountedKeys, "numkeys key [key ...] [WITHSCORES]",
     "Lists the members of the first set that no other has.",
     with<Operation::kDifference, Output::kReply>},
    {"zintercard", -3, kLists, kCountedKeys, "numkeys key [key ...] [LIMIT limit]",
     "Counts the members of all of the sets.", with<Operation::kIntersection, Output::kCount>},
    {"zunionstore", -4, kStores, kKeyAndCountedKeys, kStoreSyntax, "Stores a union under a key.",
     with<Operation::kUnion, Output::kStore>},
    {"zinterstore", -4, kStores, kKeyAndCountedKeys, kStoreSyntax, "Stores an intersection.",
     with<Operation::kIntersection, Output::kStore>},
    {"zdiffstore", -4, kStores, kKeyAndCountedKeys, "key numkeys source [source ...]",
     "Stores a difference.", with<Operation::kDifference, Output::kStore>},
});

}  // namespace

CommandGroup sorted_set_algebra_commands() { return {kSortedSetGroup, kCommands}; }

}  // namespace winnow
