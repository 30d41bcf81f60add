#include "command/call.h"

#include <algorithm>
#include <new>

namespace winnow {

void invoke(Call& call) {
  const size_t start = call.reply.position();
  try {
    call.command.handler(call);
  } catch (const resp::ReplyTooLarge& error) {
    call.reply.rewind(start);
    call.refuse_all(std::string_view(error.what()));
  } catch (const std::bad_alloc&) {
    call.reply.rewind(start);
    call.refuse_all(std::string_view("OOM the system refused to give more memory"));
  }
}

void record_call(const Call& call, int64_t nanos) {
  // The wall clock is read once a command, for expiry and for this. It can step back.
  nanos = std::max<int64_t>(nanos, 0);
  call.server.counters.add(call.command.id, call.run.size(), static_cast<uint64_t>(nanos));
  const Settings& settings = call.server.settings;
  const int64_t threshold = settings.slowlog_threshold_micros.load(std::memory_order_relaxed);
  if (threshold < 0 || nanos / 1000 < threshold) return;
  const int64_t micros_each = nanos / 1000 / static_cast<int64_t>(call.run.size());
  if (micros_each < threshold) return;
  for (const resp::Request& request : call.run) {
    call.server.slow_log.add(call.command, request.args, call.client, micros_each,
                             settings.slowlog_max_entries);
  }
}

}  // namespace winnow
