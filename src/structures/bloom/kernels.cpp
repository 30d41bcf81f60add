#include "structures/bloom/kernels.h"

#include <array>

#include "structures/bloom/probe.h"
#include "structures/kernel.h"
#include "winnow/prefetch.h"
#include "winnow/simd.h"

// Highway includes this file again for each target.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "structures/bloom/kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "structures/bloom/pattern-inl.h"

HWY_BEFORE_NAMESPACE();
namespace winnow::bloom::HWY_NAMESPACE {
namespace {

using ItemSet = BloomBatch::ItemSet;

// Whether the block had all of the item's bits. With kSet, it has them afterwards.
template <bool kSet>
HWY_INLINE bool test_block(const uint64_t* used_lanes, Probe probe) {
  const Tag d;
  auto missing = hn::Zero(d);
  HWY_UNROLL(8)
  for (size_t lane = 0; lane < kLanes; lane += hn::Lanes(d)) {
    const auto bits = item_bits(used_lanes, probe.pattern, lane);
    const auto stored = hn::LoadU(d, probe.block + lane);
    missing = hn::Or(missing, hn::AndNot(stored, bits));
    if constexpr (kSet) hn::StoreU(hn::Or(stored, bits), d, probe.block + lane);
  }
  return hn::AllTrue(d, hn::Eq(missing, hn::Zero(d)));
}

// The items of `among` for which test(index) holds. It asks in their order.
template <class Test>
HWY_INLINE ItemSet select(const ItemSet& among, Test test) {
  ItemSet selected{};
  for (size_t word = 0; word < among.size(); ++word) {
    uint64_t passed = 0;
    for (uint64_t rest = among[word]; rest != 0; rest &= rest - 1) {
      const size_t bit = hwy::Num0BitsBelowLS1Bit_Nonzero64(rest);
      passed |= static_cast<uint64_t>(test((word * 64) + bit)) << bit;
    }
    selected[word] = passed;
  }
  return selected;
}

// Queries take no lock against parallel adds. An add only stores words that keep every old bit, so
// whatever mix of old and new a load sees holds all earlier items. C++ has no atomic vector load
// to say so, hence the exemption from ThreadSanitizer. The adds are checked as usual.
__attribute__((no_sanitize("thread"))) void drop_present(const BloomLayer& stored_layer,
                                                         BloomBatch& batch, bool is_newest) {
  const BloomLayer layer = stored_layer;
  const uint64_t* used_lanes = kUsedLanes[layer.shape.bits_per_line].data();
  const auto prefetch = [&](const ItemSet& items, uint32_t line) {
    if (layer.shape.bytes() <= kCachedLayerBytes) return;
    for_each_item(items,
                  [&](size_t i) { prefetch_line(probe(layer, batch.hashes[i], line).block); });
  };
  // The first line rules out nearly every absent item. Only the rest load their other lines.
  ItemSet present{};
  if (is_newest) {
    present = select(batch.open, [&](size_t i) WINNOW_KERNEL_LAMBDA {
      return test_block<false>(used_lanes, {batch.newest_blocks[i], batch.hashes[i].high});
    });
  } else {
    prefetch(batch.open, 0);
    present = select(batch.open, [&](size_t i) WINNOW_KERNEL_LAMBDA {
      return test_block<false>(used_lanes, first_probe(layer, batch.hashes[i]));
    });
  }
  for (uint32_t line = 1; line < layer.shape.lines && !is_empty(present); ++line) {
    prefetch(present, line);
    present = select(present, [&](size_t i) WINNOW_KERNEL_LAMBDA {
      return test_block<false>(used_lanes, later_probe(layer, batch.hashes[i], line));
    });
  }
  for (size_t word = 0; word < present.size(); ++word) batch.open[word] &= ~present[word];
}

template <bool kHasLaterLines>
HWY_INLINE ItemSet set_lines(const BloomLayer& layer, const BloomBatch& batch,
                             const ItemSet& items) {
  const uint64_t* used_lanes = kUsedLanes[layer.shape.bits_per_line].data();
  return select(items, [&](size_t i) WINNOW_KERNEL_LAMBDA {
    bool present = test_block<true>(used_lanes, {batch.newest_blocks[i], batch.hashes[i].high});
    for (uint32_t line = 1; kHasLaterLines && line < layer.shape.lines; ++line) {
      present &= test_block<true>(used_lanes, later_probe(layer, batch.hashes[i], line));
    }
    return !present;
  });
}

ItemSet set_bits(const BloomLayer& stored_layer, const BloomBatch& batch, const ItemSet& items) {
  // A copy, which the stores to the blocks cannot alias.
  const BloomLayer layer = stored_layer;
  return layer.shape.lines == 1 ? set_lines<false>(layer, batch, items)
                                : set_lines<true>(layer, batch, items);
}

BloomBatch::ItemSet set_bits_by_shard(const BloomLayer& layer, const BloomBatch& batch,
                                      const ShardGuard& guard) {
  static_assert(kMaxShards <= BloomBatch::kMaxItems, "an ItemSet holds the shards");
  alignas(64) std::array<uint8_t, BloomBatch::kMaxItems> shard_ids{};
  for (size_t i = 0; i < batch.size; ++i) {
    shard_ids[i] = static_cast<uint8_t>(shard_of(layer, batch.hashes[i]));
  }
  ItemSet shards{};
  if (batch.size >= 2 * size_t{layer.shape.shards}) {
    shards = first_items(layer.shape.shards);
  } else {
    for_each_item(batch.open, [&](size_t i) {
      shards[shard_ids[i] / 64] |= uint64_t{1} << (shard_ids[i] % 64);
    });
  }
  for_each_item(shards, [&](size_t shard) { guard.will_lock(static_cast<uint32_t>(shard)); });

  ItemSet added{};
  const hn::CappedTag<uint8_t, 64> d;
  for (size_t word = 0; word < shards.size(); ++word) {
    for (uint64_t rest = shards[word]; rest != 0; rest &= rest - 1) {
      const auto shard =
          static_cast<uint32_t>((word * 64) + hwy::Num0BitsBelowLS1Bit_Nonzero64(rest));
      ItemSet items{};
      for (size_t i = 0; i < batch.size; i += hn::Lanes(d)) {
        std::array<uint8_t, 8> bits{};
        hn::StoreMaskBits(
            d, hn::Eq(hn::Load(d, shard_ids.data() + i), hn::Set(d, static_cast<uint8_t>(shard))),
            bits.data());
        items[i / 64] |= (std::bit_cast<uint64_t>(bits) << (i % 64)) & batch.open[i / 64];
      }
      guard.lock(shard);
      items = set_bits(layer, batch, items);
      guard.unlock(shard);
      for (size_t i = 0; i < added.size(); ++i) added[i] |= items[i];
    }
  }
  return added;
}

uint64_t count_union(const uint64_t* first, const uint64_t* second, size_t words) {
  uint64_t count = 0;
  for (size_t i = 0; i < words; ++i) count += hwy::PopCount(first[i] | second[i]);
  return count;
}

const char* target_name() { return hwy::TargetName(HWY_TARGET); }

}  // namespace
}  // namespace winnow::bloom::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace winnow::bloom {

HWY_EXPORT(drop_present);
HWY_EXPORT(set_bits);
HWY_EXPORT(set_bits_by_shard);
HWY_EXPORT(count_union);
HWY_EXPORT(target_name);

uint64_t count_union(const uint64_t* first, const uint64_t* second, size_t words) {
  return HWY_DYNAMIC_DISPATCH(count_union)(first, second, words);
}

void drop_present(const BloomLayer& layer, BloomBatch& batch, bool is_newest) {
  HWY_DYNAMIC_DISPATCH(drop_present)(layer, batch, is_newest);
}

BloomBatch::ItemSet set_bits(const BloomLayer& layer, const BloomBatch& batch,
                             const BloomBatch::ItemSet& items) {
  return HWY_DYNAMIC_DISPATCH(set_bits)(layer, batch, items);
}

BloomBatch::ItemSet set_bits_by_shard(const BloomLayer& layer, const BloomBatch& batch,
                                      const ShardGuard& guard) {
  return HWY_DYNAMIC_DISPATCH(set_bits_by_shard)(layer, batch, guard);
}

}  // namespace winnow::bloom

std::string_view winnow::simd_target() {
  using namespace bloom;
  return HWY_DYNAMIC_DISPATCH(target_name)();
}
#endif
