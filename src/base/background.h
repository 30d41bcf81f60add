// Threads for work that is too long for an event loop.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>

namespace winnow {

class Background {
 public:
  explicit Background(size_t threads);
  Background(const Background&) = delete;
  Background& operator=(const Background&) = delete;
  ~Background();

  void post(std::function<void()> job);
  // Waits for every job posted so far. Later ones never run.
  void finish();

 private:
  struct Pool;
  std::unique_ptr<Pool> pool_;
};

}  // namespace winnow
