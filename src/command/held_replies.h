// The replies in a client's output that must not be sent before their writes are durable and
// replicated. Whatever follows such a reply waits behind it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "base/byte_buffer.h"
#include "resp/reply_writer.h"

namespace winnow {

class HeldReplies {
 public:
  explicit HeldReplies(ByteBuffer& output) : output_(output) {}

  bool empty() const { return holds_.empty(); }
  uint64_t first_position() const { return holds_.front().position; }
  std::string_view sendable() const {
    return empty() ? output_.view() : output_.view().substr(0, holds_.front().start);
  }

  // The output from `start` on is `replies` replies, which wait for the journal's `position`.
  void hold(size_t start, size_t replies, uint64_t position);
  // Drops sendable bytes.
  void consume(size_t bytes);
  void release(uint64_t position);
  // Puts the error in the place of each reply that is still held.
  void fail_all(resp::ReplyWriter& reply, std::string_view error);

 private:
  struct Hold {
    size_t start;
    size_t end;
    size_t replies;
    uint64_t position;
  };

  ByteBuffer& output_;
  std::vector<Hold> holds_;
  // Whether somebody may be waiting for the last hold's position, so that it must not move on.
  bool is_last_closed_ = false;
};

}  // namespace winnow
