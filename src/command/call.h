// All that a handler gets. The keys that its row names are already locked.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <new>
#include <span>
#include <string_view>

#include "command/client.h"
#include "command/command_table.h"
#include "command/server_state.h"
#include "keyspace/key_access.h"
#include "resp/reply_writer.h"

namespace winnow {

inline constexpr std::string_view kWrongType =
    "WRONGTYPE Operation against a key holding the wrong kind of value";

// About a millisecond of work. More than this leaves the event loop.
inline constexpr size_t kMaxLoopBytes = size_t{4} << 20U;
inline constexpr size_t kMaxLoopItems = size_t{32} << 10U;

// Why a call has not run, and will be made again.
enum class Deferral : uint8_t { kNone, kToBackground, kToLater, kToAlarm };

struct Call {
  const CommandRow& command;
  // One request, or with kItemBatch several on the same key.
  std::span<const resp::Request> run;
  // The first key, if the command has one.
  Key key;
  KeyAccess& keys;
  resp::ReplyWriter& reply;
  Client& client;
  ServerState& server;
  bool is_on_event_loop = false;

  resp::Args args = run.front().args;
  Deferral deferral = Deferral::kNone;
  size_t reply_start = reply.position();

  // For a handler that has changed and written nothing yet. If this gives true, the handler
  // returns, and is called again on a background thread.
  [[nodiscard]] bool move_to_background_if(bool is_long) {
    if (is_long && is_on_event_loop) deferral = Deferral::kToBackground;
    return is_long && is_on_event_loop;
  }
  // The same for a wait, during which it holds no thread. Not inside a transaction.
  [[nodiscard]] bool try_again_soon_if(bool must_wait) {
    if (must_wait) deferral = Deferral::kToLater;
    return must_wait;
  }

  // For a handler that waits for an event: it has that ring the alarm, sets kToAlarm and returns.
  // Each of its runs gets the same alarm, so `patience` counts from the first.
  const std::shared_ptr<Alarm>& alarm(std::chrono::milliseconds patience);

  // For a handler that answers its run in order, before one request: whether to answer it now. If
  // not, the handler returns. This one and the rest come again, off the event loop if it is long.
  [[nodiscard]] bool has_turn_for(const resp::Request& request, bool is_long) {
    constexpr size_t kMaxRunReplyBytes = size_t{256} << 10U;
    if (&request == run.data()) return !move_to_background_if(is_long);
    if (!is_long && reply.position() - reply_start <= kMaxRunReplyBytes) return true;
    run = {run.data(), &request};
    return false;
  }

  template <class ErrorOrText>
  void refuse_all(const ErrorOrText& error) {
    for (size_t i = 0; i < run.size(); ++i) reply.error(error);
  }
};

// Null unless the entry exists and holds a T.
template <class T>
T* value_as(const Entry* entry) {
  Value* value = entry != nullptr ? entry->value() : nullptr;
  return value != nullptr && &value->type() == &T::kType ? static_cast<T*>(value) : nullptr;
}

void write_stats(resp::ReplyWriter& reply, const Stats& figures);

// Runs write(). If a limit or the allocator stops it, its replies become so many of that error, and
// this gives false.
template <class Write>
bool write_or_refuse(resp::ReplyWriter& reply, size_t replies, Write write) {
  const size_t start = reply.position();
  const auto refuse = [&](std::string_view error) {
    reply.rewind(start);
    for (size_t i = 0; i < replies; ++i) reply.error(error);
  };
  try {
    write();
    return true;
  } catch (const resp::ReplyTooLarge& error) {
    refuse(error.what());
  } catch (const std::bad_alloc&) {
    refuse("OOM the system refused to give more memory");
  }
  return false;
}
// The same for a handler.
void invoke(Call& call, void (*handler)(Call&));

}  // namespace winnow
