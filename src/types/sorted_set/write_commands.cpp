// The commands that add and remove members by name. On a reserved set they run in parallel.
#include <algorithm>
#include <array>
#include <boost/container/small_vector.hpp>
#include <cmath>
#include <list>
#include <string>

#include "base/double_text.h"
#include "command/expiry_argument.h"
#include "types/item_batch.h"
#include "types/sorted_set/set_access.h"
#include "types/sorted_set/sorted_set_commands.h"
#include "types/value_commands.h"

namespace winnow {
namespace {

using Writer = SortedSetValue::Writer;

// Whether it takes more than the shared lock to write to the call's set.
bool needs_exclusive_lock(const Call& call, const SortedSetValue* set) {
  return set == nullptr || !set->is_reserved() || set->is_compact() ||
         call.server.waiters.is_awaited(call.key);
}

// As open_set(), under the lock that the write needs. It gives no member a deadline before
// `first_deadline`. Long names would hold a shard while event loops sleep on it.
std::optional<SortedSetValue*> open_to_write(Call& call, size_t name_bytes,
                                             UnixMillis first_deadline = kNever) {
  if (!call.keys.is_exclusive()) {
    const Entry* entry = call.keys.find(call.key);
    const bool can_share = name_bytes <= kMaxLoopBytes / 4 &&
                           !needs_exclusive_lock(call, value_as<SortedSetValue>(entry)) &&
                           call.keys.due_at(call.key, *entry) <= first_deadline;
    if (!can_share && !lock_exclusively(call)) return std::nullopt;
  }
  return open_set(call);
}

enum class Form : uint8_t { kAdd, kIncrement, kAddExpiring };

// One request of ZADD, ZINCRBY or ZADDEX, and what came of it.
struct Addition {
  bool only_new = false;
  bool only_held = false;
  bool only_greater = false;
  bool only_less = false;
  bool counts_changes = false;
  bool increments = false;
  bool is_many = false;
  UnixMillis deadline = Member::kNoDeadline;

  std::string_view error;
  uint32_t count = 0;
  // Of an increment; NaN if a condition stopped it.
  double score = NAN;

  bool take_option(ArgReader& args) {
    constexpr auto kOptions = std::to_array<std::pair<std::string_view, bool Addition::*>>(
        {{"nx", &Addition::only_new},
         {"xx", &Addition::only_held},
         {"gt", &Addition::only_greater},
         {"lt", &Addition::only_less},
         {"ch", &Addition::counts_changes},
         {"incr", &Addition::increments}});
    return std::ranges::any_of(kOptions, [&](const auto& option) {
      return args.take(option.first) && (this->*option.second = true);
    });
  }

  std::string_view conflict(size_t words) const {
    if (words == 0 || words % 2 != 0) return kSyntaxError;
    if (only_new && only_held) return "ERR XX and NX options at the same time are not compatible";
    if ((only_new ? 1 : 0) + (only_greater ? 1 : 0) + (only_less ? 1 : 0) > 1)
      return "ERR GT, LT, and/or NX options at the same time are not compatible";
    return increments && words > 2 ? "ERR INCR option supports a single increment-element pair"
                                   : "";
  }
};

// The members of all of a call's requests.
class Additions {
 public:
  Additions(const Call& call, Form form) {
    for (const resp::Request& request : call.run) {
      Addition& addition = requests_.emplace_back();
      addition.increments = form == Form::kIncrement;
      const bool starts_with_score = !request.args[2].empty() && request.args[2][0] <= '9';
      take_pairs(starts_with_score && form != Form::kAddExpiring
                     ? request.args.subspan(2)
                     : read_options(call, request.args, form));
    }
  }

  size_t size() const { return writes_.size(); }
  size_t name_bytes() const { return name_bytes_; }
  UnixMillis first_deadline() const { return first_deadline_; }
  bool may_add() const {
    return std::ranges::any_of(
        requests_, [](const Addition& one) { return one.error.empty() && !one.only_held; });
  }

  // A life starts once the set is locked.
  void postpone(int64_t millis) {
    for (Addition& addition : requests_) {
      if (millis > 0 && addition.deadline != Member::kNoDeadline)
        addition.deadline = std::min(addition.deadline + millis, SortedSetValue::kMaxDeadline);
    }
  }

