#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>
#include <mutex>
#include <utility>
#include <vector>

#include "command/arg_reader.h"
#include "command/builtin/builtin_commands.h"
#include "settings/config_file.h"
#include "settings/setting_table.h"

namespace winnow {
namespace {

// Redis settings that tools ask for, with the values that describe Winnow.
auto fixed_settings(const Settings& settings) {
  return std::to_array<std::pair<std::string_view, std::string_view>>({
      {"save", ""},
      {"appendonly", settings.durability == Durability::kNone ? "no" : "yes"},
      {"appendfsync", settings.durability == Durability::kAlways ? "always" : "everysec"},
      {"dbfilename", kSnapshotName},
      {"databases", "1"},
      {"maxmemory-policy", "noeviction"},
      {"timeout", "0"},
  });
}

void get(Call& call) {
  std::vector<std::pair<std::string_view, std::string>> found;
  // In lower case, with whether each has a wildcard.
  std::vector<std::pair<std::string, bool>> patterns;
  for (const std::string_view pattern : call.args.subspan(2))
    patterns.emplace_back(to_lower(pattern),
                          pattern.find_first_of("*?[\\") != std::string_view::npos);
  // A name that is asked for without a wildcard comes back as it was spelt.
  const auto add_if_asked = [&](std::string_view name, const auto& value) {
    for (size_t i = 0; i < patterns.size(); ++i) {
      const auto& [pattern, has_wildcard] = patterns[i];
      if (has_wildcard ? !glob_match(pattern, name) : pattern != name) continue;
      found.emplace_back(has_wildcard ? name : call.args[2 + i], value());
      return;
    }
  };
  for (const Setting& setting : setting_table()) {
    add_if_asked(setting.name, [&] { return setting.show(call.server.settings); });
  }
  for (const auto& fixed : fixed_settings(call.server.settings)) {
    add_if_asked(fixed.first, [&] { return fixed.second; });
  }
  call.reply.map(found.size());
  for (const auto& [name, value] : found) {
    call.reply.bulk(name);
    call.reply.bulk(value);
  }
}

void set(Call& call) {
  if (call.args.size() % 2 != 0) return call.reply.error(kSyntaxError);
  Settings& settings = call.server.settings;
  const std::scoped_lock lock(settings.change_mutex);
  std::map<std::string_view, Setting::Change> changes;
  for (size_t i = 2; i < call.args.size(); i += 2) {
    const std::string_view name = call.args[i];
    const auto refuse = [&](std::string_view shown_name, std::string_view reason) {
      call.reply.error(fmt::format("ERR CONFIG SET failed (possibly related to argument '{}') - {}",
                                   shown_name, reason));
    };
    const Setting* setting = find_setting(name);
    const auto is_named = [&](const auto& fixed) {
      return equals_ignoring_case(fixed.first, name);
    };
    if (setting == nullptr && std::ranges::none_of(fixed_settings(settings), is_named)) {
      return call.reply.error(
          fmt::format("ERR Unknown option or number of arguments for CONFIG SET - '{}'", name));
    }
    if (setting == nullptr || !setting->changes_at_run_time)
      return refuse(name, "can't set immutable config");
    auto change = setting->parse(call.args[i + 1], settings);
    if (!change) return refuse(setting->name, change.error().message);
    if (!changes.emplace(setting->name, std::move(*change)).second)
      return refuse(name, "duplicate parameter");
  }
  for (const auto& [name, change] : changes) {
    change(settings);
    settings.changed.insert(name);
  }
  if (call.server.replication.is_started()) call.server.replication.node().refresh();
  call.reply.ok();
}

void rewrite(Call& call) {
  if (call.move_to_background_if(true)) return;
  const std::scoped_lock lock(call.server.settings.change_mutex);
  const Status written = rewrite_config_file(call.server.settings);
  written ? call.reply.ok() : call.reply.error(written.error());
}

void resetstat(Call& call) {
  call.server.counters.reset();
  call.server.clients.accepted_total = 0;
  call.server.clients.rejected_total = 0;
  call.server.keyspace.reset_expired_total();
  call.reply.ok();
}

constexpr auto kCommands = std::to_array<Command>({
    {"config", -2, 0, kNoKeys, "", "Reads and changes settings.", nullptr},
    {"config|get", -3, kAdmin, kNoKeys, "pattern [pattern ...]", "Gives the settings that match.",
     get},
    {"config|set", -4, kAdmin | kSecret, kNoKeys, "name value [name value ...]",
     "Changes all of the settings, or none.", set},
    {"config|rewrite", 2, kAdmin, kNoKeys, "", "Writes what CONFIG SET changed to the config file.",
     rewrite},
    {"config|resetstat", 2, kAdmin, kNoKeys, "", "Zeroes INFO's counters.", resetstat},
    {"config|help", 2, 0, kNoKeys, "", "Lists the subcommands.", reply_with_help},
});

}  // namespace

CommandGroup config_commands() { return {"server", kCommands}; }

}  // namespace winnow
