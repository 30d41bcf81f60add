#include "types/top_k/top_k_value.h"

#include <algorithm>
#include <cstring>
#include <string>

namespace winnow {
namespace {

// An assignment starts with a varint: its index times 4, plus its kind.
enum class Kind : uint8_t { kWord = 0, kPlace = 1, kName = 2 };

// Writes assignments after what a string holds. They are in it once finish() has run.
class AssignmentWriter final : public TopK::Recorder {
 public:
  explicit AssignmentWriter(std::string& out) : out_(out), size_(out.size()) {}

  void set_word(uint64_t index, uint64_t word) override {
    end_at(write_varint(word, start(Kind::kWord, index)));
  }
  void set_place(uint32_t position, TopK::Place place) override {
    end_at(write_varint(place.count, write_varint(place.slot, start(Kind::kPlace, position))));
  }
  void set_name(uint32_t slot, std::string_view name) override {
    end_at(std::ranges::copy(name, write_varint(name.size(), start(Kind::kName, slot, name.size())))
               .out);
  }

  size_t size() const { return size_; }
  std::string_view finish() const { return {out_.data(), size_}; }

 private:
  char* start(Kind kind, uint64_t index, size_t more_bytes = 0) {
    const size_t most = size_ + (3 * kMaxVarintBytes) + more_bytes;
    if (most > out_.size()) out_.resize(2 * most);
    return write_varint((4 * index) + static_cast<uint64_t>(kind), &out_[size_]);
  }
  void end_at(const char* end) { size_ = static_cast<size_t>(end - out_.data()); }

  std::string& out_;
  size_t size_;
};

// Passes assignments to `target`, which has the members of a Recorder. False at a bad one.
template <class Target>
bool read_assignments(ByteReader in, const TopK& list, Target& target) {
  const uint32_t k = list.params().k;
  while (!in.rest().empty()) {
    const uint64_t head = in.get_varint();
    const auto kind = static_cast<Kind>(head % 4);
    const uint64_t index = head / 4;
    const uint64_t number = in.get_varint();
    if (kind == Kind::kWord && index < list.words().size()) {
      target.set_word(index, number);
    } else if (kind == Kind::kPlace && index < k && number < k) {
      target.set_place(static_cast<uint32_t>(index),
                       {in.get_varint(), static_cast<uint32_t>(number)});
    } else if (kind == Kind::kName && index < k && number <= TopKValue::kMaxNameBytes) {
      target.set_name(static_cast<uint32_t>(index), in.get_bytes(number));
    } else {
      return false;
    }
    if (!in.ok()) return false;
  }
  return true;
}

// Changes nothing, and adds up the memory that the names may need.
struct Rehearsal {
  void set_word(uint64_t /*index*/, uint64_t /*word*/) {}
  void set_place(uint32_t /*position*/, TopK::Place /*place*/) {}
  void set_name(uint32_t /*slot*/, std::string_view name) {
    bytes += TopK::name_bytes(name.size());
  }

