#include "cli/channel.h"

#include <utility>

namespace winnow::cli {

void Channel::send(const Command& command) {
  link_.send(std::vector<std::string_view>(command.begin(), command.end()));
}

Reply Channel::read_reply_to(const Command& command) {
  Reply reply = link_.read();
  if (is_redirection(reply) && !is_in_transaction_ && !is_named(command, "watch")) {
    if (!router_) router_.emplace(address_);
    const std::vector<std::string_view> words(command.begin(), command.end());
    return router_->follow(std::move(reply), words);
  }
  if (is_named(command, "exec")) is_in_transaction_ = false;
  if (!reply.is_error()) note_success(command);
  return reply;
}

// The other connections are to be as this one is.
void Channel::note_success(const Command& command) {
  if (is_named(command, "multi")) is_in_transaction_ = true;
  if (is_named(command, "discard") || is_named(command, "reset")) is_in_transaction_ = false;
  if (is_in_transaction_ || command.size() < 2) return;
  if (is_named(command, "auth")) {
    address_.password = command.back();
  } else if (is_named(command, "hello")) {
    address_.speaks_resp3 = command[1] == "3";
    if (command.size() > 4 && equals_ignoring_case(command[2], "auth"))
      address_.password = command[4];
  } else {
    return;
  }
  router_.reset();
}

}  // namespace winnow::cli