  void apply(SortedSetValue& set, Writer& writer) {
    writer.for_each_group(
        size(), [&](size_t i) { return writes_[i].name; },
        [&](const Shards::Group& group) {
          std::array<double, SortedSet::kMaxBatch> scores;
          for (size_t i = 0; i < group.names.size(); ++i)
            scores[i] = writes_[group.indexes[i]].score;
          const auto hints =
              group.set.prefetch(group.names, std::span(scores).first(group.names.size()),
                                 requests_[writes_[group.indexes[0]].request].increments);
          for (size_t i = 0; i < group.names.size(); ++i) {
            Addition& addition = requests_[writes_[group.indexes[i]].request];
            if (addition.is_many && set.is_compact()) set.set_compact(false);
            apply_one(addition, group.set, group.names[i], scores[i], hints[i], writer);
          }
        });
  }

  // Those that were sound get the error.
  void refuse(std::string_view error) {
    for (Addition& addition : requests_) {
      if (addition.error.empty()) addition.error = errors_.emplace_back(error);
    }
  }

  void reply(resp::ReplyWriter& reply) const {
    for (const Addition& addition : requests_) {
      if (!addition.error.empty()) {
        reply.error(addition.error);
      } else if (!addition.increments) {
        reply.count(addition.count);
      } else {
        std::isnan(addition.score) ? reply.null() : reply.real(addition.score);
      }
    }
  }

 private:
  struct Write {
    std::string_view name;
    double score;
    size_t request;
  };

  // Gives what follows them.
  resp::Args read_options(const Call& call, resp::Args words, Form form) {
    Addition& addition = requests_.back();
    ArgReader args(words, 2);
    for (bool wants_life = form == Form::kAddExpiring; wants_life;) {
      const bool is_seconds = args.take("ex", 1);
      if (is_seconds || args.take("px", 1)) {
        addition.deadline = read_expiry(args, is_seconds ? kInSeconds : kInMillis, call, 1,
                                        SortedSetValue::kMaxDeadline);
        first_deadline_ = std::min(first_deadline_, addition.deadline);
        wants_life = false;
      } else if (!addition.take_option(args)) {
        args.fail("ERR EX seconds or PX milliseconds must come before the scores");
        wants_life = false;
      }
    }
    while (args.more() && (args.rest()[0].empty() || args.rest()[0][0] > '9') &&
           addition.take_option(args)) {
    }
    if (args.has_failed()) addition.error = errors_.emplace_back(args.error());
    return args.rest();
  }

  void take_pairs(resp::Args pairs) {
    Addition& addition = requests_.back();
    if (addition.error.empty()) addition.error = addition.conflict(pairs.size());
    addition.is_many = pairs.size() > 2 * SortedSetValue::kMaxCompactMembers;
    const size_t first = writes_.size();
    for (; addition.error.empty() && !pairs.empty(); pairs = pairs.subspan(2)) {
      const double score = parse_double_or_nan(pairs[0]);
      if (std::isnan(score)) addition.error = "ERR value is not a valid float";
      writes_.emplace_back(pairs[1], score, requests_.size() - 1);
      name_bytes_ += pairs[1].size();
    }
    if (!addition.error.empty()) writes_.resize(first);
  }

  static void apply_one(Addition& addition, SortedSet& set, const SortedSet::Name& name,
                        double score, SortedSet::Hint hint, Writer& writer) {
    const std::optional<Member> held = set.find(name);
    if (held ? addition.only_new : addition.only_held) return;
    if (!held) {
      writer.put(set, name, writer.kept_score(name.bytes, score, true), addition.deadline, hint);
      ++addition.count;
      addition.score = score;
      return;
    }
    if (addition.increments) score += held->score;
    if (std::isnan(score)) addition.error = "ERR resulting score is not a number (NaN)";
    if (std::isnan(score) || (addition.only_greater && score <= held->score) ||
        (addition.only_less && score >= held->score))
      return;
    addition.score = score;
    const bool keeps_deadline = addition.increments && addition.deadline == Member::kNoDeadline;
    const UnixMillis deadline = keeps_deadline ? held->deadline : addition.deadline;
    if (score != held->score) {
      writer.put(set, name, writer.kept_score(name.bytes, score, false), deadline, hint);
      if (addition.counts_changes) ++addition.count;
    } else if (deadline != held->deadline) {
      writer.put(set, name, held->score, deadline);
    }
  }

