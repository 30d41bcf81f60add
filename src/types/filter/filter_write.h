// What a write to a filter of any type consists of.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "keyspace/key_access.h"
#include "winnow/filter.h"

namespace winnow {

// The kinds of change that all filters have. The others are a type's own.
enum class FilterChange : uint8_t { kPiece = 3, kState = 4, kWatermark = 5, kOfNextVersion = 6 };

// Where a version's changes are recorded.
struct FilterWrite {
  KeyAccess& keys;
  Key key;
  // Of the version that serves.
  const ValueType& type;
  bool is_for_next_version = false;

  void record(std::string_view head, std::string_view rest = {}) const {
    if (!is_for_next_version) return keys.record_change(key, type, head, rest);
    std::string marked(1, static_cast<char>(FilterChange::kOfNextVersion));
    keys.record_change(key, type, marked += head, rest);
  }
};

// Whether other threads may be writing to the filter under the shared lock.
enum class Company : uint8_t { kNone, kWriters };

// What an add does with an item that seems present. Only a cuckoo filter has the choice.
enum class Repeats : uint8_t { kCountedAndTold, kCountedAsNew, kSkipped };

struct Additions {
  Items items;
  // Those that are kNoRoom are still to be added.
  std::span<AddOutcome> outcomes;
  Repeats repeats = Repeats::kCountedAndTold;
  // The same items, if the caller has read them as integers.
  std::span<const int64_t> integers = {};
};

}  // namespace winnow
