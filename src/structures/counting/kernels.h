// The loops that touch a counting layer, compiled for each instruction set and chosen at run time.
//
// A block is that of the Bloom filter with a 4-bit counter for each bit. It is stored as four
// planes of 64 bytes, one for each bit of the counters, so that vector logic counts up and down in
// all of an item's counters at once. A shape's `cells` are a segment's blocks, its `step` the
// blocks that an item touches, and its `bits` the counters in each.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "structures/bloom/probe.h"
#include "structures/layered/batch.h"
#include "winnow/prefetch.h"

namespace winnow::counting {

inline constexpr uint32_t kPlanes = 4;
inline constexpr uint32_t kBlockBytes = kPlanes * BloomLayerShape::kBlockBytes;
inline constexpr uint32_t kBlockIndexBits = 12;

struct Header {
  // Counters above 0.
  uint32_t load;
  uint32_t saturated;
  // Adds less deletes, times the blocks that an item touches.
  uint64_t touches;
  // Of the last edit. Counting is not a result, so replay must know which edits the segment holds.
  uint64_t sequence;
};

// One of an item's blocks.
struct Touch {
  Header* head;
  uint8_t* planes;
  uint64_t segment;
  uint64_t block;
  uint64_t pattern;

  Header& header() const { return *head; }
  uint64_t* plane(size_t bit) const {
    return reinterpret_cast<uint64_t*>(planes + (bit * BloomLayerShape::kBlockBytes));
  }
  void prefetch() const {
    for (size_t bit = 0; bit < kPlanes; ++bit) prefetch_line(plane(bit));
  }
};

// A copy of what a loop needs of a layer, which its stores cannot alias.
struct Counters {
  LayerShape shape;
  Header* headers;
  uint8_t* blocks;
  uint8_t layer;

  Counters(const Layer& stored, size_t index)
      : shape(stored.shape),
        headers(reinterpret_cast<Header*>(stored.header(0))),
        blocks(stored.body(0)),
        layer(static_cast<uint8_t>(index)) {}
  Counters(const LayeredFilter& filter, size_t index) : Counters(filter.layers()[index], index) {}

  Touch touch_at(uint64_t segment, bloom::Place place) const {
    uint8_t* planes = blocks + (((segment * shape.cells) + place.block_in_shard) * kBlockBytes);
    return {headers + segment, planes, segment, place.block_in_shard, place.pattern};
  }
  Touch touch(Hash128 hash, uint32_t line) const {
    const uint64_t segment = multiply_high(hash.low, shape.segments);
    const bloom::Place place =
        line == 0 ? bloom::Place{multiply_high(hash.low * shape.segments, shape.cells), hash.high}
                  : bloom::later_place(shape.cells, hash, line);
    return touch_at(segment, place);
  }
  void prefetch(Hash128 hash, uint32_t first_line, uint32_t end_line) const {
    for (uint32_t line = first_line; line < end_line; ++line) touch(hash, line).prefetch();
  }
};

// Sets found[item] for each probe. The caller has prefetched their first blocks.
void find(const Counters& counters, std::span<const Probe> probes, bool* found);
// Counts the items that the layer holds, and with `takes_new` those that it has room for. It leaves
// the outcomes of the rest alone.
void add(const Counters& counters, std::span<const Probe> probes, bool takes_new,
         AddOutcome* outcomes, FilterHost& host);
// The least of the item's counters.
uint32_t count(const Counters& counters, Hash128 hash);
void step(const Counters& counters, const Touch& touch, Edit::Kind direction, FilterHost& host);

}  // namespace winnow::counting
