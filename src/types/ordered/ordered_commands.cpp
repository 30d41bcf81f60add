#include "types/ordered/ordered_commands.h"

#include <array>

#include "types/sorted_set/set_access.h"

namespace winnow {
namespace {

void layers(Call& call) {
  if (!remove_expired_members(call, {&call.key, 1})) return;
  const Entry* entry = call.keys.find(call.key);
  if (entry == nullptr) return call.reply.error("ERR no such key");
  const auto* value = dynamic_cast<const OrderedValue*>(entry->value());
  if (value == nullptr) return call.reply.error(kWrongType);
  const auto text = value->draw_layers();
  text ? call.reply.verbatim(*text) : call.reply.error(text.error());
}

constexpr auto kCommands = std::to_array<Command>({
    {"layers", 2, kRead, kOneKey, "key",
     "Draws the nodes of a small sorted set or versioned map, a level a line.", layers},
});

}  // namespace

NameBound NameBound::read(std::string_view text, ArgReader& args) {
  if (text == "-" || text == "+") return {text == "-" ? Kind::kLowest : Kind::kHighest, {}};
  if (text.starts_with('[') || text.starts_with('('))
    return {text[0] == '[' ? Kind::kIncluded : Kind::kExcluded, text.substr(1)};
  args.fail("ERR min or max not valid string range item");
  return {};
}

size_t read_limit(ArgReader& args) {
  return args.unsigned_integer("ERR LIMIT must be an integer of at least 0");
}

void write_counts(Call& call, std::span<const bool> answers) {
  for (const resp::Request& request : call.run) {
    call.reply.integer(std::ranges::count(answers.first(request.args.size() - 2), true));
    answers = answers.subspan(request.args.size() - 2);
  }
}

CommandGroup ordered_commands() { return {"generic", kCommands}; }

}  // namespace winnow
