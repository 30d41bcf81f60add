// A line of sweep_forms.h, and the requests that it stands for.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "bench/script.h"

namespace winnow::bench {

struct Instances {
  // One more exists, to be %other.
  uint64_t keys;
  // Items in each.
  uint64_t held;
  size_t item_bytes;
  bool has_integer_items;
};

// Which units to write. Equal ones make equal draws, whatever the line.
struct Units {
  uint64_t first;
  uint64_t count;
  uint64_t batch = 1;
  // The units go through each instance in turn, and %held through each of its items.
  bool fills = false;
  std::string_view dump = {};
};

class SweepLine {
 public:
  explicit SweepLine(std::string_view text);

  // Its keywords, such as "ZADD+XX".
  std::string name() const;
  const std::string& command() const { return commands_.front().front(); }
  size_t commands_in_unit() const { return commands_.size(); }
  bool is_timed() const { return is_timed_; }
  bool has(std::string_view word) const;
  bool takes_batch() const { return has("(") || has("%n") || has("%last"); }

  Script script(const Instances& instances, const Units& units) const;

 private:
  std::vector<std::vector<std::string>> commands_;
  bool is_timed_ = true;
};

}  // namespace winnow::bench
