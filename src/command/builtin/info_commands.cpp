#include <fmt/format.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <iterator>
#include <string>

#include "base/host_port.h"
#include "base/numbers.h"
#include "base/resources.h"
#include "base/text.h"
#include "command/builtin/builtin_commands.h"
#include "winnow/simd.h"

namespace winnow {
namespace {

class InfoText {
 public:
  void start_section(std::string_view title) {
    fmt::format_to(std::back_inserter(text_), "{}# {}\r\n", text_.empty() ? "" : "\r\n", title);
  }
  template <class T>
  void field(std::string_view name, const T& value) {
    text_.append(name).append(1, ':').append(fmt::to_string(value)).append("\r\n");
  }
  void size_field(std::string_view name, uint64_t bytes) {
    field(name, bytes);
    field(fmt::format("{}_human", name), format_byte_size(bytes));
  }
  const std::string& text() const { return text_; }

 private:
  std::string text_;
};

void server_section(const Call& call, InfoText& info) {
  const ServerState& server = call.server;
  const int64_t uptime_seconds = (call.keys.now() - server.started_at) / 1000;
  info.field("redis_version", kRedisVersion);
  info.field("winnow_version", winnow_version());
  info.field("redis_mode", mode_of(server));
  info.field("arch_bits", sizeof(void*) * 8);
  info.field("simd_target", simd_target());
  info.field("threads", server.settings.threads);
  info.field("process_id", getpid());
  info.field("run_id", call.server.replication.node().run_id);
  info.field("tcp_port", server.settings.port);
  info.field("server_time_usec", unix_nanos() / 1000);
  info.field("uptime_in_seconds", uptime_seconds);
  info.field("uptime_in_days", uptime_seconds / 86400);
  info.field("config_file", printable(server.settings.config_file));
}

void clients_section(const Call& call, InfoText& info) {
  info.field("connected_clients", call.server.clients.size());
  info.field("blocked_clients", call.server.waiters.size());
  info.field("maxclients", call.server.settings.max_clients.load());
}

void memory_section(const Call& call, InfoText& info) {
  info.size_field("used_memory", call.server.keyspace.budget().used());
  info.size_field("used_memory_rss", resident_bytes());
  info.size_field("maxmemory", call.server.settings.max_memory_bytes);
  info.field("maxmemory_policy", "noeviction");
  info.field("mem_clients_normal", call.server.client_memory.used());
}

void persistence_section(const Call& call, InfoText& info) {
  const Storage& storage = call.server.storage;
  const Storage::Figures figures = storage.figures();
  const bool is_loading = call.server.is_loading;
  const Log* log = storage.log();
  info.field("loading", is_loading ? 1 : 0);
  if (is_loading) {
    info.field("loading_total_bytes", storage.load_progress().total_bytes.load());
    info.field("loading_loaded_bytes", storage.load_progress().loaded_bytes.load());
  }
  info.field("rdb_bgsave_in_progress", figures.is_saving ? 1 : 0);
  info.field("rdb_last_save_time", call.server.last_saved_at() / 1000);
  info.field("rdb_last_bgsave_status", figures.last_save_failed ? "err" : "ok");
  info.field("rdb_last_bgsave_time_sec",
             figures.saves == 0 ? -1 : std::lround(figures.last_save_seconds));
  info.field("rdb_saves", figures.saves);
  info.field("aof_enabled", call.server.settings.durability == Durability::kNone ? 0 : 1);
  info.field("aof_last_write_status",
             log == nullptr || log->health() == Log::Health::kSound ? "ok" : "err");
  info.field("aof_current_size", figures.log_bytes);
}

void stats_section(const Call& call, InfoText& info) {
  info.field("total_connections_received", call.server.clients.accepted_total.load());
  info.field("total_commands_processed", call.server.counters.calls());
  info.field("rejected_connections", call.server.clients.rejected_total.load());
  info.field("sync_full", call.server.replication.node().counters.full_syncs.load());
  info.field("sync_partial_ok", call.server.replication.node().counters.resumptions.load());
  info.field("expired_subkeys", call.server.keyspace.expired_parts_total());
  info.field("expired_keys", call.server.keyspace.expired_total());
  info.field("evicted_keys", 0);
}

void add_link_fields(const replication::Replication::Figures& figures, InfoText& info) {
  const HostPort primary = *HostPort::parse(figures.primary);
  info.field("master_host", primary.host);
  info.field("master_port", primary.port);
  info.field("master_link_status", figures.is_up ? "up" : "down");
  info.field("master_last_io_seconds_ago", figures.is_connected ? figures.silent_seconds : -1);
  info.field("master_sync_in_progress", figures.is_connected && !figures.is_up ? 1 : 0);
  info.field("slave_read_repl_offset", figures.position);
  info.field("slave_repl_offset", figures.position);
  if (!figures.is_up)
    info.field("master_link_down_since_seconds", figures.down_seconds.value_or(-1));
  info.field("slave_priority", figures.priority);
  info.field("slave_read_only", 1);
  info.field("replica_announced", 1);
}

void replication_section(const Call& call, InfoText& info) {
  auto figures = call.server.replication.figures();
  std::erase_if(figures.replicas, [](const auto& replica) { return !replica.is_connected; });
  info.field("role", figures.primary.empty() ? "master" : "slave");
  if (!figures.primary.empty()) add_link_fields(figures, info);
  info.field("connected_slaves", figures.replicas.size());
  for (size_t i = 0; const auto& replica : figures.replicas) {
    const HostPort address = *HostPort::parse(replica.address);
    info.field(fmt::format("slave{}", i++),
               fmt::format("ip={},port={},state={},offset={},lag={}", address.host, address.port,
                           replica.is_in_sync ? "online" : "send_bulk", replica.position,
                           replica.silent_seconds));
  }
  info.field("master_failover_state",
             figures.is_taking_over ? "failover-in-progress" : "no-failover");
  info.field("master_replid", fmt::format("{:040x}", figures.branch));
  info.field("master_repl_offset", figures.position);
  info.field("serves_reads", figures.serves_reads ? 1 : 0);
  info.field("serves_writes", figures.serves_writes ? 1 : 0);
}

void cpu_section(const Call& /*call*/, InfoText& info) {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  const auto seconds = [](timeval time) {
    return fmt::format("{}.{:06}", time.tv_sec, time.tv_usec);
  };
  info.field("used_cpu_sys", seconds(usage.ru_stime));
  info.field("used_cpu_user", seconds(usage.ru_utime));
}

void modules_section(const Call& /*call*/, InfoText& info) {
  info.field("module", fmt::format("name=bf,ver={},api=1,filters=0,usedby=[],using=[],options=[]",
                                   kRedisBloomVersion));
}

void command_stats_section(const Call& call, InfoText& info) {
  const auto totals = call.server.counters.totals();
  for (const CommandRow& row : call.server.commands.rows()) {
    const auto& [calls, nanos, by_time] = totals[row.id];
    if (calls == 0) continue;
    info.field(fmt::format("cmdstat_{}", row.name),
               fmt::format("calls={},usec={},usec_per_call={:.2f}", calls, nanos / 1000,
                           static_cast<double>(nanos) / 1000 / static_cast<double>(calls)));
  }
}

void cluster_section(const Call& call, InfoText& info) {
  info.field("cluster_enabled", call.server.settings.is_in_cluster() ? 1 : 0);
}

void keyspace_section(const Call& call, InfoText& info) {
  if (const uint64_t keys = call.server.keyspace.shown_size(); keys != 0) {
    info.field("db0",
               fmt::format("keys={},expires={},avg_ttl=0", keys, call.server.keyspace.expiring()));
  }
}

struct Section {
  std::string_view title;
  void (*write)(const Call&, InfoText&);
  bool is_default = true;
};

constexpr auto kSections = std::to_array<Section>({
    {"Server", server_section},
    {"Clients", clients_section},
    {"Memory", memory_section},
    {"Persistence", persistence_section},
    {"Stats", stats_section},
    {"Replication", replication_section},
    {"CPU", cpu_section},
    {"Modules", modules_section},
    {"Commandstats", command_stats_section, false},
    {"Cluster", cluster_section},
    {"Keyspace", keyspace_section},
});

void info(Call& call) {
  const resp::Args names = call.args.subspan(1);
  const auto is_named = [&](std::string_view title) {
    return std::ranges::any_of(names, [&](auto name) { return equals_ignoring_case(name, title); });
  };
  const bool wants_all = is_named("all") || is_named("everything");
  const bool wants_default = names.empty() || is_named("default");
  InfoText text;
  for (const Section& section : kSections) {
    if (!wants_all && !(wants_default && section.is_default) && !is_named(section.title)) continue;
    text.start_section(section.title);
    section.write(call, text);
  }
  call.reply.verbatim(text.text());
}

constexpr auto kCommands = std::to_array<Command>({
    {"info", -1, 0, kNoKeys, "[section [section ...]]", "Describes the server.", info},
});

}  // namespace

CommandGroup info_commands() { return {"server", kCommands}; }

}  // namespace winnow
