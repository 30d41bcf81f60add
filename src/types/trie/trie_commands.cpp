#include "types/trie/trie_commands.h"

#include <algorithm>
#include <array>
#include <boost/container/small_vector.hpp>

#include "types/item_batch.h"
#include "types/ordered/ordered_commands.h"
#include "types/trie/trie_value.h"

namespace winnow {
namespace {

constexpr size_t kBatch = 32;

void prefetch(const TrieValue& value, resp::Args fields, size_t following = 1) {
  if (fields.size() * following > 1 && value.memory_bytes() > OrderedValue::kCachedBytes)
    value.trie().prefetch(fields, following);
}

// Calls answer(trie, request) for each request, after a prefetch for its batch, until it gives
// false. A missing key is an empty trie.
template <class Answer>
void answer_each(Call& call, size_t following, Answer answer) {
  static const Trie kEmpty;
  const auto value = find_ordered<TrieValue>(call);
  if (!value) return;
  for_each_batch(call, kBatch, [&](std::span<const resp::Request> requests) {
    if (*value != nullptr) prefetch(**value, FirstArguments(requests).span(), following);
    for (const resp::Request& request : requests) {
      bool goes_on = true;
      write_or_refuse(call.reply, 1, [&] {
        goes_on = answer(*value != nullptr ? (*value)->trie() : kEmpty, request);
      });
      if (!goes_on) return;
    }
  });
}

void set(Call& call) {
  const auto found = find_ordered<TrieValue>(call);
  if (!found) return;
  size_t bytes = 0;
  for (const resp::Request& request : call.run)
    bytes += request.args[2].size() + request.args[3].size();
  const Status grown = grow_ordered(call, *found, call.run.size(), bytes, [&](TrieValue& value) {
    TrieValue::Writer writer(value, call.keys, call.key);
    for_each_batch(call, kBatch, [&](std::span<const resp::Request> requests) {
      prefetch(value, FirstArguments(requests).span());
      for (const resp::Request& request : requests) {
        const Result<bool> is_new = writer.set(request.args[2], request.args[3]);
        is_new ? call.reply.integer(*is_new ? 1 : 0) : call.reply.error(is_new.error());
      }
    });
    return Status{};
  });
  if (!grown) call.refuse_all(grown.error());
}

void erase(Call& call) {
  const auto value = find_ordered<TrieValue>(call);
  const ItemBatch batch(call, 2, true);
  const resp::Args fields = batch.items();
  if (!value || call.move_to_background_if(fields.size() > OrderedValue::kMaxLoopEdits)) return;
  Answers<bool> erased(fields.size());
  std::ranges::fill(erased.span(), false);
  if (*value != nullptr) {
    TrieValue::Writer writer(**value, call.keys, call.key);
    for (size_t i = 0; i < fields.size(); ++i) {
      if (i % kBatch == 0)
        prefetch(**value, fields.subspan(i, std::min(kBatch, fields.size() - i)));
      erased.span()[i] = writer.erase(fields[i]);
    }
  }
  if (*value != nullptr && (*value)->trie().size() == 0) call.keys.erase(call.key);
  write_counts(call, erased.span());
}

void get(Call& call) {
  const auto value = find_ordered<TrieValue>(call);
  if (!value) return;
  for_each_batch(call, kBatch, [&](std::span<const resp::Request> requests) {
    std::array<std::optional<std::string_view>, kBatch> found;
    if (*value != nullptr) (*value)->trie().get(FirstArguments(requests).span(), found.data());
    for (size_t i = 0; i < requests.size(); ++i) {
      if (!write_text(call, requests[i], found[i])) return;
    }
  });
}

void length(Call& call) {
  if (const auto value = find_ordered<TrieValue>(call))
    call.reply.count(*value != nullptr ? (*value)->trie().size() : 0);
}

void count(Call& call) {
  answer_each(call, 1, [&](const Trie& trie, const resp::Request& request) {
    call.reply.count(trie.count(request.args[2]));
    return true;
  });
}

void longest(Call& call) {
  answer_each(call, 1, [&](const Trie& trie, const resp::Request& request) {
    const auto entry = trie.longest_prefix_of(request.args[2]);
    if (!call.has_turn_for(request, entry && entry->value.size() > kMaxLoopBytes)) return false;
    entry ? call.reply.array(2) : call.reply.null_array();
    if (entry) call.reply.bulk(entry->field);
    if (entry) call.reply.bulk(entry->value);
    return true;
  });
}

struct PrefixOptions {
  std::optional<std::string_view> after;
  size_t limit = SIZE_MAX;
  bool with_values = false;

