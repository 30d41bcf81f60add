#include "cli/staging.h"

#include <fmt/format.h>

#include <array>
#include <utility>
#include <vector>

#include "base/random.h"

namespace winnow::cli {

namespace {

// A number whose text has that slot.
uint32_t tag_for(Slot slot) {
  static std::vector<uint32_t> tags(kSlotCount);
  static uint32_t tried = 0;
  while (tags[slot] == 0) {
    ++tried;
    tags[slot_of(std::to_string(tried))] = tried;
  }
  return tags[slot];
}

}  // namespace

Staging::Staging(Router& router, std::string key)
    : router_(router),
      final_key_(std::move(key)),
      key_(fmt::format("winnow-cli:staged:{:016x}{{{}}}", random_word(),
                       tag_for(slot_of(final_key_)))) {}

Staging::~Staging() {
  try {
    for (; unread_replies_ != 0; --unread_replies_) router_.read();
    if (is_written_) router_.call({"DEL", key_});
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the key expires.
  }
}

void Staging::write(std::string_view command, Words rest) {
  constexpr size_t kMaxUnreadReplies = 8;
  router_.send(std::array<std::string_view, 2>{command, key_}, rest);
  ++unread_replies_;
  if (!std::exchange(is_written_, true)) {
    router_.send({"EXPIRE", key_, "86400"});
    ++unread_replies_;
  }
  if (unread_replies_ >= kMaxUnreadReplies) settle();
}

void Staging::settle() {
  while (unread_replies_ != 0) {
    --unread_replies_;
    checked(router_.read());
  }
}

bool Staging::publish(bool replaces, int64_t deadline) {
  settle();
  deadline != 0 ? router_.send({"PEXPIREAT", key_, std::to_string(deadline)})
                : router_.send({"PERSIST", key_});
  checked(router_.read());
  is_written_ = router_.call({replaces ? "RENAME" : "RENAMENX", key_, final_key_}).text == "0";
  return !is_written_;
}

}  // namespace winnow::cli
