// One row of the command table. The row alone drives dispatch, locking, COMMAND and the reference.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <utility>

#include "base/numbers.h"
#include "resp/request.h"

namespace winnow {

struct Call;

using CommandFlags = uint32_t;
// Its keys are locked shared.
inline constexpr CommandFlags kRead = 1U << 0U;
// Its keys are locked exclusively.
inline constexpr CommandFlags kWrite = 1U << 1U;
// With kWrite: the handler starts under the shared lock, and relocks if it must.
inline constexpr CommandFlags kStartsShared = 1U << 2U;
// It may need memory.
inline constexpr CommandFlags kGrows = 1U << 3U;
inline constexpr CommandFlags kFast = 1U << 4U;
inline constexpr CommandFlags kAdmin = 1U << 5U;
// It runs before AUTH.
inline constexpr CommandFlags kNoAuth = 1U << 6U;
// Inside MULTI it runs at once and is not queued.
inline constexpr CommandFlags kNotQueued = 1U << 7U;
inline constexpr CommandFlags kRefusedInMulti = 1U << 8U;
// It visits keys that it does not name, so a transaction that holds it locks every key.
inline constexpr CommandFlags kWalksKeys = 1U << 9U;
// It runs with every key locked.
inline constexpr CommandFlags kLocksEverything = 1U << 10U;
// What follows the key is prefetched across a pipeline, and consecutive calls on one key reach the
// handler together, as Call::run.
inline constexpr CommandFlags kItemBatch = 1U << 11U;
// Its arguments may hold a password.
inline constexpr CommandFlags kSecret = 1U << 12U;
// It creates its key, so the config file may declare an instance with it.
inline constexpr CommandFlags kReserves = 1U << 13U;
// Its work follows the size of the value that it names.
inline constexpr CommandFlags kCopiesValue = 1U << 14U;
// It is refused while the server loads, as every kRead and kWrite command is.
inline constexpr CommandFlags kNeedsData = 1U << 15U;
// It writes if a queued command does.
inline constexpr CommandFlags kRunsQueue = 1U << 16U;
// It may wait for another client's write.
inline constexpr CommandFlags kBlocks = 1U << 17U;
// Its work may be far more than its arguments and keys suggest.
inline constexpr CommandFlags kUnforeseeable = 1U << 18U;
// It reshapes its value, and so should wait while a snapshot awaits that.
inline constexpr CommandFlags kReshapes = 1U << 19U;
// A RESP2 client may send it while it has subscriptions.
inline constexpr CommandFlags kWhileSubscribed = 1U << 20U;
// With kRead: it also runs on a server that holds no lease, and then trusts no key.
inline constexpr CommandFlags kWithoutLease = 1U << 21U;
// It looks at keys, and so needs a lease as every kRead command does.
inline constexpr CommandFlags kNeedsLease = 1U << 22U;

// As COMMAND gives them: the name is position 0, and -1 is the last argument.
struct KeyPositions {
  int first = 0;
  int last = 0;
  int step = 0;
  // Where a count stands that is followed by so many more keys; 0 if there is none.
  int count_at = 0;

  bool any() const { return first != 0 || count_at != 0; }

  // The keys that the count names. None if it is no number, or more than the arguments.
  resp::Args counted(resp::Args args) const {
    if (count_at == 0) return {};
    const resp::Args rest = args.subspan(static_cast<size_t>(count_at) + 1);
    const auto count = parse_integer<uint64_t>(args[static_cast<size_t>(count_at)]).value_or(0);
    return rest.first(count <= rest.size() ? count : 0);
  }

  template <class Visit>
  void for_each(resp::Args args, Visit visit) const {
    const size_t end = (last < 0 ? args.size() : 0) + static_cast<size_t>(last + 1);
    for (auto i = static_cast<size_t>(first); i != 0 && i < end; i += static_cast<size_t>(step)) {
      visit(args[i]);
    }
    for (const std::string_view name : counted(args)) visit(name);
  }
};

inline constexpr KeyPositions kNoKeys{};
inline constexpr KeyPositions kOneKey{1, 1, 1};
inline constexpr KeyPositions kTwoKeys{1, 2, 1};
inline constexpr KeyPositions kAllKeys{1, -1, 1};
inline constexpr KeyPositions kKeyAndCountedKeys{1, 1, 1, 2};

struct Command {
  // In lower case. A subcommand is "client|list", and follows its parent's row.
  std::string_view name;
  // The count of words, with the name. -n means at least n.
  int arity;
  CommandFlags flags;
  KeyPositions keys;
  // Of what follows the name: TOKEN, value, [optional], <one | other>, [repeated ...].
  std::string_view syntax;
  std::string_view summary;
  // Writes exactly one reply for each request, unless a Subscriber confirms it. Null for a command
  // that only has subcommands.
  void (*handler)(Call&);

  bool has(CommandFlags any) const { return (flags & any) != 0; }
  bool needs_lease() const { return has(kRead | kNeedsLease) && !has(kWithoutLease); }
  bool accepts(size_t words) const {
    return arity < 0 ? std::cmp_greater_equal(words, -arity) : std::cmp_equal(words, arity);
  }
};

struct CommandGroup {
  // Redis's name for it, where it has one.
  std::string_view name;
  std::span<const Command> commands;
};

}  // namespace winnow
