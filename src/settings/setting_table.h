// Each setting, defined once for flags, the environment, the config file and CONFIG.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "settings/settings.h"
#include "winnow/result.h"

namespace winnow {

struct Setting {
  // Parsing is apart from applying, so that CONFIG SET changes all of its settings or none.
  using Change = std::function<void(Settings&)>;

  std::string_view name;
  std::string_view value_name;
  std::string_view help;
  bool changes_at_run_time;
  std::function<Result<Change>(std::string_view text, const Settings&)> parse;
  std::function<std::string(const Settings&)> show;
};

std::span<const Setting> setting_table();
// Letter case does not matter. Null if there is none.
const Setting* find_setting(std::string_view name);
Status apply_setting(const Setting& setting, std::string_view text, Settings& settings);

}  // namespace winnow
