#include "command/held_replies.h"

#include <algorithm>
#include <string>
#include <utility>

namespace winnow {

void HeldReplies::hold(size_t start, size_t replies, uint64_t position) {
  if (!std::exchange(is_last_closed_, false) && !empty() && holds_.back().end == start) {
    Hold& last = holds_.back();
    last = {last.start, output_.size(), last.replies + replies, position};
  } else {
    holds_.push_back({start, output_.size(), replies, position});
  }
}

void HeldReplies::consume(size_t bytes) {
  output_.consume(bytes);
  for (Hold& hold : holds_) {
    hold.start -= bytes;
    hold.end -= bytes;
  }
}

void HeldReplies::release(uint64_t position) {
  is_last_closed_ = true;
  holds_.erase(holds_.begin(), std::ranges::upper_bound(holds_, position, {}, &Hold::position));
}

void HeldReplies::fail_all(resp::ReplyWriter& reply, std::string_view error) {
  if (empty()) return;
  const std::string old(output_.view());
  const auto keep = [&](size_t start, size_t end) {
    output_.commit(old.copy(output_.reserve(end - start), end - start, start));
  };
  size_t done = holds_.front().start;
  output_.truncate(done);
  for (const Hold& hold : std::exchange(holds_, {})) {
    keep(done, hold.start);
    for (size_t i = 0; i < hold.replies; ++i) reply.error(error);
    done = hold.end;
  }
  keep(done, old.size());
}

}  // namespace winnow
