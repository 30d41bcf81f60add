// Where the slot map is kept. Thread-safe. A failure throws std::runtime_error.
#pragma once

#include <cstdint>
#include <functional>
#include <stop_token>
#include <string>

namespace winnow::cluster {

class MapStore {
 public:
  struct Stored {
    // 0, with no text, if there is none.
    uint64_t revision = 0;
    std::string text = {};
  };

  MapStore() = default;
  MapStore(const MapStore&) = delete;
  MapStore& operator=(const MapStore&) = delete;
  virtual ~MapStore() = default;

  // It sees every change that was made before the call.
  virtual Stored read(const std::stop_token& stop) = 0;
  // False if the revision is another by now. After a failure it may or may not take effect.
  virtual bool replace(uint64_t revision, const std::string& text, const std::stop_token& stop) = 0;
  // Calls `look` once the watch stands, and after each change. It returns after a few quiet
  // seconds.
  virtual void watch(const std::function<void()>& look, const std::stop_token& stop) = 0;
};

}  // namespace winnow::cluster
