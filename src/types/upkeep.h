#pragma once

#include <functional>

#include "base/background.h"
#include "keyspace/keyspace.h"

namespace winnow {

// What the types do by themselves. One thread calls it several times a second.
using Upkeep = std::function<void(bool may_write)>;
Upkeep make_upkeep(Keyspace& keyspace, Background& background);

}  // namespace winnow
