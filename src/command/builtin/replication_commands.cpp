#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <stdexcept>
#include <string>

#include "base/host_port.h"
#include "command/arg_reader.h"
#include "command/builtin/builtin_commands.h"
#include "replication/admission.h"

namespace winnow {
namespace {

using replication::Feed;
using replication::Millis;
using replication::Standing;

template <class Work>
void with_disk(Call& call, Work work) {
  call.server.replication.is_started() ? run_slow_work(call, work)
                                       : call.reply.error("ERR replication is not running");
}

std::string address_of(std::string_view host, std::string_view port) {
  const auto address = HostPort::from(host, port);
  if (!address) throw std::runtime_error(address.error().message);
  return address->text();
}

std::string address_of(const Standing& theirs, const Client& client) {
  const auto remote = HostPort::parse(client.transport.address);
  if (theirs.run_id.empty() || (theirs.host.empty() && !remote))
    throw std::runtime_error("the other server has no run id, or no address");
  if (theirs.port == 0)
    throw std::runtime_error("a replica needs a TCP port, or with tls-replication a TLS port");
  return address_of(theirs.host.empty() ? remote->host : theirs.host, std::to_string(theirs.port));
}

void follow(Call& call) {
  if (!call.server.replication.follow(address_of(call.args[1], call.args[2])))
    return call.reply.status("OK Already connected to specified master");
  // No write will come for a blocking pop.
  call.server.clients.for_each([](Client& client) {
    if (client.activity.is_waiting) client.kill();
  });
  call.reply.ok();
}

// Outside a transaction it replies once the server leads, so that a write can follow.
void replicaof(Call& call) {
  constexpr Millis kPollInterval{2};
  replication::Replication& replication = call.server.replication;
  const bool promotes =
      equals_ignoring_case(call.args[1], "no") && equals_ignoring_case(call.args[2], "one");
  if (!promotes) return with_disk(call, [&] { follow(call); });
  const auto reply_once_it_leads = [&] {
    if (call.client.transaction.is_open() || !replication.node().role().is_taking_over)
      return call.reply.ok();
    call.client.alarm = nullptr;
    call.alarm(kPollInterval);
    call.deferral = Deferral::kToAlarm;
  };
  if (call.client.alarm) return reply_once_it_leads();
  with_disk(call, [&] {
    replication.promote();
    reply_once_it_leads();
  });
}

void role(Call& call) {
  auto figures = call.server.replication.figures();
  resp::ReplyWriter& reply = call.reply;
  if (!figures.primary.empty()) {
    const HostPort primary = *HostPort::parse(figures.primary);
    reply.array(5);
    reply.bulk("slave");
    reply.bulk(primary.host);
    reply.integer(primary.port);
    const std::string_view unless_up = figures.is_connected ? "sync" : "connect";
    reply.bulk(figures.is_up ? "connected" : unless_up);
    return figures.is_up ? reply.count(figures.position) : reply.integer(-1);
  }
  std::erase_if(figures.replicas, [](const auto& replica) { return !replica.is_in_sync; });
  reply.array(3);
  reply.bulk("master");
  reply.count(figures.position);
  reply.array(figures.replicas.size());
  for (const auto& replica : figures.replicas) {
    const HostPort address = *HostPort::parse(replica.address);
    reply.array(3);
    reply.bulk(address.host);
    reply.bulk(std::to_string(address.port));
    reply.bulk(std::to_string(replica.position));
  }
}

void wait(Call& call) {
  // A century stands for no timeout.
  constexpr int64_t kMaxMillis = int64_t{100} * 365 * 86'400'000;
  replication::Node& node = call.server.replication.node();
  ArgReader args(call.args, 1);
  args.require(!node.role().is_replica(), "ERR WAIT cannot be used with replica instances.");
  const auto wanted = static_cast<size_t>(std::max<int64_t>(args.integer(), 0));
  const int64_t millis = args.integer("ERR timeout is not an integer or out of range");
  args.require(millis >= 0, "ERR timeout is negative");
  if (args.refused(call.reply)) return;
  const uint64_t position =
      std::min(call.client.written_position, call.server.keyspace.journal().position());
  std::shared_ptr<Alarm> alarm;
  if (!call.client.transaction.is_open())
    alarm = call.alarm(Millis(millis == 0 ? kMaxMillis : std::min(millis, kMaxMillis)));
  if (alarm && alarm->is_late()) alarm = nullptr;
  const size_t count = node.replicas.count_at(position, wanted, alarm);
  if (count >= wanted || !alarm) return call.reply.count(count);
  call.deferral = Deferral::kToAlarm;
}

template <Feed::Guest kGuest>
void open_feed(Call& call) {
  with_disk(call, [&] {
    Client& client = call.client;
    const auto theirs = replication::decode<Standing>(call.args[2]);
    client.feed.reset();
    client.activity.is_replica = true;
    client.feed = std::make_unique<Feed>(call.server.replication.node(), kGuest, theirs,
                                         address_of(theirs, client), client.transport.close);
    call.reply.bulk(replication::encode(client.feed->welcome()));
  });
  call.client.activity.is_replica = call.client.feed != nullptr;
}

void pull(Call& call) {
  Feed* feed = call.client.feed.get();
  ArgReader args(call.args, 2);
  args.require(feed != nullptr, "ERR REPLICATION PULL without JOIN");
  const uint64_t confirmed = args.unsigned_integer();
  args.require(confirmed <= call.server.keyspace.journal().position(),
               "ERR that position is not in the log");
  if (args.refused(call.reply) || call.move_to_background_if(feed->is_slow())) return;
  try {
    const auto delivery = feed->pull(confirmed, call.alarm(feed->heartbeat()));
    if (delivery) return delivery->write(call.reply);
    call.deferral = Deferral::kToAlarm;
  } catch (const std::runtime_error& error) {
    call.client.feed.reset();
    call.reply.rewind(call.reply_start);
    call.reply.error(fmt::format("ERR {}", error.what()));
  }
}

void claim(Call& call) {
  with_disk(call, [&] {
    const auto theirs = replication::decode<Standing>(call.args[2]);
    call.reply.bulk(replication::encode(
        answer_claim(call.server.replication.node(), theirs, address_of(theirs, call.client))));
  });
}

void leave(Call& call) {
  if (!call.args[2].empty())
    call.server.replication.node().replicas.release(std::string(call.args[2]));
  call.reply.ok();
}

void forget(Call& call) {
  with_disk(call, [&] {
    call.reply.integer(call.server.replication.forget(address_of(call.args[2], call.args[3])) ? 1
                                                                                              : 0);
  });
}

constexpr CommandFlags kChangesRole = kAdmin | kNeedsData | kUnforeseeable;
constexpr CommandFlags kOfLinks = kAdmin | kNeedsData | kRefusedInMulti;

constexpr auto kCommands = std::to_array<Command>({
    {"replicaof", 3, kChangesRole, kNoKeys, "<host port | NO ONE>",
     "Follows that primary, or takes over from the present one.", replicaof},
    {"slaveof", 3, kChangesRole, kNoKeys, "<host port | NO ONE>", "The same as REPLICAOF.",
     replicaof},
    {"role", 1, kFast, kNoKeys, "", "Tells whether this is a primary or a replica, and of whom.",
     role},
    {"wait", 3, 0, kNoKeys, "numreplicas timeout",
     "Waits until so many replicas have this connection's writes, and counts those that do.", wait},
    {"replication", -2, 0, kNoKeys, "", "Links the servers of a group.", nullptr},
    {"replication|forget", 4, kOfLinks, kNoKeys, "host port",
     "Tells a primary that a replica has gone for good.", forget},
    {"replication|join", 3, kOfLinks, kNoKeys, "standing",
     "Between servers: opens a replica's link.", open_feed<Feed::Guest::kReplica>},
    {"replication|borrow", 3, kOfLinks, kNoKeys, "standing",
     "Between servers: opens a link to catch up before taking over.",
     open_feed<Feed::Guest::kBorrower>},
    {"replication|pull", 3, kOfLinks, kNoKeys, "position",
     "Between servers: confirms a position, and gives what follows.", pull},
    {"replication|claim", 3, kOfLinks, kNoKeys, "standing",
     "Between servers: announces a takeover.", claim},
    {"replication|leave", 3, kOfLinks, kNoKeys, "run-id", "Between servers: gives a lease back.",
     leave},
    {"replication|help", 2, 0, kNoKeys, "", "Lists the subcommands.", reply_with_help},
});

}  // namespace

CommandGroup replication_commands() { return {"server", kCommands}; }

}  // namespace winnow
