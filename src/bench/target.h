// A RESP server under test. Every failure, and every error reply, throws std::runtime_error.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "bench/script.h"

namespace winnow::bench {

struct Traffic {
  size_t connections = 8;
  // Commands that a connection sends at once. It waits for all of their replies.
  size_t pipeline = 4;
};

struct Timing {
  double seconds = 0;
  uint64_t ones = 0;
  // From sending a pipeline to its last reply.
  std::vector<float> latency_micros;
};

class Target {
 public:
  // `address` is HOST:PORT, or a Unix socket's path.
  Target(std::string address, std::string password)
      : address_(std::move(address)), password_(std::move(password)) {}

  const std::string& address() const { return address_; }

  // It sends no more once `stop` is set.
  Timing play(const Script& script, Traffic traffic = {},
              const std::atomic<bool>* stop = nullptr) const;
  // The reply as it came.
  std::string call(std::initializer_list<std::string_view> words) const;
  // The numbers and strings of the reply, in order. None may hold a line break.
  std::vector<std::string> values(const Script& one_command) const;
  double integer(std::initializer_list<std::string_view> words) const;
  double info_field(std::string_view name) const;
  double cpu_seconds() const;
  bool has_command(std::string_view name) const;
  bool syncs_before_reply() const;

 private:
  class Link;

  std::string address_;
  std::string password_;
};

}  // namespace winnow::bench
