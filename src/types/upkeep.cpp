#include "types/upkeep.h"

#include "types/window/window_clock.h"

namespace winnow {

Upkeep make_upkeep(Keyspace& keyspace, Background& background) {
  return [&keyspace, &background, watch = ClockWatch()](bool may_write) mutable {
    if (watch.tick(keyspace.journal().is_mirroring(), may_write))
      background.post([&keyspace] { record_window_lags(keyspace); });
  };
}

}  // namespace winnow
