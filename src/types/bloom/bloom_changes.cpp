// A Bloom filter's changes, for the log; proto/chunks.md is their contract.
//
// An add names its layer and the count that it left, and a growth names the layer that it made. So
// adds commute, and a change that the filter already holds does nothing.
#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <string>

#include "structures/bloom/probe.h"
#include "types/bloom/bloom_format.h"
#include "types/bloom/bloom_value.h"

namespace winnow {
namespace {

using bloom::kPatternBits;
using bloom::kPatternMask;

enum class Change : uint8_t { kAdds = 1, kGrowth = 2 };

constexpr size_t kItemsAtOnce = 256;

std::string head_of(Change change) { return {static_cast<char>(change)}; }

// An item is stored as its hash, or where it sets bits in one block, as the fewer bits that matter:
// its pattern, and above that its block.
class ItemCode {
 public:
  using Bits = __uint128_t;

  explicit ItemCode(const BloomLayerShape& shape)
      : blocks_(shape.blocks()),
        block_mask_(std::bit_ceil(blocks_) - 1),
        hashes_per_block_(UINT64_MAX / blocks_),
        bytes_(shape.lines > 1 || blocks_ > kMaxBlocks
                   ? sizeof(Bits)
                   : (kPatternBits + static_cast<size_t>(std::bit_width(blocks_ - 1)) + 7) / 8) {}

  size_t bytes() const { return bytes_; }
  Bits encode(Hash128 hash) const {
    if (bytes_ == sizeof(Bits)) return std::bit_cast<Bits>(hash);
    return (Bits{multiply_high(hash.low, blocks_)} << kPatternBits) | (hash.high & kPatternMask);
  }
  // A hash that sets the same bits. `bytes` starts with the code.
  Hash128 decode(std::string_view bytes) const {
    Bits code = 0;
    bytes.size() >= sizeof code ? std::memcpy(&code, bytes.data(), sizeof code)
                                : std::memcpy(&code, bytes.data(), bytes.size());
    if (bytes_ == sizeof code) return std::bit_cast<Hash128>(code);
    const uint64_t block = static_cast<uint64_t>(code >> kPatternBits) & block_mask_;
    return {((block + 1) * hashes_per_block_) - 1, static_cast<uint64_t>(code) & kPatternMask};
  }

 private:
  // Up to here, what decode() loses by rounding keeps its hash within the block.
  static constexpr uint64_t kMaxBlocks = uint64_t{1} << 31U;

  uint64_t blocks_;
  uint64_t block_mask_;
  uint64_t hashes_per_block_;
  size_t bytes_;
};

}  // namespace

void BloomValue::record_adds(std::span<const Hash128> hashes, std::span<const AddOutcome> outcomes,
                             bool all, const FilterWrite& write) const {
  if (!write.keys.is_recording()) return;
  std::string head = head_of(Change::kAdds);
  ByteWriter(head).put_varint(filter_.layer_count() - 1);
  ByteWriter(head).put_varint(filter_.items());
  const ItemCode code(filter_.newest_layer().shape);
  std::array<char, kItemsAtOnce * sizeof(ItemCode::Bits)> kept;
  for (size_t at = 0; at < hashes.size();) {
    size_t size = 0;
    for (const size_t end = std::min(hashes.size(), at + kItemsAtOnce); at < end; ++at) {
      if (outcomes[at] == AddOutcome::kAdded || (all && filter_.newest_holds(hashes[at]))) {
        const ItemCode::Bits bits = code.encode(hashes[at]);
        std::memcpy(&kept[size], &bits, sizeof bits);
        size += code.bytes();
      }
    }
    if (size != 0) write.record(head, {kept.data(), size});
  }
}

void BloomValue::record_growth(const FilterWrite& write) const {
  std::string change = head_of(Change::kGrowth);
  ByteWriter out(change);
  out.put_varint(filter_.layer_count() - 1);
  bloom::put_shape(out, filter_.newest_layer().shape);
  write.record(change);
}

Status BloomValue::apply_own_change(uint8_t kind, ByteReader& in, MemoryBudget& budget) {
  switch (static_cast<Change>(kind)) {
    case Change::kAdds:
      return apply_adds(in);
    case Change::kGrowth:
      return apply_growth(in, budget);
  }
  return bad_data();
}

Status BloomValue::apply_adds(ByteReader& in) {
  const uint64_t layer = in.get_varint();
  const uint64_t count = in.get_varint();
  if (!in.ok() || layer >= filter_.layer_count() || count > filter_.capacity()) return bad_data();
  const ItemCode code(filter_.layer(layer).shape);
  if (in.rest().size() % code.bytes() != 0) return bad_data();
  std::array<Hash128, kItemsAtOnce> hashes;
  for (std::string_view rest = in.rest(); !rest.empty();) {
    size_t size = 0;
    for (; size < hashes.size() && !rest.empty(); rest.remove_prefix(code.bytes())) {
      hashes[size++] = code.decode(rest);
    }
    filter_.set_bits(layer, {hashes.data(), size});
  }
  filter_.raise_count(count);
  return {};
}

Status BloomValue::apply_growth(ByteReader& in, MemoryBudget& budget) {
  const uint64_t layer = in.get_varint();
  const BloomLayerShape shape = bloom::get_shape(in);
  if (!in.ok() || !validate(shape)) return bad_data();
  if (layer < filter_.layer_count() && filter_.layer(layer).shape == shape) return {};
  if (layer != filter_.layer_count() || !can_grow()) return bad_data();
  filter_.raise_count(filter_.capacity());
  return grow(shape, budget);
}

}  // namespace winnow
