#include <fmt/format.h>

#include <array>
#include <optional>

#include "command/arg_reader.h"
#include "command/builtin/builtin_commands.h"

namespace winnow {
namespace {

void set_resp3(Call& call, bool resp3) {
  call.reply.set_resp3(resp3);
  call.client.activity.is_resp3 = resp3;
}

// Replies only if it fails.
bool authenticate(Call& call, std::string_view user, std::string_view password) {
  const Password& required = call.server.settings.requirepass;
  if (user != "default" || (required.is_set() && !required.matches(password))) {
    call.reply.error("WRONGPASS invalid username-password pair or user is disabled.");
    return false;
  }
  call.client.is_authenticated = true;
  return true;
}

void auth(Call& call) {
  if (call.args.size() > 3) return call.reply.error(kSyntaxError);
  const bool names_user = call.args.size() == 3;
  if (!names_user && !call.server.settings.requirepass.is_set()) {
    return call.reply.error(
        "ERR AUTH <password> called without any password configured for the default user. Are you "
        "sure your configuration is correct?");
  }
  if (authenticate(call, names_user ? call.args[1] : "default", call.args.back())) call.reply.ok();
}

void reply_with_greeting(Call& call) {
  resp::ReplyWriter& reply = call.reply;
  const auto text_field = [&](std::string_view name, std::string_view value) {
    reply.bulk(name);
    reply.bulk(value);
  };
  reply.map(7);
  text_field("server", "redis");
  text_field("version", kRedisVersion);
  reply.bulk("proto");
  reply.integer(reply.is_resp3() ? 3 : 2);
  reply.bulk("id");
  reply.count(call.client.id);
  text_field("mode", mode_of(call.server));
  text_field("role", call.server.replication.node().role().is_replica() ? "replica" : "master");
  reply.bulk("modules");
  reply_with_modules(call);
}

void hello(Call& call) {
  ArgReader args(call.args, 1);
  int64_t version = call.reply.is_resp3() ? 3 : 2;
  if (args.more()) version = args.integer("ERR Protocol version is not an integer or out of range");
  args.require(version == 2 || version == 3, "NOPROTO unsupported protocol version");
  std::optional<std::string_view> user;
  std::string_view password;
  std::optional<std::string_view> name;
  while (args.more()) {
    if (args.take("auth", 2)) {
      user = args.text();
      password = args.text();
    } else if (args.take("setname", 1)) {
      name = args.text();
    } else {
      args.fail(fmt::format("ERR Syntax error in HELLO option '{}'", args.text()));
    }
  }
  if (args.refused(call.reply) || (user && !authenticate(call, *user, password))) return;
  if (!call.client.is_authenticated && call.server.settings.requirepass.is_set()) {
    return call.reply.error(
        "NOAUTH HELLO must be called with the client already authenticated, otherwise the HELLO "
        "<proto> AUTH <user> <pass> option can be used to authenticate the client and select the "
        "RESP protocol version at the same time");
  }
  if (name && !set_client_name(call, *name)) return;
  set_resp3(call, version == 3);
  reply_with_greeting(call);
}

void ping(Call& call) {
  if (call.args.size() > 2) return call.reply.error(wrong_arity_error(call.command.name));
  // Sentinel takes an error for a dead server, and promotes a replica that has the data.
  if (call.server.replication.has_lost_data())
    return call.reply.error(call.server.replication.refusal(true));
  if (call.client.is_subscribed_in_resp2()) {
    call.reply.array(2);
    call.reply.bulk("pong");
    return call.reply.bulk(call.args.size() == 1 ? "" : call.args[1]);
  }
  call.args.size() == 1 ? call.reply.status("PONG") : call.reply.bulk(call.args[1]);
}

void echo(Call& call) { call.reply.bulk(call.args[1]); }

void quit(Call& call) {
  call.client.closes_after_reply = true;
  call.reply.ok();
}

void reset(Call& call) {
  call.client.transaction.discard();
  call.client.subscriber.reset();
  call.client.reads_replicas = false;
  call.client.set_label(&ClientLabels::name, "");
  call.client.is_authenticated = !call.server.settings.requirepass.is_set();
  set_resp3(call, false);
  call.reply.status("RESET");
}

void select(Call& call) {
  ArgReader args(call.args, 1);
  args.read_database();
  if (!args.refused(call.reply)) call.reply.ok();
}

constexpr auto kCommands = std::to_array<Command>({
    {"hello", -1, kFast | kNoAuth | kSecret, kNoKeys,
     "[protover [AUTH username password] [SETNAME clientname]]",
     "Picks RESP2 or RESP3, and describes the server.", hello},
    {"auth", -2, kFast | kNoAuth | kSecret, kNoKeys, "[username] password",
     "Gives the password. The only user is 'default'.", auth},
    {"ping", -1, kFast | kNeedsData | kWhileSubscribed, kNoKeys, "[message]",
     "Replies PONG, or with the message.", ping},
    {"echo", 2, kFast, kNoKeys, "message", "Replies with the message.", echo},
    {"quit", -1, kFast | kNoAuth | kNotQueued | kWhileSubscribed, kNoKeys, "",
     "Closes the connection.", quit},
    {"reset", 1, kFast | kNoAuth | kNotQueued | kWhileSubscribed, kNoKeys, "",
     "Makes the connection as it was when new.", reset},
    {"select", 2, kFast, kNoKeys, "index", "Accepts database 0, the only one.", select},
});

}  // namespace

CommandGroup connection_commands() { return {"connection", kCommands}; }

}  // namespace winnow
