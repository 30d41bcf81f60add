// The config file: one JSON object, with comments allowed, whose keys are the settings' names.
#pragma once

#include "settings/settings.h"
#include "winnow/result.h"

namespace winnow {

// Applies settings.config_file.
Status load_config_file(Settings& settings);

// Writes settings.changed to it, and leaves its comments and every other value as they are.
// The caller holds settings.change_mutex.
Status rewrite_config_file(const Settings& settings);

}  // namespace winnow
