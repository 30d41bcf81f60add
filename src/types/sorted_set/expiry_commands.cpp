// The deadlines of single members, with the replies of Redis's HEXPIRE family.
#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "command/expiry_argument.h"
#include "types/item_batch.h"
#include "types/sorted_set/set_access.h"
#include "types/sorted_set/sorted_set_commands.h"

namespace winnow {
namespace {

constexpr int64_t kMissing = -2;
constexpr int64_t kPermanent = -1;
constexpr int64_t kConditionFailed = 0;
constexpr int64_t kChanged = 1;
constexpr int64_t kRemoved = 2;

// The last `trailing` words may follow the members.
resp::Args read_members(ArgReader& args, size_t trailing = 0) {
  constexpr std::string_view kBadCount = "ERR Number of members must be a positive integer";
  args.require(args.take("members"),
               "ERR Mandatory argument MEMBERS is missing or not at the right position");
  const uint64_t count = args.unsigned_integer(kBadCount);
  args.require(count >= 1, kBadCount);
  const resp::Args rest = args.rest();
  args.require(count <= rest.size() && rest.size() - count <= trailing,
               "ERR The `nummembers` parameter must match the number of arguments");
  if (args.has_failed()) return {};
  for (uint64_t i = 0; i < count; ++i) args.text();
  return rest.first(count);
}

void write_codes(resp::ReplyWriter& reply, std::span<const int64_t> codes) {
  reply.array(codes.size());
  for (const int64_t code : codes) reply.integer(code);
}

// decide(held deadline) gives a member's code. It gets `deadline` for kChanged, and goes for
// kRemoved.
template <class Decide>
void change_deadlines(Call& call, SortedSetValue* set, resp::Args names, UnixMillis deadline,
                      Decide decide) {
  if (call.move_to_background_if(names.size() > OrderedValue::kMaxLoopEdits)) return;
  Answers<int64_t> codes(names.size());
  std::ranges::fill(codes.span(), kMissing);
  if (set == nullptr) return write_codes(call.reply, codes.span());
  const size_t moved =
      deadline > call.keys.now() && deadline != Member::kNoDeadline ? names.size() : 0;
  const Allowance allowance = set->allow(call.keys.budget(), moved, moved * sizeof(Member));
  if (!allowance) return call.reply.error(MemoryBudget::refusal());
  {
    SortedSetValue::Writer writer(*set, call.keys, call.key);
    if (const Status room = writer.check_room(moved); !room && moved != 0)
      return call.reply.error(room.error());
    writer.for_each_group(
        names.size(), [&](size_t i) { return names[i]; },
        [&](const Shards::Group& group) {
          group.set.prefetch_names(group.names);
          for (size_t i = 0; i < group.names.size(); ++i) {
            const std::optional<Member> held = group.set.find(group.names[i]);
            const int64_t code = codes.span()[group.indexes[i]] =
                held ? decide(held->deadline) : kMissing;
            if (code == kChanged) writer.put(group.set, group.names[i], held->score, deadline);
            if (code == kRemoved) writer.erase(group.set, group.names[i]);
          }
        });
  }
  call.keys.schedule(call.key, *call.keys.find(call.key));
  finish_write(call.keys, call.key, *set);
  write_codes(call.reply, codes.span());
}

enum class Condition : uint8_t { kIfPermanent, kIfExpiring, kIfLater, kIfEarlier, kNone };

void read_condition(ArgReader& args, Condition& condition) {
  constexpr std::array<std::string_view, 4> kNames{"nx", "xx", "gt", "lt"};
  for (size_t i = 0; i < kNames.size();) {
    if (!args.take(kNames[i++])) continue;
    args.require(condition == Condition::kNone, "ERR Multiple condition flags specified");
    condition = static_cast<Condition>(std::exchange(i, 0) - 1);
  }
}

template <const ExpiryForm& kForm>
void expire(Call& call) {
  const auto set = open_set(call);
  if (!set) return;
  ArgReader args(call.args, 2);
  args.require(parse_integer(call.args[2]).value_or(0) >= 0,
               "ERR invalid expire time, must be >= 0");
  const UnixMillis deadline = read_expiry(args, kForm, call, 0, SortedSetValue::kMaxDeadline);
  Condition condition = Condition::kNone;
  read_condition(args, condition);
  const resp::Args names = read_members(args, 1);
  read_condition(args, condition);
  if (args.more()) args.fail(fmt::format("ERR unknown argument: {}", args.text().substr(0, 128)));
  if (args.refused(call.reply)) return;
  change_deadlines(call, *set, names, deadline, [&](UnixMillis held) {
    const bool is_permanent = held == Member::kNoDeadline;
    const std::array holds{is_permanent, !is_permanent, deadline > held, deadline < held, true};
    if (!holds[static_cast<size_t>(condition)]) return kConditionFailed;
    return deadline <= call.keys.now() ? kRemoved : kChanged;
  });
}

void persist(Call& call) {
  const auto set = open_set(call);
  if (!set) return;
  ArgReader args(call.args, 2);
  const resp::Args names = read_members(args);
  if (args.refused(call.reply)) return;
  change_deadlines(call, *set, names, Member::kNoDeadline, [](UnixMillis held) {
    return held == Member::kNoDeadline ? kPermanent : kChanged;
  });
}

template <const ExpiryForm& kForm>
void time_left(Call& call) {
  const auto set = open_set(call);
  if (!set) return;
  ArgReader args(call.args, 2);
  const resp::Args names = read_members(args);
  if (args.refused(call.reply)) return;
  Answers<int64_t> times(names.size());
  std::ranges::fill(times.span(), kMissing);
  const UnixMillis start = kForm.is_absolute ? 0 : call.keys.now();
  if (*set != nullptr) {
    (*set)->find(
        call.keys, names.size(), [&](size_t i) { return names[i]; },
        [&](size_t i, const std::optional<Member>& member) {
          if (!member) return;
          times.span()[i] =
              member->deadline == Member::kNoDeadline
                  ? kPermanent
                  : (member->deadline - start + kForm.unit_millis - 1) / kForm.unit_millis;
        });
  }
  write_codes(call.reply, times.span());
}

constexpr CommandFlags kSets = kWrite | kGrows | kFast;
constexpr std::string_view kSetSyntax =
    "key time [NX | XX | GT | LT] MEMBERS count member [member ...]";
constexpr std::string_view kSyntax = "key MEMBERS count member [member ...]";

constexpr auto kCommands = std::to_array<Command>({
    {"zexpire", -6, kSets, kOneKey, kSetSyntax,
     "Makes members expire after so many seconds. For each: 1 set, 0 condition not met, 2 removed "
     "now, -2 missing.",
     expire<kInSeconds>},
    {"zpexpire", -6, kSets, kOneKey, kSetSyntax, "ZEXPIRE in milliseconds.", expire<kInMillis>},
    {"zexpireat", -6, kSets, kOneKey, kSetSyntax, "ZEXPIRE at a Unix time in seconds.",
     expire<kAtSeconds>},
    {"zpexpireat", -6, kSets, kOneKey, kSetSyntax, "ZEXPIRE at a Unix time in milliseconds.",
     expire<kAtMillis>},
    {"zpersist", -5, kWrite | kFast, kOneKey, kSyntax,
     "Makes members permanent. For each: 1 done, -1 it was, -2 missing.", persist},
    {"zttl", -5, kRead | kFast, kOneKey, kSyntax,
     "Gives each member's seconds left; -1 permanent, -2 missing.", time_left<kInSeconds>},
    {"zpttl", -5, kRead | kFast, kOneKey, kSyntax, "ZTTL in milliseconds.", time_left<kInMillis>},
    {"zexpiretime", -5, kRead | kFast, kOneKey, kSyntax, "ZTTL as a Unix time in seconds.",
     time_left<kAtSeconds>},
    {"zpexpiretime", -5, kRead | kFast, kOneKey, kSyntax, "ZTTL as a Unix time in milliseconds.",
     time_left<kAtMillis>},
});

}  // namespace

CommandGroup sorted_set_expiry_commands() { return {kSortedSetGroup, kCommands}; }

}  // namespace winnow
