// The sending end of one link. The replica asks for each delivery, so nothing queues here: a slow
// one only keeps files open. One thread uses it at a time, and failures throw std::runtime_error.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "replication/node.h"

namespace winnow::replication {

class Feed {
 public:
  // A borrower only catches up before it takes over, so any server feeds it and none waits for it.
  enum class Guest : uint8_t { kReplica, kBorrower };

  // It may wait for the disk. Any thread may call `close`.
  Feed(Node& node, Guest guest, const Standing& theirs, std::string address,
       std::function<void()> close);
  Feed(const Feed&) = delete;
  Feed& operator=(const Feed&) = delete;
  ~Feed();

  const Welcome& welcome() const { return welcome_; }

  // Whether the next pull() may wait for the disk.
  bool is_slow() const;
  // After so long without news, a delivery is due all the same.
  Millis heartbeat() const;
  // If this gives nothing, the alarm will ring, and then it is called again with the same position.
  std::optional<Delivery> pull(uint64_t confirmed, const std::shared_ptr<Alarm>& alarm);

 private:
  void take_report(uint64_t confirmed);
  void read_snapshot(Delivery& delivery);
  void read_log(Delivery& delivery);

  Node& node_;
  // As it was at the start of the link.
  Role their_role_;
  Welcome welcome_;
  // 0 for a borrower.
  uint64_t link_ = 0;
  // While the snapshot is awaited, it only keeps the log from here on.
  std::unique_ptr<Backlog::Cursor> log_;
  bool awaits_snapshot_ = false;
  std::shared_ptr<File> snapshot_;
  uint64_t snapshot_bytes_ = 0;
  uint64_t snapshot_offset_ = kFileHeaderBytes;

  // 0 between a delivery and the next request.
  int64_t asked_at_ = 0;
  int64_t delivered_at_ = 0;
  // As the last delivery said.
  bool was_caught_up_ = false;
  bool was_in_sync_ = false;
  bool had_lease_ = false;
  uint64_t roster_version_ = 0;
  bool has_reported_ = false;
  bool is_witness_ = false;
};

}  // namespace winnow::replication
