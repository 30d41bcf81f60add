// A layered filter's changes, for the log; proto/chunks.md is their contract.
#include <algorithm>
#include <array>
#include <string>

#include "types/layered/layered_format.h"
#include "types/layered/layered_value.h"

namespace winnow {
namespace {

constexpr char kEditsChange = 1;
constexpr char kLayerChange = 2;
constexpr size_t kMaxEditBytes = 2 + (3 * kMaxVarintBytes);

Edit get_edit(ByteReader& in) {
  return {.kind = static_cast<Edit::Kind>(in.get<uint8_t>()),
          .layer = in.get<uint8_t>(),
          .segment = in.get_varint(),
          .cell = in.get_varint(),
          .value = in.get_varint()};
}

}  // namespace

void WritingHost::take_edit(const Edit& edit) {
  if (size_ + kMaxEditBytes > edits_.size()) flush();
  char* at = &edits_[size_];
  *at++ = static_cast<char>(edit.kind);
  *at++ = static_cast<char>(edit.layer);
  for (const uint64_t number : {edit.segment, edit.cell, edit.value}) at = write_varint(number, at);
  size_ = static_cast<size_t>(at - edits_.data());
}

void WritingHost::flush() {
  if (size_ == 0) return;
  write_.record({&kEditsChange, 1}, {edits_.data(), std::exchange(size_, 0)});
}

void WritingHost::record_layer(size_t index, const Layer& layer) {
  flush();
  std::string change{kLayerChange, static_cast<char>(index)};
  ByteWriter out(change);
  layered::put_layer(out, layer);
  write_.record(change);
}

Status LayeredValue::apply_own_change(uint8_t kind, ByteReader& in, MemoryBudget& budget) {
  BudgetHost host(budget);
  if (kind == kLayerChange) {
    const auto index = in.get<uint8_t>();
    const auto [shape, has_memory] = layered::get_layer(in);
    return in.ok() ? layered().set_layer(index, shape, has_memory, host) : bad_data();
  }
  if (kind != kEditsChange) return bad_data();
  std::array<Edit, 64> edits;
  while (!in.rest().empty()) {
    size_t count = 0;
    while (count < edits.size() && !in.rest().empty()) edits[count++] = get_edit(in);
    const Status applied = in.ok() ? layered().apply({edits.data(), count}, host) : bad_data();
    if (!applied) return applied;
  }
  return {};
}

}  // namespace winnow
