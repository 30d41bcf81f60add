#include "types/value_commands.h"

#include <fmt/format.h>

#include <utility>

#include "winnow/structure.h"

namespace winnow {

Result<Value*> install_blank_value(Call& call, Result<OwnedValue> value, Deadline deadline) {
  auto entry = value ? call.keys.make_entry(call.key, std::move(*value)) : value.error();
  if (!entry) return entry.error();
  return call.keys.install_blank(call.key, std::move(*entry), deadline).value();
}

bool install_value(Call& call, Result<OwnedValue> value, Deadline deadline) {
  const auto installed = install_blank_value(call, std::move(value), deadline);
  if (!installed) call.refuse_all(installed.error());
  return static_cast<bool>(installed);
}

void for_each_request(Call& call, std::span<const resp::Request> requests, void (*handler)(Call&)) {
  for (const resp::Request& request : requests) {
    Call one{call.command, {&request, 1}, call.key,   call.keys,
             call.reply,   call.client,   call.server};
    invoke(one, handler);
  }
}

Status replace_value(Call& call, Result<OwnedValue> value,
                     const std::function<void(Value&)>& take_over) {
  auto entry = value ? call.keys.make_entry(call.key, std::move(*value)) : value.error();
  if (!entry) return entry.error();
  if (take_over) {
    call.keys.make_room_to_record((*entry)->memory_bytes() + Value::kMaxPieceBytes);
    take_over(*(*entry)->value());
  }
  const Entry* old = call.keys.find(call.key);
  call.keys.install(call.key, std::move(*entry),
                    old != nullptr ? call.keys.deadline(call.key, *old) : std::nullopt);
  return {};
}

uint64_t read_seed(ArgReader& args) {
  return args.unsigned_integer("ERR seed must be an unsigned 64-bit integer");
}

uint32_t read_shards(ArgReader& args) {
  constexpr std::string_view kBadShards = "ERR shards must be in the range [1, 256]";
  const uint64_t shards = args.unsigned_integer(kBadShards);
  args.require(shards >= 1 && shards <= kMaxShards, kBadShards);
  return static_cast<uint32_t>(shards);
}

void refuse_option(ArgReader& args) {
  args.fail(fmt::format("ERR unknown option '{}'", args.text().substr(0, 128)));
}

void write_info(resp::ReplyWriter& reply, std::span<const InfoField> fields) {
  reply.map(fields.size());
  for (const InfoField& field : fields) {
    reply.status(field.label);
    field.value ? reply.count(*field.value) : reply.null();
  }
}

}  // namespace winnow
