#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <functional>
#include <set>
#include <vector>

#include "command/arg_reader.h"
#include "command/builtin/builtin_commands.h"

namespace winnow {
namespace {

using ClientTest = std::function<bool(const Client&)>;

// Labels are kept for as long as the connection, outside every buffer limit.
constexpr size_t kMaxLabelBytes = 1024;

// Replies only if it fails.
bool set_label(Call& call, std::string ClientLabels::* label, std::string_view text,
               std::string_view what) {
  if (!std::ranges::all_of(text, [](char c) { return c >= '!' && c <= '~'; })) {
    call.reply.error(
        fmt::format("ERR {} cannot contain spaces, newlines or special characters.", what));
    return false;
  }
  if (text.size() > kMaxLabelBytes) {
    call.reply.error(fmt::format("ERR {} cannot be longer than {} bytes.", what, kMaxLabelBytes));
    return false;
  }
  call.client.set_label(label, text);
  return true;
}

std::string describe(const Client& client, UnixMillis now) {
  const ClientLabels labels = client.labels();
  const Client::Activity& activity = client.activity;
  const CommandRow* command = activity.last_command;
  const int64_t queued = activity.queued_commands;
  const size_t input = activity.input_bytes;
  const size_t output = activity.output_bytes;
  const size_t subscriptions = activity.subscriptions;
  const std::string flags =
      fmt::format("{}{}{}{}", activity.is_replica ? "S" : "", subscriptions != 0 ? "P" : "",
                  queued >= 0 ? "x" : "", activity.is_waiting ? "b" : "");
  // Clients' parsers insist on the fields that are constant here.
  return fmt::format(
      "id={} addr={} laddr={} fd={} name={} age={} idle={} flags={} db=0 sub={} psub=0 ssub=0 "
      "multi={} watch={} qbuf={} qbuf-free=0 argv-mem=0 multi-mem=0 obl=0 oll=0 omem={} tot-mem={} "
      "events={} cmd={} user=default redir=-1 resp={} lib-name={} lib-ver={}\n",
      client.id, client.transport.address, client.transport.local_address,
      client.transport.descriptor, labels.name, (now - client.connected_at) / 1000,
      (now - activity.last_active_at) / 1000, flags.empty() ? "N" : flags, subscriptions, queued,
      activity.watched_keys.load(), input, output, sizeof(Client) + input + output,
      output == 0 ? "r" : "rw", command != nullptr ? command->name : "NULL",
      activity.is_resp3 ? 3 : 2, labels.library_name, labels.library_version);
}

ClientTest read_type(ArgReader& args) {
  if (args.take("normal"))
    return [](const Client& client) {
      return client.activity.subscriptions == 0 && !client.activity.is_replica;
    };
  if (args.take("pubsub"))
    return [](const Client& client) { return client.activity.subscriptions != 0; };
  if (args.take("replica") || args.take("slave"))
    return [](const Client& client) { return client.activity.is_replica.load(); };
  // A replica's link to its primary is not among its clients.
  if (!args.take("master")) args.fail(fmt::format("ERR Unknown client type '{}'", args.text()));
  return [](const Client&) { return false; };
}

ClientTest has_address(std::string Transport::* field, std::string_view address) {
  return [=](const Client& client) { return client.transport.*field == address; };
}

void id(Call& call) { call.reply.count(call.client.id); }

void setname(Call& call) {
  if (set_client_name(call, call.args[2])) call.reply.ok();
}

void getname(Call& call) {
  const std::string name = call.client.labels().name;
  name.empty() ? call.reply.null() : call.reply.bulk(name);
}

void setinfo(Call& call) {
  const std::string_view attribute = call.args[2];
  const bool is_name = equals_ignoring_case(attribute, "lib-name");
  if (!is_name && !equals_ignoring_case(attribute, "lib-ver")) {
    return call.reply.error(fmt::format("ERR Unrecognized option '{}'", attribute));
  }
  const auto label = is_name ? &ClientLabels::library_name : &ClientLabels::library_version;
  if (set_label(call, label, call.args[3], attribute)) call.reply.ok();
}

void info(Call& call) { call.reply.verbatim(describe(call.client, call.keys.now())); }

void list(Call& call) {
  ArgReader args(call.args, 2);
  ClientTest wanted = [](const Client&) { return true; };
  std::set<int64_t> ids;
  if (args.rest().size() == 2 && args.take("type")) {
    wanted = read_type(args);
  } else if (args.take("id", 1)) {
    while (args.more()) ids.insert(args.integer("ERR Invalid client ID"));
    wanted = [&](const Client& client) { return ids.contains(static_cast<int64_t>(client.id)); };
  }
  args.require(!args.more(), kSyntaxError);
  if (args.refused(call.reply)) return;
  std::string lines;
  call.server.clients.for_each([&](const Client& client) {
    if (wanted(client)) lines += describe(client, call.keys.now());
  });
  call.reply.verbatim(lines);
}

ClientTest read_kill_filter(ArgReader& args, UnixMillis now) {
  if (args.take("id", 1)) {
    constexpr std::string_view kBadId = "ERR client-id should be greater than 0";
    const uint64_t id = args.unsigned_integer(kBadId);
    args.require(id > 0, kBadId);
    return [id](const Client& client) { return client.id == id; };
  }
  if (args.take("maxage", 1)) {
    const int64_t seconds = args.integer("ERR maxage is not an integer or out of range");
    args.require(seconds > 0, "ERR maxage should be greater than 0");
    return [=](const Client& client) { return (now - client.connected_at) / 1000 >= seconds; };
  }
  if (args.take("type", 1)) return read_type(args);
  if (args.take("addr", 1)) return has_address(&Transport::address, args.text());
  if (args.take("laddr", 1)) return has_address(&Transport::local_address, args.text());
  args.require(args.take("user", 1), kSyntaxError);
  const std::string_view user = args.text();
  args.require(user == "default", fmt::format("ERR No such user '{}'", user));
  return [](const Client&) { return true; };
}

void kill(Call& call) {
  ArgReader args(call.args, 2);
  const bool by_address_alone = args.rest().size() == 1;
  bool spares_caller = !by_address_alone;
  std::vector<ClientTest> filters;
  if (by_address_alone) filters.push_back(has_address(&Transport::address, args.text()));
  while (args.more()) {
    if (args.take("skipme", 1)) {
      spares_caller = args.take("yes");
      args.require(spares_caller || args.take("no"), kSyntaxError);
    } else {
      filters.push_back(read_kill_filter(args, call.keys.now()));
    }
  }
  if (args.refused(call.reply)) return;

  uint64_t killed = 0;
  call.server.clients.for_each([&](Client& client) {
    const bool is_caller = &client == &call.client;
    const auto passes = [&](const ClientTest& filter) { return filter(client); };
    if ((is_caller && spares_caller) || !std::ranges::all_of(filters, passes)) return;
    if (is_caller) {
      client.closes_after_reply = true;
    } else if (!client.kill()) {
      return;
    }
    ++killed;
  });
  if (!by_address_alone) return call.reply.count(killed);
  killed == 0 ? call.reply.error("ERR No such client") : call.reply.ok();
}

constexpr auto kCommands = std::to_array<Command>({
    {"client", -2, 0, kNoKeys, "", "Describes and manages connections.", nullptr},
    {"client|id", 2, 0, kNoKeys, "", "Gives the connection's number.", id},
    {"client|setname", 3, 0, kNoKeys, "name", "Names the connection.", setname},
    {"client|getname", 2, 0, kNoKeys, "", "Gives the connection's name.", getname},
    {"client|setinfo", 4, 0, kNoKeys, "<LIB-NAME libname | LIB-VER libver>",
     "Records which client library this is.", setinfo},
    {"client|info", 2, 0, kNoKeys, "", "Describes this connection.", info},
    {"client|list", -2, kAdmin, kNoKeys, "[TYPE type | ID id [id ...]]",
     "Describes the open connections.", list},
    {"client|kill", -3, kAdmin, kNoKeys,
     "[address] [ID id] [TYPE type] [USER username] [ADDR address] [LADDR address] [SKIPME "
     "yes-or-no] "
     "[MAXAGE seconds]",
     "Closes the connections that pass every filter.", kill},
    {"client|help", 2, 0, kNoKeys, "", "Lists the subcommands.", reply_with_help},
});

}  // namespace

bool set_client_name(Call& call, std::string_view name) {
  return set_label(call, &ClientLabels::name, name, "Client names");
}

CommandGroup client_commands() { return {"connection", kCommands}; }

}  // namespace winnow
