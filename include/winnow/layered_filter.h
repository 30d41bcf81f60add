// What the cuckoo, counting, window and range filters are made of: a list of layers, each an array
// of equal segments.
//
// Invariants: a segment makes sense by itself, and an entry only ever moves to an older layer. So a
// copy that goes from the newest layer to the oldest, a segment at a time, misses none. Its header
// starts with its load, a u32. It takes no new item once that is at the layer's limit; the limits
// keep the error rate. A hash lies in the same shard in every layer. A layer that is given up keeps
// its place and its shape. The first one is never given up.
//
// Threads: the classes have no locks. Const members may run together, and any other needs the
// filter to itself, unless every caller brings a shared FilterHost.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "winnow/filter.h"

namespace winnow {

// proto/hashing.md says what `cells`, `step` and `bits` are in each type.
struct LayerShape {
  static constexpr uint32_t kMaxSegmentBytes = 1'000'000;
  // Terabytes, at the least size that a large layer's segments have.
  static constexpr uint64_t kMaxSegments = uint64_t{1} << 28U;

  uint64_t capacity = 0;
  uint64_t segments = 0;
  uint32_t segment_bytes = 0;
  uint32_t limit = 0;
  uint32_t cells = 0;
  uint32_t step = 0;
  uint8_t bits = 0;

  uint64_t bytes() const { return segments * segment_bytes; }
  bool operator==(const LayerShape&) const = default;
};

// A count that a segment keeps beside its bytes.
struct Tally {
  uint64_t key;
  uint64_t count;
};

struct Layer {
  LayerShape shape;
  // Null for a layer that was given up.
  std::unique_ptr<uint8_t, FreeArray> bytes = {nullptr, {}};
  // In a type that has them, each segment's, in the order of their keys.
  std::vector<std::vector<Tally>> tallies = {};
  uint32_t header_bytes = 0;
  // Used through std::atomic_ref.
  mutable bool is_warm = false;

  // The headers lie together, after the bodies. Spread out, each would cost a TLB miss.
  uint32_t body_bytes() const { return shape.segment_bytes - header_bytes; }
  uint8_t* body(uint64_t segment) const { return bytes.get() + (segment * body_bytes()); }
  uint8_t* header(uint64_t segment) const {
    return body(shape.segments) + (segment * header_bytes);
  }
  uint32_t& load(uint64_t segment) const { return *reinterpret_cast<uint32_t*>(header(segment)); }
  uint64_t total_load() const;
};

// One change to a segment. Applied in order, edits give the same bytes whichever of them the
// segment held before.
struct Edit {
  enum class Kind : uint8_t {
    kRaiseCounter = 1,
    kSetCounter = 2,
    kSlot = 3,
    kTally = 4,
    kExpiry = 5,
    kIncrement = 6,
    kDecrement = 7,
    kEntry = 8,
  };

  Kind kind = Kind::kRaiseCounter;
  uint8_t layer = 0;
  uint64_t segment = 0;
  uint64_t cell = 0;
  uint64_t value = 0;
};

// Where a filter gets locks, a memory limit and a log. This one has none of them.
class FilterHost {
 public:
  FilterHost() = default;
  FilterHost(const FilterHost&) = delete;
  FilterHost& operator=(const FilterHost&) = delete;
  virtual ~FilterHost() = default;
  static FilterHost& none();

  // Other threads may be writing. So each shard is used between lock() and unlock(), one at a time,
  // and what would change the layers is refused.
  bool is_shared() const { return is_shared_; }
  virtual void lock(uint32_t /*shard*/) {}
  virtual void unlock(uint32_t /*shard*/) {}

  virtual Status charge(size_t /*bytes*/) { return {}; }
  virtual void refund(size_t /*bytes*/) {}

  void record(const Edit& edit) {
    if (is_recording_) take_edit(edit);
  }
  // The layer has got its memory, or given it up.
  virtual void record_layer(size_t /*index*/, const Layer& /*layer*/) {}

 protected:
  FilterHost(bool is_shared, bool is_recording)
      : is_shared_(is_shared), is_recording_(is_recording) {}
  void set_recording(bool is_recording) { is_recording_ = is_recording; }

