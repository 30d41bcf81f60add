// What every membership filter has beside its structure: its state and its query counts.
#pragma once

#include <atomic>
#include <cstdint>
#include <string_view>

#include "base/clock.h"
#include "keyspace/value.h"

namespace winnow {

inline constexpr std::string_view kFilterFamily = "filter";

enum class FilterState : uint8_t {
  // It holds all that was added to it.
  kOpen = 0,
  // It may lack an add, so every query answers "maybe".
  kDegraded = 1,
};

class FilterValue : public Value {
 public:
  struct Figures {
    uint64_t capacity;
    uint64_t items;
    double target_error;
    double estimated_error;
    uint64_t shards;
    uint64_t seed;
  };

  // A filter that is still loading lacks some of its adds.
  FilterState state() const { return is_loading() ? FilterState::kDegraded : stored_state(); }
  UnixMillis created_at() const { return static_cast<UnixMillis>(created_at_); }

 protected:
  FilterValue(UnixMillis created_at, FilterState state)
      : created_at_(static_cast<uint64_t>(created_at) & kCreatedAtMask),
        serial_(next_serial()),
        state_(static_cast<uint8_t>(state) & 3U) {}

  // What state() will be once it is loaded.
  FilterState stored_state() const { return static_cast<FilterState>(state_); }
  void mark_degraded() { state_ = static_cast<uint8_t>(FilterState::kDegraded); }

  // Tells apart filters that are alike in all that is stored, such as a copy and its source.
  uint16_t serial() const { return serial_; }

  // Safe under the shared lock.
  void count_queries(uint64_t queries, uint64_t maybe_present) const {
    if (maybe_present != 0) fallbacks_.fetch_add(maybe_present, std::memory_order_relaxed);
    if (maybe_present != queries)
      filtered_.fetch_add(queries - maybe_present, std::memory_order_relaxed);
  }

  void add_filter_stats(const Figures& figures, Stats& stats) const;

 private:
  static constexpr uint64_t kCreatedAtMask = (uint64_t{1} << 46U) - 1;

  static uint16_t next_serial();

  mutable std::atomic<uint64_t> filtered_ = 0;
  mutable std::atomic<uint64_t> fallbacks_ = 0;
  // One word for the three keeps a tiny filter's object within a cache line.
  uint64_t created_at_ : 46;
  uint64_t serial_ : 16;
  uint64_t state_ : 2;
};

}  // namespace winnow
