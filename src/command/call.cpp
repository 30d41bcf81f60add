#include "command/call.h"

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

}  // namespace winnow
