// A connection for any command. What a cluster redirects is sent again on another, unless it is
// part of a transaction.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/text.h"
#include "cli/router.h"

namespace winnow::cli {

using Command = std::vector<std::string>;

inline bool is_named(const Command& command, std::string_view name) {
  return equals_ignoring_case(command[0], name);
}

class Channel {
 public:
  explicit Channel(const Address& address) : address_(address), link_(address) {}

  Link& link() { return link_; }
  bool is_in_transaction() const { return is_in_transaction_; }
  void send(const Command& command);
  Reply read_reply_to(const Command& command);

 private:
  void note_success(const Command& command);

  Address address_;
  Link link_;
  std::optional<Router> router_;
  bool is_in_transaction_ = false;
};

}  // namespace winnow::cli