 private:
  virtual void take_edit(const Edit& /*edit*/) {}

  bool is_shared_ = false;
  bool is_recording_ = false;
};

struct Census {
  uint64_t capacity = 0;
  uint64_t items = 0;
  double estimated_error = 0;
  // The room that they take, in new items. It is less where copies or prefixes are shared.
  uint64_t occupancy = 0;
};

class LayeredFilter {
 public:
  static constexpr size_t kMaxLayers = 128;

  struct Blueprint;
  // What sets one type apart, for the code that they share.
  struct Rules {
    uint32_t header_bytes;
    bool has_tallies;
    // Otherwise only the newest takes new items.
    bool fills_every_layer;
    // Whether a stored shape is safe to use. `previous` is null for the first layer.
    bool (*accepts)(const Blueprint& blueprint, const LayerShape& shape,
                    const LayerShape* previous);
    // The same for a stored segment. Null if any bytes are.
    bool (*is_sound)(const LayerShape& shape, const uint8_t* header, const uint8_t* body);
    // For at least `capacity` items.
    LayerShape (*plan_later)(const Blueprint& blueprint, const LayerShape& previous, size_t index,
                             uint64_t capacity);
    // For both, the edit's layer has its memory, and its segment exists.
    void (*prefetch)(const Layer& layer, const Edit& edit);
    Status (*apply)(LayeredFilter& filter, const Edit& edit, FilterHost& host);
  };

  // All that an empty filter is made from. Each type's plan() gives one.
  struct Blueprint {
    const Rules* rules;
    // With the count of shards settled.
    FilterParams params;
    // The type's own parameters.
    std::array<uint64_t, 2> options = {};
    LayerShape first = {};

    Status validate() const;
    // The new filter's memory_bytes().
    size_t memory_bytes() const;
  };

  // Allocation failure throws std::bad_alloc, here and in growth.
  explicit LayeredFilter(const Blueprint& blueprint);

  const Blueprint& blueprint() const { return blueprint_; }
  const FilterParams& params() const { return blueprint_.params; }
  // Heap bytes, beyond the object's own.
  size_t memory_bytes() const;
  std::span<const Layer> layers() const { return layers_; }
  // These three count only the layers that have their memory.
  size_t layer_count() const;
  uint64_t capacity_of_layers() const;
  size_t newest_layer() const;
  bool is_warm() const;
  void warm_up() const;
  // How many more items it almost surely takes before it grows. It reads every segment's load.
  uint64_t room_before_growth(FilterHost& host = FilterHost::none()) const;

  // The rest is for the types themselves, and for storing a filter.

  Status grow(FilterHost& host);
  // Gives layer `index` its memory or takes it away. It may be the one after the last.
  Status set_layer(size_t index, const LayerShape& shape, bool wants_memory, FilterHost& host);
  // A count of 0 removes the tally.
  Status set_tally(size_t layer, uint64_t segment, Tally tally, FilterHost& host);
  uint64_t tally(size_t layer, uint64_t segment, uint64_t key) const;
  static size_t tally_bytes(size_t tallies);
  // The caller has charged the new ones' tally_bytes().
  void replace_tallies(size_t layer, uint64_t segment, std::vector<Tally> tallies,
                       FilterHost& host);

  // One number for the whole filter. Each type says what it counts.
  uint64_t counter() const;
  void add_to_counter(uint64_t amount, FilterHost& host);
  void set_counter(uint64_t value, FilterHost& host);

  // It prefetches for all of them, so they should be a few dozen.
  Status apply(std::span<const Edit> edits, FilterHost& host);
  // Of the layers that have their memory, a shard at a time.
  void for_each_segment(FilterHost& host,
                        const std::function<void(size_t layer, uint64_t segment)>& visit) const;

 private:
  template <class Allocate>
  Status resize(size_t old_bytes, size_t new_bytes, FilterHost& host, Allocate allocate);
  bool is_crowded_by_few(const Layer& layer) const;

  Blueprint blueprint_;
  std::vector<Layer> layers_;
  // Both are used through std::atomic_ref, which leaves the class movable.
  mutable size_t memory_bytes_;
  mutable uint64_t counter_ = 0;
};

}  // namespace winnow
