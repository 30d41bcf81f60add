#include "types/sorted_set/sorted_set_value.h"

#include <fmt/format.h>

#include <algorithm>
#include <vector>

#include "base/double_text.h"
#include "types/sorted_set/sorted_set_format.h"

namespace winnow {

using Writer = SortedSetValue::Writer;

const ValueType SortedSetValue::kType{.name = "zset",
                                      .id = 10,
                                      .redis_name = "zset",
                                      .family = kOrderedFamily,
                                      .format_version = 1,
                                      .load_header = load_header,
                                      .make_stand_in = nullptr};

Result<OwnedValue> SortedSetValue::create(MemoryBudget& budget, uint32_t shards) {
  return allocate(budget, heap_size(sizeof(SortedSetValue)) + heap_size(Shards::bytes_of(shards)),
                  [&] { return new SortedSetValue(shards); });
}

Result<OwnedValue> SortedSetValue::clone(MemoryBudget& budget) const {
  if (is_reserved() || is_loading()) return OwnedValue();
  auto value = create(budget);
  if (!value) return value;
  auto& copy = static_cast<SortedSetValue&>(**value);
  const size_t most_bytes = bytes_of_shards();
  if (!budget.try_charge(most_bytes)) return MemoryBudget::refusal();
  copy.shards_[0].copy_from(shards_[0]);
  copy.is_compact_ = is_compact_;
  copy.settle(budget, copy.bytes_of_shards());
  budget.release(most_bytes);
  return value;
}

bool SortedSetValue::inherit(const Value& original, MemoryBudget& budget) {
  is_compact_ = static_cast<const SortedSetValue&>(original).is_compact_;
  return OrderedValue::inherit(original, budget);
}

// The cursor counts each shard's pages in turn, from the first shard's on.
Value::Cursor SortedSetValue::renew_part(Cursor cursor, Bookmark& /*bookmark*/) {
  constexpr uint64_t kPagesPerShard = uint64_t{1} << 32U;
  const uint64_t shard = (cursor - kFirstPiece) / kPagesPerShard;
  if (shard >= shards_.count()) return kNoMorePieces;
  return shards_[static_cast<uint32_t>(shard)].renew((cursor - kFirstPiece) % kPagesPerShard)
             ? cursor + 1
             : kFirstPiece + ((shard + 1) * kPagesPerShard);
}

Writer::Writer(SortedSetValue& value, MemoryBudget& budget, KeyAccess* keys, Key key)
    : value_(value),
      budget_(budget),
      keys_(keys),
      key_(key),
      is_shared_(keys != nullptr && !keys->is_exclusive()) {}

Writer::~Writer() {
  record();
  value_.settle(budget_, growth_);
  if (has_changed_ && keys_ != nullptr) keys_->note_write(key_);
}

// The member that ends the compact form decides which scores lose their sign.
Shards::Locking Writer::locking() const {
  if (is_shared_) return Shards::Locking::kToWrite;
  return value_.is_compact_ ? Shards::Locking::kInOrder : Shards::Locking::kNone;
}

void Writer::record() {
  if (change_.empty()) return;
  keys_->record_change(key_, kType, change_, {});
  change_.clear();
  if (is_shared_) keys_->commit();
}

Status Writer::check_room(size_t members) const {
  const Shards& shards = value_.shards_;
  constexpr size_t kSafeBytes = size_t{3} << 29U;
  if (value_.memory_bytes() + (members * 256) < kSafeBytes) return {};
  // Other threads may add as many before this one has its turn.
  const size_t margin = is_shared_ ? size_t{1} << 20U : 0;
  const Shards::ReadLock lock(shards, value_, is_shared_);
  if (shards.sum(
          [&](const SortedSet& set) { return set.has_room_for(members + margin) ? 0U : 1U; }) == 0)
    return {};
  return Error{
      "a sorted set holds up to 3.5 GiB of members in each shard; ZRESERVE gives it more shards"};
}

double Writer::kept_score(std::string_view name, double score, bool is_new) {
  if (!value_.is_compact_) return score;
  if (is_new && (name.size() > kMaxCompactNameBytes || value_.shards_.size() >= kMaxCompactMembers))
    value_.is_compact_ = false;
  return value_.is_compact_ ? score + 0.0 : score;
}

// A change that was made must be recorded, as in KeyAccess::record.
// NOLINTBEGIN(bugprone-exception-escape)
void Writer::put(SortedSet& set, const SortedSet::Name& name, double score, UnixMillis deadline,
                 SortedSet::Hint hint) noexcept {
  set.put(name, score, deadline, hint);
  has_changed_ = true;
  if (is_recording_) sorted_set::write_put(ByteWriter(change_), {name.bytes, score, deadline});
}

bool Writer::erase(SortedSet& set, const SortedSet::Name& name, SortedSet::Hint hint) noexcept {
  if (!set.erase(name, hint)) return false;
  has_changed_ = true;
  if (is_recording_) sorted_set::write_erase(ByteWriter(change_), name.bytes);
  return true;
}
// NOLINTEND(bugprone-exception-escape)

void Writer::expect(size_t members, size_t name_bytes) {
  if (value_.is_reserved()) return;
  const size_t bytes = value_.bytes_of_shards();
  value_.shards_[0].reserve(members, name_bytes);
  growth_ += value_.bytes_of_shards() - bytes;
}

void Writer::add(Members members) {
  size_t name_bytes = 0;
  for (const Member& member : members) name_bytes += member.name.size();
  expect(members.size(), name_bytes);
  for_each_group(
      members.size(), [&](size_t i) { return members[i].name; },
      [&](const Shards::Group& group) {
        group.set.prefetch_names(group.names);
        for (size_t i = 0; i < group.names.size(); ++i) {
          const Member& member = members[group.indexes[i]];
          put(group.set, group.names[i], kept_score(member.name, member.score, true),
              Member::kNoDeadline);
        }
      });
}

void Writer::erase(Ranks ranks) {
  if (ranks.size() == 0) return;
  Shards& shards = value_.shards_;
  if (keys_ != nullptr && keys_->is_recording()) {
    const Member first = shards.at(ranks.first);
    ranks.size() == 1
        ? sorted_set::write_erase(ByteWriter(change_), first.name)
        : sorted_set::write_erase(ByteWriter(change_), first, shards.at(ranks.end - 1));
  }
  const size_t bytes = value_.bytes_of_shards();
  shards.erase(ranks);
  growth_ += value_.bytes_of_shards() - bytes;
  has_changed_ = true;
}

void SortedSetValue::add_stats(Stats& stats) const {
  SkipListCensus census;
  uint64_t members = 0;
  uint64_t expiring = 0;
  uint64_t expired = 0;
  for (uint32_t shard = 0; shard < shards_.count(); ++shard) {
    const Shards::ReadLock lock(shards_, *this, true, shard, shard + 1);
    const SortedSet& set = shards_[shard];
    set.add_to(census);
    members += set.size();
    expiring += set.timed_count();
    if (set.timed_count() != 0) expired += set.count_due(unix_millis());
  }
  stats.insert(stats.end(), {{"items", members - expired},
                             {"expiring_items", expiring - expired},
                             {"unswept_items", expired},
                             {"shards", uint64_t{shards_.count()}}});
  add_list_stats(census, stats);
}

void SortedSetValue::prefetch(Items /*items*/) const { prefetch_lines(this, sizeof *this); }

// Most commands on one member end with its name.
bool SortedSetValue::prefetch_deeper(Items items, size_t step) const {
  return !is_reserved() && shards_[0].prefetch_step(items.empty() ? "" : items.back(), step);
}

Result<std::string> SortedSetValue::draw_layers() const {
  const Shards::ReadLock lock(shards_, *this, true);
  if (const Status fits = LayerDrawing::check_size(shards_.size()); !fits) return fits.error();
  std::string text;
  for (uint32_t shard = 0; shard < shards_.count(); ++shard) {
    LayerDrawing drawing;
    shards_[shard].for_each_node(
        [&](size_t level, Members members, std::span<const uint32_t> spans) {
          std::vector<std::string> labels;
          for (const Member& member : members)
            labels.push_back(fmt::format("{}={}", LayerDrawing::shown(member.name),
                                         DoubleText(member.score).str()));
          drawing.add_node(level, labels, spans);
        });
    text += (is_reserved() ? fmt::format("shard {}\n", shard) : "") + drawing.take();
  }
  return text;
}

// A cursor is a rank times kMaxShards, plus a shard.
Result<Value::Cursor> SortedSetValue::validate_part(Cursor cursor, Bookmark& /*bookmark*/) const {
  const auto shard = static_cast<uint32_t>((cursor - kFirstPiece) % kMaxShards);
  const size_t first = (cursor - kFirstPiece) / kMaxShards;
  if (shard >= shards_.count()) return kNoMorePieces;
  const Shards::ReadLock lock(shards_, *this, true, shard, shard + 1);
  if (const Status valid = shards_[shard].validate(first, first + kMaxLoopEdits); !valid)
    return valid.error();
  if (first + kMaxLoopEdits < shards_[shard].size()) return cursor + (kMaxLoopEdits * kMaxShards);
  return shard + 1 < shards_.count() ? kFirstPiece + shard + 1 : kNoMorePieces;
}

UnixMillis SortedSetValue::first_deadline() const {
  UnixMillis first = kNever;
  for (uint32_t shard = 0; shard < shards_.count(); ++shard)
    first = std::min(first, shards_[shard].first_deadline());
  return first;
}

bool SortedSetValue::has_expired(UnixMillis now) const {
  return !is_reserved() && shards_[0].timed_count() == shards_[0].size() &&
         shards_[0].last_deadline() < now;
}

}  // namespace winnow