  boost::container::small_vector<Addition, 64> requests_;
  boost::container::small_vector<Write, 512> writes_;
  // What their `error`s are views of.
  std::list<std::string> errors_;
  size_t name_bytes_ = 0;
  UnixMillis first_deadline_ = kNever;
};

template <Form kForm>
void add(Call& call) {
  Additions additions(call, kForm);
  if (call.move_to_background_if(additions.size() > OrderedValue::kMaxLoopEdits)) return;
  if (additions.size() == 0) return additions.reply(call.reply);
  call.reply.reserve_bulks(call.run.size(), call.run.size() * DoubleText::kMaxBytes);
  const UnixMillis read_at = call.keys.now();
  const auto set = open_to_write(call, additions.name_bytes(), additions.first_deadline());
  if (!set) {
    if (call.deferral != Deferral::kNone) return;
    call.reply.rewind(call.reply_start);
    additions.refuse(kWrongType);
  } else if (*set != nullptr || additions.may_add()) {
    additions.postpone(call.keys.now() - read_at);
    const Status added = grow_ordered(call, *set, additions.size(), additions.name_bytes(),
                                      [&](SortedSetValue& value) {
                                        Writer writer(value, call.keys, call.key);
                                        Status room = writer.check_room(additions.size());
                                        if (room) additions.apply(value, writer);
                                        return room;
                                      });
    if (!added) additions.refuse(resp::error_text(added.error()));
    Entry* entry = call.keys.is_exclusive() && additions.first_deadline() != kNever
                       ? call.keys.find(call.key)
                       : nullptr;
    if (entry != nullptr) call.keys.schedule(call.key, *entry);
  }
  additions.reply(call.reply);
}

void remove(Call& call) {
  const ItemBatch batch(call, 2, true);
  const resp::Args names = batch.items();
  if (call.move_to_background_if(names.size() > OrderedValue::kMaxLoopEdits)) return;
  size_t name_bytes = 0;
  for (const std::string_view name : names) name_bytes += name.size();
  const auto set = open_to_write(call, name_bytes);
  if (!set) return;
  Answers<bool> erased(names.size());
  std::ranges::fill(erased.span(), false);
  bool may_be_empty = false;
  if (*set != nullptr) {
    Writer writer(**set, call.keys, call.key);
    writer.for_each_group(
        names.size(), [&](size_t i) { return names[i]; },
        [&](const Shards::Group& group) {
          const auto hints = group.set.prefetch(group.names);
          for (size_t i = 0; i < group.names.size(); ++i)
            erased.span()[group.indexes[i]] = writer.erase(group.set, group.names[i], hints[i]);
          may_be_empty |= group.set.size() == 0;
        });
  }
  write_counts(call, erased.span());
  // A reserved set that misses this only keeps the sign of its next zeros.
  if (!may_be_empty || !(call.keys.is_exclusive() || call.keys.relock_exclusive())) return;
  if (auto* left = value_as<SortedSetValue>(call.keys.find(call.key)))
    finish_write(call.keys, call.key, *left);
}

void reserve(Call& call) {
  ArgReader args(call.args, 2);
  if (!args.take("shards")) refuse_option(args);
  const uint32_t shards = read_shards(args);
  args.require(call.keys.find(call.key) == nullptr, "ERR key already exists");
  if (args.refused(call.reply)) return;
  if (install_value(call, SortedSetValue::create(call.keys.budget(), shards))) call.reply.ok();
}

constexpr CommandFlags kByName = kWrite | kStartsShared | kItemBatch | kFast;

constexpr auto kCommands = std::to_array<Command>({
    {"zreserve", 4, kWrite | kGrows | kReserves, kOneKey, "key SHARDS shards",
     "Creates a sorted set that threads write in parallel. It stays when it is empty.", reserve},
    {"zadd", -4, kByName | kGrows, kOneKey,
     "key [NX | XX] [GT | LT] [CH] [INCR] score member [score member ...]",
     "Adds members or changes their scores. Unless with INCR, it clears their expiry.",
     add<Form::kAdd>},
    {"zaddex", -6, kByName | kGrows, kOneKey,
     "key <EX seconds | PX milliseconds> [NX | XX] [GT | LT] [CH] [INCR] score member [score "
     "member ...]",
     "A ZADD whose members expire after that time.", add<Form::kAddExpiring>},
    {"zincrby", 4, kByName | kGrows, kOneKey, "key increment member",
     "Adds to a member's score, and gives it. The member keeps its expiry.", add<Form::kIncrement>},
    {"zrem", -3, kByName, kOneKey, "key member [member ...]", "Removes members, and counts them.",
     remove},
});

}  // namespace

CommandGroup sorted_set_write_commands() { return {kSortedSetGroup, kCommands}; }

}  // namespace winnow
