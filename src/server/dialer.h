// How a server reaches the others of its group.
#pragma once

#include "replication/messages.h"
#include "settings/settings.h"

namespace winnow {

replication::Dialer make_dialer(const Settings& settings);

}  // namespace winnow
