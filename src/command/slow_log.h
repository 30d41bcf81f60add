// The latest commands that took long. Thread-safe.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <mutex>
#include <string>
#include <vector>

#include "command/client.h"

namespace winnow {

class SlowLog {
 public:
  struct Record {
    int64_t id;
    int64_t unix_seconds;
    int64_t micros;
    std::vector<std::string> arguments;
    std::string client_address;
    std::string client_name;
  };

  void add(const CommandRow& command, resp::Args args, const Client& client, int64_t micros,
           size_t max_records);
  // Newest first.
  std::vector<Record> latest(size_t count) const;
  size_t size() const;
  void clear();

 private:
  mutable std::mutex mutex_;
  std::deque<Record> records_;
  int64_t next_id_ = 0;
};

}  // namespace winnow
