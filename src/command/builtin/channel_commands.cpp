#include <array>
#include <memory>

#include "command/builtin/builtin_commands.h"

namespace winnow {
namespace {

// The session writes its confirmations, and drops it once it has no channel.
Subscriber& subscriber_of(Call& call) {
  std::unique_ptr<Subscriber>& subscriber = call.client.subscriber;
  if (!subscriber) subscriber = std::make_unique<Subscriber>(call.server.channels, call.client);
  return *subscriber;
}

void subscribe(Call& call) {
  const Status subscribed = subscriber_of(call).subscribe(call.args.subspan(1));
  if (!subscribed) call.reply.error(subscribed.error());
}

void unsubscribe(Call& call) {
  if (call.args.size() > 1 || call.client.subscriber) {
    return subscriber_of(call).unsubscribe(call.args.subspan(1));
  }
  call.reply.push(3);
  call.reply.bulk("unsubscribe");
  call.reply.null();
  call.reply.count(0);
}

void publish(Call& call) {
  if (call.args[1] == "__sentinel__:hello") call.server.replication.note_sentinel();
  const Result<size_t> receivers = call.server.channels.publish(call.args[1], call.args[2]);
  receivers ? call.reply.count(*receivers) : call.reply.error(receivers.error());
}

constexpr auto kCommands = std::to_array<Command>({
    {"subscribe", -2, kRefusedInMulti | kWhileSubscribed, kNoKeys, "channel [channel ...]",
     "Sends this connection what is published on the channels.", subscribe},
    {"unsubscribe", -1, kRefusedInMulti | kWhileSubscribed, kNoKeys, "[channel [channel ...]]",
     "Ends those subscriptions, or all of them.", unsubscribe},
    {"publish", 3, kFast, kNoKeys, "channel message",
     "Sends the message to this server's subscribers, and gives their count.", publish},
});

}  // namespace

CommandGroup channel_commands() { return {"pubsub", kCommands}; }

}  // namespace winnow
