#include "command/call.h"

#include <string>

namespace winnow {

const std::shared_ptr<Alarm>& Call::alarm(std::chrono::milliseconds patience) {
  if (!client.alarm) {
    client.alarm =
        std::make_shared<Alarm>(std::chrono::steady_clock::now() + patience, client.transport.wake);
  }
  (*client.alarm).reset();
  return client.alarm;
}

void write_stats(resp::ReplyWriter& reply, const Stats& figures) {
  reply.map(figures.size());
  for (const auto& [name, figure] : figures) {
    reply.bulk(name);
    if (const auto* count = std::get_if<uint64_t>(&figure)) {
      // A seed or watermark may not fit a signed integer reply.
      *count <= INT64_MAX ? reply.count(*count) : reply.bulk(std::to_string(*count));
    } else if (const auto* real = std::get_if<double>(&figure)) {
      reply.real(*real);
    } else if (const auto* histogram = std::get_if<Histogram>(&figure)) {
      reply.array(histogram->size);
      reply.counts(histogram->counts());
    } else {
      reply.bulk(std::get<std::string_view>(figure));
    }
  }
}

void invoke(Call& call, void (*handler)(Call&)) {
  const std::span<const resp::Request> whole_run = call.run;
  if (!write_or_refuse(call.reply, whole_run.size(), [&] { handler(call); })) call.run = whole_run;
}

}  // namespace winnow
