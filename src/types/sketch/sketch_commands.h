// What the commands of all sketches share.
#pragma once

#include <string_view>

#include "types/design.h"
#include "types/value_commands.h"

namespace winnow {

// Null, with `args` failed, unless the entry holds a V.
template <class V>
V* require_sketch(const Entry* entry, ArgReader& args) {
  V* value = value_as<V>(entry);
  args.require(value != nullptr, entry == nullptr ? V::kMissing : kWrongType);
  return value;
}

// Null, with the replies written, unless the call's key holds a V.
template <class V>
V* find_sketch(Call& call) {
  const Entry* entry = call.keys.find(call.key);
  V* value = value_as<V>(entry);
  if (value == nullptr) call.refuse_all(entry == nullptr ? V::kMissing : kWrongType);
  return value;
}

inline bool is_long(const Value& value, size_t items) {
  return items * value.item_cost() > kMaxLoopItems;
}

// A command that creates a sketch. `if_taken` is its error for a key that exists.
inline void reserve_sketch(Call& call, ReadDesign read_design, std::string_view if_taken) {
  ArgReader args(call.args, 2);
  const Design design = read_design(call, args);
  if (call.keys.find(call.key) != nullptr) return call.reply.error(if_taken);
  if (args.refused(call.reply) || call.move_to_background_if(design.bytes > kMaxLoopBytes)) return;
  if (install_value(call, design.create(call.keys.now(), call.keys.budget()))) call.reply.ok();
}

// For a command whose row cannot say how many words it takes. If it gives false, it has replied.
[[nodiscard]] inline bool has_arity(Call& call, bool is_right) {
  if (!is_right) call.reply.error(wrong_arity_error(call.command.name));
  return is_right;
}

}  // namespace winnow