  explicit PrefixOptions(ArgReader& args) {
    while (args.more()) {
      if (args.take("limit", 1)) {
        limit = read_limit(args);
      } else if (args.take("after", 1)) {
        after = args.text();
      } else {
        with_values = true;
        args.require(args.take("withvalues"), kSyntaxError);
      }
    }
  }
};

using Entries = boost::container::small_vector<Trie::Entry, 128>;

// Gives whether they are too many for an event loop. On one, it stops there.
bool collect(const Call& call, const Trie& trie, std::string_view prefix,
             const PrefixOptions& options, Entries& entries) {
  size_t bytes = 0;
  const auto is_long = [&] {
    return entries.size() > OrderedValue::kMaxLoopVisits || bytes > kMaxLoopBytes;
  };
  const auto take = [&](const Trie::Entry& entry) {
    entries.push_back(entry);
    bytes += sizeof entry + entry.field.size() + (options.with_values ? entry.value.size() : 0);
    if (!call.is_on_event_loop) call.reply.require_room(bytes);
    return entries.size() < options.limit && !(call.is_on_event_loop && is_long());
  };
  if (options.limit != 0) trie.for_each(prefix, options.after, std::ref(take));
  return is_long();
}

void write_entries(resp::ReplyWriter& reply, const Entries& entries, bool with_values) {
  const bool as_pairs = with_values && reply.is_resp3();
  reply.array(with_values && !as_pairs ? 2 * entries.size() : entries.size());
  for (const Trie::Entry& entry : entries) {
    if (as_pairs) reply.array(2);
    reply.bulk(entry.field);
    if (with_values) reply.bulk(entry.value);
  }
}

void prefix(Call& call) {
  constexpr size_t kMaxPrefetched = 16;
  ArgReader first(call.args, 3);
  const size_t following = std::clamp<size_t>(PrefixOptions(first).limit, 1, kMaxPrefetched);
  answer_each(call, following, [&](const Trie& trie, const resp::Request& request) {
    ArgReader args(request.args, 3);
    const PrefixOptions options(args);
    if (args.refused(call.reply)) return true;
    Entries entries;
    if (!call.has_turn_for(request, collect(call, trie, request.args[2], options, entries)))
      return false;
    write_entries(call.reply, entries, options.with_values);
    return true;
  });
}

constexpr CommandFlags kLooksUp = kRead | kFast | kItemBatch;

constexpr auto kCommands = std::to_array<Command>({
    {"trie.set", 4, kWrite | kGrows | kFast | kItemBatch, kOneKey, "key field value",
     "Sets a field's value. Gives 1 if the field is new, or else 0.", set},
    {"trie.get", 3, kLooksUp, kOneKey, "key field", "Gives a field's value.", get},
    {"trie.del", -3, kWrite | kFast | kItemBatch, kOneKey, "key field [field ...]",
     "Removes fields, and counts them.", erase},
    {"trie.len", 2, kRead | kFast, kOneKey, "key", "Counts the fields.", length},
    {"trie.prefix", -3, kRead | kItemBatch | kCopiesValue, kOneKey,
     "key prefix [AFTER field] [LIMIT count] [WITHVALUES]",
     "Lists the fields that start with the prefix, in byte order.", prefix},
    {"trie.count", 3, kLooksUp, kOneKey, "key prefix",
     "Counts the fields that start with the prefix.", count},
    {"trie.longest", 3, kLooksUp, kOneKey, "key text",
     "Gives the longest field that the text starts with, and its value.", longest},
});

}  // namespace

CommandGroup trie_commands() { return {"trie", kCommands}; }

}  // namespace winnow
