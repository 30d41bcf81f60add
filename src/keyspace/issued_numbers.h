// Rising numbers for each name. They go on where a removed key left off, so a client that holds a
// number of that key cannot take the next one for it. Nothing here is stored. Thread-safe.
#pragma once

#include <algorithm>
#include <boost/unordered/unordered_flat_map.hpp>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <string_view>

#include "base/xxh3.h"

namespace winnow {

class IssuedNumbers {
 public:
  // It is above `last`, and above all that the name was given.
  uint64_t issue(std::string_view name, uint64_t last) {
    const std::scoped_lock lock(mutex_);
    if (by_name_.size() == kMaxNames) {
      for (const auto& [hash, number] : by_name_) floor_ = std::max(floor_, number);
      by_name_.clear();
    }
    uint64_t& number = by_name_[xxh3_64(name)];
    return number = std::max({number, floor_, last}) + 1;
  }

 private:
  static constexpr size_t kMaxNames = 50'000;

  std::mutex mutex_;
  boost::unordered_flat_map<uint64_t, uint64_t> by_name_;
  // Stands for the names that were dropped.
  uint64_t floor_ = 0;
};

}  // namespace winnow
