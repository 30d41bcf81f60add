// A server, or the cluster that it belongs to, as one link. A command's key is its second word.
// Replies come in the order of the commands. A failure throws std::runtime_error.
#pragma once

#include <deque>
#include <map>
#include <string>
#include <vector>

#include "base/slots.h"
#include "link/link.h"

namespace winnow::cli {

// The same credentials, for a server at `endpoint`: "host:port".
Address with_endpoint(Address address, std::string_view endpoint);
// Whether the command has not run, and is to be sent again.
bool is_redirection(const Reply& reply);

class Router {
 public:
  explicit Router(const Address& first);

  void send(Words head, Words rest = {});
  void send(std::initializer_list<std::string_view> words) { send(Words(words)); }
  // `flags` is the same for all commands that are under way together.
  Reply read(Flags flags = Flags::kAsElements);
  // With no other command under way. An error reply throws Refusal.
  Reply call(std::initializer_list<std::string_view> words) {
    send(words);
    return checked(read());
  }
  // For any command that the first server has answered with `reply`, on another link.
  Reply follow(Reply reply, Words command);

  // One to each shard that has slots. No command may be under way.
  std::vector<Link*> links();

 private:
  struct Sent {
    Link* link;
    std::string command;
  };

  Link& link_to(const std::string& endpoint);
  Link& link_for(Slot slot) { return routes_[slot] != nullptr ? link_to(*routes_[slot]) : first_; }
  Reply follow(Reply reply, Sent sent);

  Address address_;
  Link first_;
  // Each server that was named, and its link once that is needed.
  std::map<std::string, std::unique_ptr<Link>> others_;
  // Empty outside a cluster. Each is null or a name in `others_`.
  std::vector<const std::string*> routes_;
  std::deque<Sent> sent_;
  std::deque<Reply> answered_;
};

}  // namespace winnow::cli
