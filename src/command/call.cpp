#include "command/call.h"

#include <new>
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
    } else {
      reply.bulk(std::get<std::string_view>(figure));
    }
  }
}

void invoke(Call& call, void (*handler)(Call&)) {
  const size_t start = call.reply.position();
  try {
    handler(call);
  } catch (const resp::ReplyTooLarge& error) {
    call.reply.rewind(start);
    call.refuse_all(std::string_view(error.what()));
  } catch (const std::bad_alloc&) {
    call.reply.rewind(start);
    call.refuse_all(std::string_view("OOM the system refused to give more memory"));
  }
}

}  // namespace winnow
