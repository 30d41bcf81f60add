// What servers tell each other. proto/replication.md is the contract.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <stdexcept>
#include <stop_token>
#include <string>
#include <string_view>

#include "persistence/backlog.h"
#include "replication/lineage.h"
#include "replication/role.h"
#include "resp/reply.h"
#include "resp/reply_writer.h"

namespace winnow::replication {

using Millis = std::chrono::milliseconds;

// A server's account of itself, in JOIN, in CLAIM and in the answer to CLAIM.
struct Standing {
  static constexpr int kProtocol = 1;

  int protocol = kProtocol;
  std::string run_id;
  // Empty unless it announces one.
  std::string host;
  uint64_t port = 0;
  Role role;
  Place place;
  // For so long its primary may still be answering reads on the strength of their link.
  int64_t promise_millis = 0;
  // As a primary, it acknowledges nothing once it has heard a claim.
  bool yields = false;
  // In the answer to CLAIM. False if it has seen that term before.
  bool has_accepted = false;
};

// The answer to JOIN.
struct Welcome {
  // The replica's.
  std::string address;
  Roster roster;
  Lineage lineage;
  bool sends_snapshot = false;
};

// The answer to PULL.
struct Delivery {
  static Delivery from(Reply reply);
  void write(resp::ReplyWriter& reply) const;

  // 0 once the slices are of the log.
  uint64_t snapshot_bytes = 0;
  // The position at which the link's first frame of the log starts.
  uint64_t origin = 0;
  FileSlice slice = {};
  // The next PULL will not wait.
  bool has_more = false;
  uint64_t acknowledged = 0;
  bool is_caught_up = false;
  bool is_in_sync = false;
  // From when the PULL was sent.
  uint64_t lease_millis = 0;
  // Empty unless it has changed.
  std::string roster = {};
};

// JSON, for the types above and for Role, Roster and Lineage. decode() throws std::runtime_error.
template <class Message>
std::string encode(const Message& message);
template <class Message>
Message decode(std::string_view text);

// A connection to another server. Any failure, an error reply too, throws std::runtime_error.
class Peer {
 public:
  Peer() = default;
  Peer(const Peer&) = delete;
  Peer& operator=(const Peer&) = delete;
  virtual ~Peer() = default;

  // It gives up after so long a silence.
  virtual Reply call(std::initializer_list<std::string_view> words, Millis patience) = 0;
};
// Nothing listens at that address.
class ServerIsDown : public std::runtime_error {
 public:
  using runtime_error::runtime_error;
};
// The connection fails as soon as `stop` is requested.
using Dialer = std::function<std::unique_ptr<Peer>(const std::string& address, Millis patience,
                                                   const std::stop_token& stop)>;

}  // namespace winnow::replication
