#include "command/call.h"

#include <string>

namespace winnow {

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
