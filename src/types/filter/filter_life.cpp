// How a filter's state and versions change. The start and the end of a rebuild are reshapes, so no
// save ever sees a filter gain or lose a version between its pieces.
#include <string>
#include <utility>

#include "types/filter/filter_value.h"

namespace winnow {
namespace {

enum class Recipe : uint8_t { kBegin = 1, kCommit = 2, kAbort = 3 };

template <class Kind>
std::string starting_with(Kind kind) {
  return {static_cast<char>(kind)};
}

}  // namespace

FilterValue::~FilterValue() { delete life(); }

Status FilterValue::make_life(MemoryBudget& budget) {
  if (life() != nullptr) return {};
  return budget.spend(heap_size(sizeof(Life)), [&] {
    auto* made = new Life;
    made->awaited_piece = rare_.awaited_piece;
    rare_.life = made;
    has_life_ = 1;
  });
}

Result<OwnedValue> FilterValue::with_life(Result<OwnedValue> value, const Prelude& prelude,
                                          MemoryBudget& budget) {
  if (!value || prelude.life.empty()) return value;
  auto& filter = static_cast<FilterValue&>(**value);
  ByteReader in(prelude.life);
  Status loaded = filter.make_life(budget);
  if (loaded) loaded = load_life(in, *filter.life(), budget);
  return loaded ? std::move(value) : loaded.error();
}

Result<OwnedValue> FilterValue::as_stand_in(Result<OwnedValue> value, MemoryBudget& budget) {
  if (!value) return value;
  auto& filter = static_cast<FilterValue&>(**value);
  if (const Status made = filter.make_life(budget); !made) return made.error();
  filter.life()->is_stand_in = true;
  return value;
}

// What was reported while it answered "maybe" to everything says nothing of its error rate.
void FilterValue::restart_measuring() const {
  if (life() == nullptr) return;
  life()->unmeasured_false_positives = life()->false_positives;
  life()->unmeasured_filtered = filtered_;
}

void FilterValue::set_state(FilterState state, const FilterWrite& write) {
  if (state == FilterState::kComplete && state != stored_state()) restart_measuring();
  if (state == FilterState::kDegraded && rebuild() != nullptr)
    rebuild()->marks |= Rebuild::kIsDegraded;
  store_state(state);
  record_state(write);
}

void FilterValue::fail_rebuild(const FilterWrite& write) {
  rebuild()->marks |= Rebuild::kHasFailed;
  record_state(write);
}

void FilterValue::record_state(const FilterWrite& write) const {
  std::string change = starting_with(FilterChange::kState);
  ByteWriter out(change);
  out.put(static_cast<uint8_t>(stored_state()));
  out.put<uint8_t>(rebuild() != nullptr ? rebuild()->marks : 0);
  write.record(change);
}

Status FilterValue::apply_state(ByteReader& in) {
  const auto state = static_cast<FilterState>(in.get<uint8_t>());
  const auto marks = in.get<uint8_t>();
  if (!in.ok() || state > FilterState::kComplete || marks > Rebuild::kAllMarks) return bad_data();
  store_state(state);
  if (rebuild() != nullptr) rebuild()->marks = marks;
  return {};
}

void FilterValue::raise_backfill_watermark(uint64_t watermark, const FilterWrite& write) const {
  rebuild()->raise_watermark(watermark);
  std::string change = starting_with(FilterChange::kWatermark);
  ByteWriter(change).put_varint(watermark);
  write.record(change);
}

std::string FilterValue::begin_rebuild(uint64_t version, uint64_t target_watermark, bool is_first,
                                       OwnedValue next) {
  Rebuild& begun = life()->rebuild.emplace();
  begun.next.reset(static_cast<FilterValue*>(next.release()));
  begun.target_watermark = target_watermark;
  life()->newest_version = version;
  if (is_first) {
    begun.marks = Rebuild::kIsFirst;
    store_state(FilterState::kDegraded);
  }
  std::string recipe = starting_with(Recipe::kBegin);
  ByteWriter out(recipe);
  save_life(*life(), out);
  return recipe;
}

std::string FilterValue::commit_recipe(uint64_t rebuild_millis) {
  std::string recipe = starting_with(Recipe::kCommit);
  ByteWriter(recipe).put_varint(rebuild_millis);
  return recipe;
}

std::string FilterValue::abort_recipe() { return starting_with(Recipe::kAbort); }

// A rebuild ends before long, and that moves the filter anyway.
bool FilterValue::inherit(const Value& original, MemoryBudget& budget) {
  const auto& other = static_cast<const FilterValue&>(original);
  const Life* lived = other.life();
  if (other.rebuild() != nullptr || (lived != nullptr && !make_life(budget))) return false;
  serial_ = other.serial_;
  filtered_ = other.filtered_.load();
  fallbacks_ = other.fallbacks_.load();
  if (lived == nullptr) return true;
  life()->false_positives = lived->false_positives.load();
  life()->unmeasured_false_positives = lived->unmeasured_false_positives;
  life()->unmeasured_filtered = lived->unmeasured_filtered;
  return true;
}

void FilterValue::succeed(FilterValue& other) {
  filtered_ = other.filtered_.load();
  fallbacks_ = other.fallbacks_.load();
  if (other.life() == nullptr) return;
  rare_.life = other.life();
  has_life_ = 1;
  other.rare_.awaited_piece = kNoMorePieces;
  other.has_life_ = 0;
}

// NOLINTNEXTLINE(readability-make-member-function-const): it changes the life that it owns.
OwnedValue FilterValue::end_rebuild(MemoryBudget& budget) {
  OwnedValue next(rebuild()->next.release(), {&budget});
  life()->rebuild.reset();
  return next;
}

Value::Reshaped FilterValue::commit_rebuild(uint64_t rebuild_millis, MemoryBudget& budget) {
  FilterValue& next = *rebuild()->next;
  const bool is_whole =
      !rebuild()->has(Rebuild::kIsDegraded) && !rebuild()->has(Rebuild::kHasFailed);
  next.store_state(is_whole ? FilterState::kComplete : FilterState::kDegraded);
  life()->version = life()->newest_version;
  life()->watermark = rebuild()->watermark;
  life()->last_rebuild_millis = rebuild_millis;
  life()->is_stand_in = false;
  restart_measuring();
  OwnedValue successor = end_rebuild(budget);
  next.succeed(*this);
  return {.successor = std::move(successor)};
}

Result<Value::Reshaped> FilterValue::reshape(ByteReader& recipe, MemoryBudget& budget) {
  const auto kind = static_cast<Recipe>(recipe.get<uint8_t>());
  if (is_loading() || (kind == Recipe::kBegin) != (rebuild() == nullptr)) return bad_data();
  if (kind == Recipe::kAbort) return Reshaped{.dropped = end_rebuild(budget)};
  if (kind == Recipe::kCommit) return commit_rebuild(recipe.get_varint(), budget);
  Status begun = kind == Recipe::kBegin ? make_life(budget) : bad_data();
  if (begun) begun = load_life(recipe, *life(), budget);
  if (!begun) return begun.error();
  skip_pieces();
  return Reshaped{};
}

// A rebuild that has missed adds is of no more use.
bool FilterValue::disclaim(MemoryBudget& budget) {
  const bool has_claimed = stored_state() == FilterState::kComplete || rebuild() != nullptr;
  if (stored_state() == FilterState::kComplete) store_state(FilterState::kOpen);
  if (rebuild() != nullptr) end_rebuild(budget);
  return has_claimed;
}

bool FilterValue::degrade() {
  store_state(FilterState::kDegraded);
  if (rebuild() != nullptr) {
    rebuild()->marks |= Rebuild::kIsDegraded;
    rebuild()->next->degrade();
  }
  skip_pieces();
  return true;
}

}  // namespace winnow
