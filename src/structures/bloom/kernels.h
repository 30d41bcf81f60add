// The loops that touch a layer's bits, compiled for each instruction set and chosen at run time.
// Each takes a batch, so that the dispatch is paid once. Every target gives the same bytes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "winnow/bloom_filter.h"

namespace winnow::bloom {

// Drops from batch.open the items that `layer` holds. `prefetched`: their first lines are under
// way.
void drop_present(const BloomLayer& layer, BloomBatch& batch, bool prefetched);

// Sets the bits of the items at `indices`, in that order. Returns how many were new.
size_t set_bits(const BloomLayer& layer, const BloomBatch& batch, std::span<const uint16_t> indices,
                AddOutcome* outcomes);

}  // namespace winnow::bloom
