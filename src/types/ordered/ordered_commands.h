// What the commands of the ordered types share.
#pragma once

#include <algorithm>
#include <boost/container/static_vector.hpp>
#include <optional>
#include <span>
#include <string_view>

#include "command/arg_reader.h"
#include "command/call.h"
#include "types/ordered/ordered_value.h"
#include "types/value_commands.h"

namespace winnow {

// Null if the call's key is missing. Empty, with the replies written, if it holds no V.
template <class V>
std::optional<V*> find_ordered(Call& call) {
  const Entry* entry = call.keys.find(call.key);
  V* value = value_as<V>(entry);
  if (value != nullptr) value->note_lock_wait(call.keys.take_waited_nanos());
  if (value != nullptr || entry == nullptr) return value;
  call.refuse_all(kWrongType);
  return std::nullopt;
}

// One end of a range of names: "-", "+", "[name" or "(name".
struct NameBound {
  enum class Kind : uint8_t { kLowest, kHighest, kIncluded, kExcluded };

  static NameBound read(std::string_view text, ArgReader& args);
  // Its rank among `size` entries. count_below(name, or_equal) counts them.
  template <class CountBelow>
  size_t rank(bool is_upper, size_t size, CountBelow count_below) const {
    if (kind == Kind::kLowest || kind == Kind::kHighest) return kind == Kind::kLowest ? 0 : size;
    return count_below(name, is_upper == (kind == Kind::kIncluded));
  }

  Kind kind = Kind::kLowest;
  std::string_view name;
};

// What follows LIMIT.
size_t read_limit(ArgReader& args);

// Passes the call's requests to work(), `size` at a time, until it ends the run.
template <class Work>
void for_each_batch(const Call& call, size_t size, Work work) {
  for (size_t first = 0; first < call.run.size() && call.deferral == Deferral::kNone; first += size)
    work(call.run.subspan(first, std::min(size, call.run.size() - first)));
}

// The word after the key, of up to 64 requests.
class FirstArguments {
 public:
  explicit FirstArguments(std::span<const resp::Request> requests) {
    for (const resp::Request& request : requests) words_.push_back(request.args[2]);
  }
  resp::Args span() const { return {words_.data(), words_.size()}; }

 private:
  boost::container::static_vector<std::string_view, 64> words_;
};

// One request's reply, which is nil for no text. False if the handler must return.
inline bool write_text(Call& call, const resp::Request& request,
                       std::optional<std::string_view> text) {
  if (!call.has_turn_for(request, text && text->size() > kMaxLoopBytes)) return false;
  write_or_refuse(call.reply, 1, [&] { text ? call.reply.bulk(*text) : call.reply.null(); });
  return true;
}

// For requests that name items after the key: how many of its own answers are true, for each.
void write_counts(Call& call, std::span<const bool> answers);

// Gives write(value), which may add so many entries with so much text. If `value` is null, it is
// first created under the call's key. A refusal for memory changes nothing.
template <class V, class Write>
Status grow_ordered(Call& call, V* value, size_t entries, size_t text_bytes, Write write) {
  MemoryBudget& budget = call.keys.budget();
  const Allowance allowance = value != nullptr ? value->allow(budget, entries, text_bytes)
                                               : Allowance(budget, entries, text_bytes, 0);
  if (!allowance) return MemoryBudget::refusal();
  if (value != nullptr) return write(*value);
  const auto made = install_blank_value(call, V::create(budget));
  return made ? write(static_cast<V&>(**made)) : made.error();
}

CommandGroup ordered_commands();

}  // namespace winnow
