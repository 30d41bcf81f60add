// The slot map as one key in etcd, through the JSON form of its v3 API.
#pragma once

#include <memory>

#include "cluster/map_store.h"
#include "settings/settings.h"
#include "winnow/result.h"

namespace winnow {

// It only reads the settings, and connects to nothing yet.
Result<std::unique_ptr<cluster::MapStore>> make_etcd_store(const Settings& settings);

}  // namespace winnow
