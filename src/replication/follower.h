// The receiving end of one link, on the role's thread. Each request confirms what the last one
// brought. The journal is mirroring, and failures throw std::runtime_error.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <utility>

#include "replication/frame_stream.h"
#include "replication/node.h"

namespace winnow::replication {

class Follower {
 public:
  Follower(Node& node, std::stop_token task, std::string source)
      : node_(node), task_(std::move(task)), source_(std::move(source)) {}

  // As a replica, until the link fails.
  [[noreturn]] void follow();
  // Only what the source has up to there.
  void borrow(uint64_t position);

 private:
  void join();
  Delivery pull(uint64_t confirmed);
  void take_snapshot();
  void install(File& snapshot);
  void take_roster(Role& role, const Roster& roster) const;
  void adopt_welcome(bool is_related);
  void take_changes(const Delivery& delivery);
  void forget_lineage();
  uint64_t confirm(bool may_wait);

  Node& node_;
  std::stop_token task_;
  std::string source_;
  bool is_borrowing_ = false;
  std::unique_ptr<Peer> peer_;
  Welcome welcome_;
  FrameStream frames_;
  // Of the next frame. The first may start before the journal's end.
  std::optional<uint64_t> position_;
};

}  // namespace winnow::replication
