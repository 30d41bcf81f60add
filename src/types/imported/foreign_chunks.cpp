// RedisBloom's BF.SCANDUMP gives a packed header, and then the layers' bytes. No chunk spans two
// layers, and its iterator is 1 plus the offset of its end.
#include <algorithm>
#include <string>
#include <vector>

#include "types/imported/imported_value.h"

namespace winnow {
namespace {

constexpr size_t kHeadBytes = 20;
constexpr size_t kLayerBytes = 53;
constexpr uint32_t kHas64BitHash = 4;
constexpr uint32_t kIsNonscaling = 8;

ClassicFilter::Shape read_layer(ByteReader& in) {
  ClassicFilter::Shape shape;
  shape.bytes = in.get<uint64_t>();
  shape.bits = in.get<uint64_t>();
  // Its items follow from the filter's.
  in.get<uint64_t>();
  shape.error = in.get<double>();
  // So do its bits an item.
  in.get<double>();
  shape.probes = in.get<uint32_t>();
  shape.capacity = in.get<uint64_t>();
  if (const auto power = in.get<uint8_t>(); power != 0)
    shape.bits = power < 64 ? uint64_t{1} << power : 0;
  return shape;
}

}  // namespace

bool ImportedValue::is_foreign_header(std::string_view chunk) {
  ByteReader in(chunk);
  in.get<uint64_t>();
  const auto layers = in.get<uint32_t>();
  return layers != 0 && chunk.size() == kHeadBytes + (layers * kLayerBytes);
}

Result<OwnedValue> ImportedValue::from_foreign_header(std::string_view chunk, UnixMillis now,
                                                      MemoryBudget& budget) {
  ByteReader in(chunk);
  const auto items = in.get<uint64_t>();
  const auto layers = in.get<uint32_t>();
  const auto options = in.get<uint32_t>();
  const auto growth = in.get<uint32_t>();
  if ((options & kHas64BitHash) == 0)
    return Error{
        "the filter has the 32-bit hash of an early RedisBloom: rebuild it from its source"};
  std::vector<Shape> shapes(std::min<size_t>(layers, ClassicFilter::kMaxLayers + 1));
  for (Shape& shape : shapes) shape = read_layer(in);
  const bool scales = (options & kIsNonscaling) == 0;
  const FilterParams params{.capacity = shapes.front().capacity,
                            .error = std::clamp((scales ? 2 : 1) * shapes.front().error,
                                                FilterParams::kMinError, FilterParams::kMaxError),
                            .expansion = scales ? growth : 0};
  if (const Status valid = validate(params); !valid) return valid.error();
  return allocate(params, {now, FilterState::kOpen, kFirstPiece}, shapes, items, budget);
}

Status ImportedValue::add_foreign_chunk(uint64_t iterator, std::string_view chunk,
                                        const FilterWrite& write) {
  if (!is_loading()) return Error{"the filter is whole and takes no more chunks"};
  uint64_t position = awaited_piece();
  if (chunk.empty() || iterator != position + chunk.size())
    return Error{"chunks must be loaded once each, in the order of the dump"};
  if (chunk.size() > bytes_at(position).size()) return bad_data();
  for (std::string piece; !chunk.empty(); piece.clear()) {
    const std::string_view bytes = chunk.substr(0, kMaxPieceBytes);
    ByteWriter out(piece);
    std::ignore = start_piece(cursor_at(position), out);
    position += bytes.size();
    end_piece(position, bytes, kNoMorePieces, out);
    if (const Status added = add_piece(piece, write); !added) return added;
    chunk.remove_prefix(bytes.size());
  }
  return {};
}

}  // namespace winnow
