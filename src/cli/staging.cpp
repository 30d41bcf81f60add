#include "cli/staging.h"

#include <fmt/format.h>

#include <array>
#include <utility>

#include "base/random.h"

namespace winnow::cli {

Staging::Staging(Link& link)
    : link_(link), key_(fmt::format("winnow-cli:staged:{:016x}", random_word())) {}

Staging::~Staging() {
  try {
    for (; unread_replies_ != 0; --unread_replies_) link_.read();
    if (is_written_) link_.call({"DEL", key_});
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the key expires.
  }
}

void Staging::write(std::string_view command, Words rest) {
  constexpr size_t kMaxUnreadReplies = 8;
  link_.send(std::array<std::string_view, 2>{command, key_}, rest);
  ++unread_replies_;
  if (!std::exchange(is_written_, true)) {
    link_.send({"EXPIRE", key_, "86400"});
    ++unread_replies_;
  }
  if (unread_replies_ >= kMaxUnreadReplies) settle();
}

void Staging::settle() {
  while (unread_replies_ != 0) {
    --unread_replies_;
    checked(link_.read());
  }
}

bool Staging::publish(const std::string& key, bool replaces, int64_t deadline) {
  settle();
  deadline != 0 ? link_.send({"PEXPIREAT", key_, std::to_string(deadline)})
                : link_.send({"PERSIST", key_});
  link_.send({replaces ? "RENAME" : "RENAMENX", key_, key});
  link_.read();
  is_written_ = checked(link_.read()).text == "0";
  return !is_written_;
}

}  // namespace winnow::cli
