#include "server/options.h"

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "base/command_line.h"
#include "base/files.h"
#include "command/server_state.h"
#include "settings/config_file.h"
#include "settings/setting_table.h"

namespace winnow {
namespace {

std::string environment_name(std::string_view setting) {
  std::string name = "WINNOW_" + to_upper(setting);
  std::ranges::replace(name, '-', '_');
  return name;
}

CLI::Option* add_option(CLI::App& app, const Setting& setting, const Settings& defaults) {
  return app.add_option(fmt::format("--{}", setting.name))
      ->description(std::string(setting.help))
      ->type_name(std::string(setting.value_name))
      ->default_str(setting.show(defaults))
      ->envname(environment_name(setting.name))
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
}

// Kubernetes sets WINNOW_PORT=tcp://... in every pod near a Service that is named winnow.
bool is_service_link(const Setting& setting, std::string_view value) {
  return setting.name.ends_with("port") && value.starts_with("tcp://");
}

Status read_secret(std::string_view name, const std::string& file, Password& secret) {
  if (file.empty()) return {};
  if (secret.is_set()) return Error{fmt::format("give {0} or {0}-file, not both", name)};
  const auto content = read_text_file(file);
  if (!content) return content.error();
  std::string_view line = *content;
  line = line.substr(0, line.find_last_not_of("\r\n") + 1);
  line.remove_prefix(std::min(line.find_first_not_of("\r\n"), line.size()));
  if (line.empty() || line.find_first_of("\r\n") != std::string_view::npos) {
    return Error{fmt::format("{}-file {} must hold exactly one line", name, printable(file))};
  }
  secret.set(line);
  return {};
}

}  // namespace

Result<Task> read_options(int argc, const char* const* argv, Settings& settings) {
  CLI::App app("Winnow: filters, sketches and ordered sets over the Redis protocol.",
               "winnow-server");
  app.set_version_flag("--version", fmt::format("winnow-server {}", winnow_version()));
  app.add_option("--config", settings.config_file, "JSON config file; comments are allowed")
      ->type_name("FILE")
      ->envname(environment_name("config"));
  CLI::Option* check = app.add_flag("--check")->description("Verify the data directory and exit");
  const CLI::Option* repair =
      app.add_flag("--repair")
          ->description("Salvage a damaged data directory, keep the originals, and exit")
          ->excludes(check);
  std::vector<std::pair<const Setting*, const CLI::Option*>> options;
  for (const Setting& setting : setting_table()) {
    options.emplace_back(&setting, add_option(app, setting, settings));
  }
  if (const auto status = parse_command_line(app, argc, argv)) {
    return *status == 0 ? Task::kExit : Task::kExitWithFailure;
  }

  if (!settings.config_file.empty()) {
    if (const Status loaded = load_config_file(settings); !loaded) return loaded.error();
  }
  for (const auto& [setting, option] : options) {
    if (option->empty() || is_service_link(*setting, option->results().back())) continue;
    if (const Status applied = apply_setting(*setting, option->results().back(), settings);
        !applied) {
      return Error{fmt::format("--{} ({}): {}", setting->name, environment_name(setting->name),
                               applied.error().message)};
    }
  }
  for (const Status& read :
       {read_secret("requirepass", settings.requirepass_file, settings.requirepass),
        read_secret("metrics-token", settings.metrics_token_file, settings.metrics_token)}) {
    if (!read) return read.error();
  }
  if (!check->empty()) return Task::kCheck;
  return repair->empty() ? Task::kServe : Task::kRepair;
}

}  // namespace winnow
