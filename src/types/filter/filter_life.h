// What a filter keeps once it is rebuilt or reported on. Most filters never need it.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>

#include "base/clock.h"
#include "keyspace/value.h"

namespace winnow {

class FilterValue;

struct Rebuild {
  enum Mark : uint8_t {
    // The key was missing at its start, so the version that serves holds only later adds.
    kIsFirst = 1,
    // The filter was degraded since its start, and so will the next version be.
    kIsDegraded = 2,
    // The next version has refused an add, and must never serve.
    kHasFailed = 4,
    kAllMarks = 7,
  };

  bool has(Mark mark) const { return (marks & mark) != 0; }
  void raise_watermark(uint64_t least) {
    for (uint64_t seen = watermark;
         seen < least && !watermark.compare_exchange_weak(seen, least);) {
    }
  }

  std::unique_ptr<FilterValue> next;
  uint64_t target_watermark = 0;
  // Of the backfill.
  std::atomic<uint64_t> watermark = 0;
  uint8_t marks = 0;
  // The last backfill, or the start or the load if that is later. It is not stored.
  std::atomic<UnixMillis> active_at = unix_millis();
};

struct Life {
  uint64_t awaited_piece = 0;
  uint64_t version = 1;
  // That of the rebuild, if there is one.
  uint64_t newest_version = 1;
  uint64_t watermark = 0;
  uint64_t last_rebuild_millis = 0;
  // A repair has made up the version that serves, with its parameters.
  bool is_stand_in = false;
  std::optional<Rebuild> rebuild;

  // Not stored. The second and the third are the counts when the present measurement began.
  std::atomic<uint64_t> false_positives = 0;
  uint64_t unmeasured_false_positives = 0;
  uint64_t unmeasured_filtered = 0;
};

// life_format.cpp; proto/chunks.md is the contract.

// It writes nothing if all is as in a new Life.
void save_life(const Life& life, ByteWriter& out);
// `life` has no rebuild. One that is loaded awaits its pieces, and is charged to the budget.
Status load_life(ByteReader& in, Life& life, MemoryBudget& budget);

}  // namespace winnow
