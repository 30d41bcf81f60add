// What a speed row sends: the data that it needs, and the requests that are timed.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "bench/script.h"
#include "bench/target.h"

namespace winnow::bench {

// Every key of the benchmark starts with this, and it touches no other.
inline constexpr std::string_view kKeyPrefix = "wb:";

enum class Distribution : uint8_t {
  kUniform,
  // Zipf with exponent 1.
  kSkewed,
  // Nine draws of ten are the same.
  kHot,
};

// The peers lack those from kWindow on, but for kSortedSet.
enum class Kind : uint8_t {
  kStrings,
  kCountMin,
  kHyperLogLog,
  kTopK,
  kTDigest,
  kBloom,
  kCuckoo,
  kWindow,
  kCounting,
  kRange,
  kSortedSet,
  kVersionedMap,
  kTrie
};

// kTies are a hundred different ones, and an increment of them is 1.
enum class ScoreForm : uint8_t { kIntegers, kFractions, kTimestamps, kTies, kEqual };

enum class ItemForm : uint8_t { kNames, kScatteredIntegers, kConsecutiveIntegers, kLatencies };

struct Operation {
  enum class Action : uint8_t {
    kAdd,
    kQuery,
    kQueryRange,
    kDelete,
    kSet,
    kGet,
    kCountUnion,
    kQuantile
  };

  std::string_view command;
  Kind kind;
  Action action;
  bool takes_batch;
};

std::span<const Operation> operations();
const Operation& operation_named(std::string_view command);

struct Dataset {
  Kind kind = Kind::kBloom;
  uint64_t keys = 1;
  // Of each filter; 0 leaves it to the first add. A sketch's width, or a digest's compression.
  uint64_t capacity = 0;
  double error = 0.01;
  // Items in all filters together, before the clock starts.
  uint64_t preloaded = 0;
  // Of an item or a string's value. The shortest form, "user:12345678", is cut or padded to it.
  size_t item_bytes = 13;
  ItemForm form = ItemForm::kNames;
  // Adds draw from so many items. With 0, each brings a new one.
  uint64_t universe = 0;
  ScoreForm scores = ScoreForm::kIntegers;
  // Of a sorted set; 0 is a plain one.
  uint32_t shards = 0;
  // If not null, an ordered structure's names.
  const std::vector<std::string>* words = nullptr;

  bool is_ordered() const { return kind >= Kind::kSortedSet; }
  // A peer has a Bloom filter in the place of another filter, and a sorted set in that of a trie or
  // a versioned map.
  Dataset for_peer() const;
  bool operator==(const Dataset&) const = default;
};

struct Workload {
  std::string name;
  // One of operations().
  std::string command;
  Dataset dataset;
  size_t batch = 1;
  Traffic traffic = {};
  uint64_t items_per_round = 0;
  // The ratio to the peer that the row aims at; 0 if it has none.
  double goal = 0;
  // Picks the key, and an item that is not new.
  Distribution distribution = Distribution::kUniform;
  bool starts_empty_each_round = false;

  bool is_durable() const { return name.starts_with("fsync-"); }
  bool is_replicated() const { return name.starts_with("replicated-"); }
  Workload for_peer() const;
};

// Without repeats, and shuffled.
std::vector<std::string> read_words(const std::string& path);
std::string item_name(uint64_t number, size_t bytes);
std::string key_name(const Dataset& dataset, uint64_t number);

// Adds to, or queries, the items [first, first + count). Item n belongs to filter n mod keys.
// Returns the replies of 1.
uint64_t sweep_items(const Target& target, const Dataset& dataset, Operation::Action action,
                     uint64_t first, uint64_t count);
void create_dataset(const Target& target, const Dataset& dataset);
void remove_dataset(const Target& target, const Dataset& dataset);

// Adds bring new items, deletes take preloaded ones, and half of a filter's queries ask for
// preloaded ones.
Script build_round(const Workload& workload, uint64_t round);

}  // namespace winnow::bench
