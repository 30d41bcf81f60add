// What the commands of all types share.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string_view>

#include "command/arg_reader.h"
#include "command/call.h"

namespace winnow {

// Of a value that holds nothing yet. False, with the reply written, if it does not fit.
bool install_value(Call& call, Result<OwnedValue> value, Deadline deadline = std::nullopt);
// The same, but it writes no reply.
Result<Value*> install_blank_value(Call& call, Result<OwnedValue> value,
                                   Deadline deadline = std::nullopt);
// Puts all of a value in the place of what the call's key holds. The key keeps its deadline.
// take_over(value) runs just before, when nothing can refuse the change any more.
Status replace_value(Call& call, Result<OwnedValue> value,
                     const std::function<void(Value&)>& take_over = {});

// Runs each of some requests of the call by itself, so that it fails alone. None of them defers.
void for_each_request(Call& call, std::span<const resp::Request> requests, void (*handler)(Call&));

// What follows SEED and SHARDS.
uint64_t read_seed(ArgReader& args);
uint32_t read_shards(ArgReader& args);
// Fails `args` with its next word.
void refuse_option(ArgReader& args);

struct InfoField {
  std::string_view label;
  std::optional<uint64_t> value;
};
void write_info(resp::ReplyWriter& reply, std::span<const InfoField> fields);

}  // namespace winnow
