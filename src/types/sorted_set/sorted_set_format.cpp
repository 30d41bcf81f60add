// An edit that erases by rank or by deadline may meet a member in a later state. That member's own
// edit comes later and states all of it, so the result is the same.
#include "types/sorted_set/sorted_set_format.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>
#include <vector>

#include "types/sorted_set/sorted_set_value.h"

namespace winnow {
namespace {

enum class Kind : uint8_t { kPut = 1, kPutTimed = 2, kErase = 3, kEraseRange = 4, kEraseDue = 5 };

struct Edit {
  Kind kind;
  Member member = {};
  Member last = {};

  bool puts() const { return kind <= Kind::kPutTimed; }
  bool names_one() const { return kind <= Kind::kErase; }
};

void put_place(ByteWriter& out, const Member& member) {
  out.put(member.score);
  put_text(out, member.name);
}

Member get_place(ByteReader& in) {
  const auto score = in.get<double>();
  return {get_text(in), score};
}

// Empty if they are not sound.
std::optional<std::vector<Edit>> read_edits(ByteReader& in) {
  std::vector<Edit> edits;
  edits.reserve(in.rest().size() / 16);
  while (!in.rest().empty()) {
    Edit& edit = edits.emplace_back(Edit{static_cast<Kind>(in.get<uint8_t>())});
    if (edit.kind < Kind::kPut || edit.kind > Kind::kEraseDue) return std::nullopt;
    if (edit.puts() || edit.kind == Kind::kEraseRange) edit.member = get_place(in);
    if (edit.kind == Kind::kEraseRange) edit.last = get_place(in);
    if (edit.kind == Kind::kErase) edit.member.name = get_text(in);
    if (edit.kind == Kind::kPutTimed || edit.kind == Kind::kEraseDue) {
      const uint64_t deadline = in.get_varint();
      if (deadline > SortedSetValue::kMaxDeadline) return std::nullopt;
      edit.member.deadline = static_cast<UnixMillis>(deadline);
    }
    if (!in.ok() || std::isnan(edit.member.score) || std::isnan(edit.last.score))
      return std::nullopt;
  }
  return edits;
}

// Each member of a piece goes after those before it, which needs no search.
void apply_by_name(std::span<const Edit> edits, bool are_in_order, SortedSetValue::Writer& writer) {
  writer.for_each_group(
      edits.size(), [&](size_t i) { return edits[i].member.name; },
      [&](const Shards::Group& group) {
        std::array<double, SortedSet::kMaxBatch> scores;
        for (size_t i = 0; i < group.names.size(); ++i) {
          const Edit& edit = edits[group.indexes[i]];
          scores[i] = edit.puts() ? edit.member.score : NAN;
        }
        SortedSet::Hints hints;
        if (are_in_order) {
          group.set.prefetch_names(group.names);
        } else {
          hints = group.set.prefetch(group.names, std::span(scores).first(group.names.size()));
        }
        for (size_t i = 0; i < group.names.size(); ++i) {
          const Edit& edit = edits[group.indexes[i]];
          if (edit.puts()) {
            writer.put(group.set, group.names[i], edit.member.score, edit.member.deadline,
                       hints[i]);
          } else {
            writer.erase(group.set, group.names[i], hints[i]);
          }
        }
      });
}

}  // namespace

void sorted_set::write_put(ByteWriter out, const Member& member) {
  const bool is_timed = member.deadline != Member::kNoDeadline;
  std::array<char, 1 + sizeof(double) + kMaxVarintBytes> head;
  head[0] = static_cast<char>(is_timed ? Kind::kPutTimed : Kind::kPut);
  std::memcpy(&head[1], &member.score, sizeof(double));
  out.put_bytes({head.data(), write_varint(member.name.size(), &head[1 + sizeof(double)])});
  out.put_bytes(member.name);
  if (is_timed) out.put_varint(static_cast<uint64_t>(member.deadline));
}

void sorted_set::write_erase(ByteWriter out, std::string_view name) {
  out.put(std::to_underlying(Kind::kErase));
  put_text(out, name);
}

void sorted_set::write_erase(ByteWriter out, const Member& first, const Member& last) {
  out.put(std::to_underlying(Kind::kEraseRange));
  put_place(out, first);
  put_place(out, last);
}

Result<OwnedValue> SortedSetValue::load_header(ByteReader& in, MemoryBudget& budget) {
  const auto shards = in.get<uint32_t>();
  if (!in.ok() || !in.rest().empty() || shards > kMaxShards) return bad_data();
  return awaiting_pieces(create(budget, shards));
}

// The bookmark is the last member that was saved.
bool SortedSetValue::save_entries(bool is_first, Bookmark& bookmark, ByteWriter& out) const {
  const Shards::ReadLock lock(shards_, *this, true);
  ByteReader marked(bookmark);
  Ranks ranks{is_first ? 0 : shards_.count_below(get_place(marked), true), shards_.size()};
  // Merging shards takes several times as long, and holds up all of their writers.
  const size_t enough_bytes = shards_.count() > 1 ? kPieceBytes / 4 : kPieceBytes;
  size_t bytes = 0;
  shards_.for_each(ranks, false, [&](Members members) {
    for (const Member& member : members) {
      sorted_set::write_put(out, member);
      ++ranks.first;
      bytes += member.name.size() + (2 * sizeof(double));
      if (bytes < enough_bytes) continue;
      bookmark.clear();
      ByteWriter mark(bookmark);
      put_place(mark, member);
      return false;
    }
    return true;
  });
  return ranks.size() != 0;
}

size_t SortedSetValue::erase_due(UnixMillis time, size_t most, MemoryBudget& budget) {
  const size_t bytes = bytes_of_shards();
  size_t erased = 0;
  for (uint32_t shard = 0; shard < shards_.count(); ++shard)
    erased += shards_[shard].erase_due(time, most - erased);
  settle(budget, bytes_of_shards() - bytes);
  if (shards_.size() == 0) is_compact_ = true;
  return erased;
}

// Replay keeps those that this call has left for the next, and perhaps a few of the same deadline.
size_t SortedSetValue::remove_expired(UnixMillis now, size_t most, MemoryBudget& budget,
                                      ByteWriter& change) {
  const size_t erased = erase_due(now, most, budget);
  change.put(std::to_underlying(Kind::kEraseDue));
  change.put_varint(static_cast<uint64_t>(std::min({now, first_deadline(), kMaxDeadline})));
  return erased;
}

Status SortedSetValue::apply_change(ByteReader& in, MemoryBudget& budget) {
  const auto edits = read_edits(in);
  if (!edits) return bad_data();
  size_t puts = 0;
  size_t name_bytes = 0;
  size_t longest = 0;
  for (const Edit& edit : *edits) {
    if (!edit.puts()) continue;
    ++puts;
    name_bytes += edit.member.name.size();
    longest = std::max(longest, edit.member.name.size());
  }
  const Allowance allowance = allow(budget, puts, name_bytes);
  if (!allowance) return MemoryBudget::refusal();
  Writer writer(*this, budget);
  if (Status room = writer.check_room(puts); !room) return room;
  if (is_loading() && puts == edits->size()) writer.expect(puts, name_bytes);
  for (std::span<const Edit> rest = *edits; !rest.empty();) {
    const auto count =
        static_cast<size_t>(std::ranges::find_if_not(rest, &Edit::names_one) - rest.begin());
    const Edit& edit = rest.front();
    if (count != 0) {
      apply_by_name(rest.first(count), is_loading(), writer);
    } else if (edit.kind == Kind::kEraseDue) {
      erase_due(edit.member.deadline, SIZE_MAX, budget);
    } else {
      const size_t first = shards_.count_below(edit.member, false);
      writer.erase(Ranks{first, std::max(first, shards_.count_below(edit.last, true))});
    }
    rest = rest.subspan(std::max<size_t>(count, 1));
  }
  if (is_compact_)
    is_compact_ = longest <= kMaxCompactNameBytes && shards_.size() <= kMaxCompactMembers;
  return {};
}

}  // namespace winnow