  size_t bytes = 0;
};

void put_tallies(const TopK::Tallies& tallies, ByteWriter& out) {
  out.put_varint(tallies.total);
  out.put_varint(tallies.most_lost);
  out.put(tallies.random);
}

std::optional<TopK::Tallies> get_tallies(ByteReader& in) {
  const TopK::Tallies tallies{in.get_varint(), in.get_varint(), in.get<uint64_t>()};
  return in.ok() ? std::optional(tallies) : std::nullopt;
}

}  // namespace

const ValueType TopKValue::kType{.name = "topk",
                                 .id = 8,
                                 .redis_name = "TopK-TYPE",
                                 .family = kSketchFamily,
                                 .format_version = 1,
                                 .load_header = load_header,
                                 .make_stand_in = nullptr};

Result<OwnedValue> TopKValue::create(const TopK::Params& params, MemoryBudget& budget) {
  const auto bytes = TopK::empty_bytes(params);
  if (!bytes) return bytes.error();
  return create_from<TopKValue>(budget, *bytes, [&] { return std::move(*TopK::create(params)); });
}

Result<std::vector<TopK::Expelled>> TopKValue::add(Items items,
                                                   std::span<const uint64_t> increments,
                                                   KeyAccess& keys, Key key) {
  size_t growth = 0;
  size_t longest = 0;
  for (const std::string_view item : items) {
    growth += TopK::name_bytes(item.size());
    longest = std::max(longest, item.size());
  }
  growth = std::min(growth, list_.params().k * TopK::name_bytes(longest));
  Result<std::vector<TopK::Expelled>> expelled;
  const Status added = change_within(keys.budget(), growth, [&] {
    AssignmentWriter writer(change_buffer());
    expelled = list_.add(items, increments, keys.is_recording() ? &writer : nullptr);
    if (writer.size() == 0) return;
    std::string head;
    ByteWriter out(head);
    put_tallies(list_.tallies(), out);
    keys.record_change(key, kType, head, writer.finish());
  });
  if (!added) return added.error();
  if (expelled) keys.note_write(key);
  return expelled;
}

void TopKValue::add_stats(Stats& stats) const {
  const TopK::Params& params = list_.params();
  add_sketch_stats(list_.tallies().total, list_.error_bound(), stats);
  stats.insert(stats.end(), {{"least_count", list_.least_count()},
                             {"k", uint64_t{params.k}},
                             {"width", uint64_t{params.width}},
                             {"depth", uint64_t{params.depth}},
                             {"decay", params.decay},
                             {"hash", "xxh3-64"},
                             {"seed", params.seed}});
}

Result<Value::Cursor> TopKValue::validate_part(Cursor cursor, Bookmark& /*bookmark*/) const {
  constexpr uint64_t kMaxPlaces = 8192;
  const uint64_t end = std::min<uint64_t>(list_.params().k, cursor + kMaxPlaces);
  if (const Status valid = list_.validate(cursor - kFirstPiece, end); !valid) return valid.error();
  return end < list_.params().k ? end + kFirstPiece : kNoMorePieces;
}

void TopKValue::save_header(ByteWriter& out) const {
  const TopK::Params& params = list_.params();
  out.put(kXxh3Hash64);
  out.put(params.seed);
  out.put(params.k);
  out.put(params.width);
  out.put(params.depth);
  out.put(params.decay);
  put_tallies(list_.tallies(), out);
}

Result<OwnedValue> TopKValue::load_header(ByteReader& in, MemoryBudget& budget) {
  const auto hash = in.get<uint8_t>();
  const auto seed = in.get<uint64_t>();
  const TopK::Params params{in.get<uint32_t>(), in.get<uint32_t>(), in.get<uint32_t>(),
                            in.get<double>(), seed};
  const auto tallies = get_tallies(in);
  if (!tallies || !in.rest().empty() || params.width == 0) return bad_data();
  if (hash != kXxh3Hash64) return unknown_hash(hash);
  auto value = awaiting_pieces(create(params, budget));
  if (value) static_cast<TopKValue&>(**value).list_.set_tallies(*tallies);
  return value;
}

// A cursor counts the words, and then the k pairs of a place and a name.
Value::Cursor TopKValue::save_part(Cursor cursor, ByteWriter& out) const {
  constexpr uint64_t kMaxSteps = uint64_t{32} << 10U;
  const std::span<const uint64_t> words = list_.words();
  const uint64_t count = words.size() + list_.params().k;
  AssignmentWriter writer(change_buffer());
  uint64_t at = cursor - kFirstPiece;
  for (const uint64_t end = std::min(count, at + kMaxSteps);
       at < end && writer.size() < kMaxPieceBytes - kMaxNameBytes; ++at) {
    if (at < words.size()) {
      if (words[at] != 0) writer.set_word(at, words[at]);
      continue;
    }
    const auto index = static_cast<uint32_t>(at - words.size());
    writer.set_place(index, list_.places()[index]);
    if (list_.name(index)) writer.set_name(index, *list_.name(index));
  }
  const Cursor next = at < count ? at + kFirstPiece : kNoMorePieces;
  out.put_varint(next);
  out.put_bytes(writer.finish());
  return next;
}

Result<Value::Cursor> TopKValue::load_part(Cursor cursor, ByteReader& in, MemoryBudget& budget) {
  const Cursor next = in.get_varint();
  const Status assigned =
      in.ok() && (next > cursor || next == kNoMorePieces) ? assign(in, budget) : bad_data();
  return assigned ? Result<Cursor>(next) : assigned.error();
}

Status TopKValue::apply_change(ByteReader& in, MemoryBudget& budget) {
  const auto tallies = get_tallies(in);
  Status assigned = tallies ? assign(in, budget) : bad_data();
  if (assigned) list_.set_tallies(*tallies);
  return assigned;
}

Status TopKValue::assign(ByteReader in, MemoryBudget& budget) {
  Rehearsal rehearsal;
  if (!read_assignments(in, list_, rehearsal)) return bad_data();
  return change_within(budget, rehearsal.bytes, [&] { read_assignments(in, list_, list_); });
}

bool TopKValue::degrade() {
  list_.mend();
  return SketchValue::degrade();
}

}  // namespace winnow
