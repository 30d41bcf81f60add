#include "types/trie/trie_value.h"

#include <optional>

namespace winnow {
namespace {

enum class Kind : uint8_t { kSet = 1, kErase = 2 };

struct Edit {
  std::string_view field;
  // Empty: it is erased.
  std::optional<std::string_view> value;
};

void write_edit(ByteWriter out, const Edit& edit) {
  out.put(static_cast<uint8_t>(edit.value ? Kind::kSet : Kind::kErase));
  put_text(out, edit.field);
  if (edit.value) put_text(out, *edit.value);
}

// Empty if it is not sound.
std::optional<Edit> read_edit(ByteReader& in) {
  const auto kind = static_cast<Kind>(in.get<uint8_t>());
  const Edit edit{get_text(in), kind == Kind::kSet ? std::optional(get_text(in)) : std::nullopt};
  return in.ok() && (kind == Kind::kSet || kind == Kind::kErase) ? std::optional(edit)
                                                                 : std::nullopt;
}

std::optional<std::string_view> after(bool is_first, const Value::Bookmark& bookmark) {
  return is_first ? std::nullopt : std::optional<std::string_view>(bookmark);
}

}  // namespace

const ValueType TrieValue::kType{.name = "trie",
                                 .id = 12,
                                 .redis_name = "trie",
                                 .family = kOrderedFamily,
                                 .format_version = 1,
                                 .load_header = load_header,
                                 .make_stand_in = nullptr};

Result<OwnedValue> TrieValue::create(MemoryBudget& budget) {
  return allocate(budget, heap_size(sizeof(TrieValue)), [] { return new TrieValue; });
}

TrieValue::Writer::~Writer() {
  value_.settle(keys_.budget(), value_.trie_.memory_bytes() - bytes_before_);
  if (has_changed_) value_.note_change(change_, keys_, key_);
}

// NOLINTBEGIN(bugprone-exception-escape)
Result<bool> TrieValue::Writer::set(std::string_view field, std::string_view value) noexcept {
  Result<bool> is_new = value_.trie_.set(field, value);
  has_changed_ |= static_cast<bool>(is_new);
  if (is_new && keys_.is_recording()) write_edit(ByteWriter(change_), {field, value});
  return is_new;
}

bool TrieValue::Writer::erase(std::string_view field) noexcept {
  if (!value_.trie_.erase(field)) return false;
  has_changed_ = true;
  if (keys_.is_recording()) write_edit(ByteWriter(change_), {field, std::nullopt});
  return true;
}
// NOLINTEND(bugprone-exception-escape)

void TrieValue::add_stats(Stats& stats) const {
  stats.push_back({"items", uint64_t{trie_.size()}});
  add_pool_stats(trie_.pool().used_bytes(), trie_.pool().memory_bytes(), stats);
}

Result<Value::Cursor> TrieValue::validate_part(Cursor cursor, Bookmark& bookmark) const {
  const auto last = trie_.validate(after(cursor == kFirstPiece, bookmark), kMaxLoopEdits);
  if (!last) return last.error();
  bookmark = last->value_or("");
  return *last ? cursor + 1 : kNoMorePieces;
}

Value::Cursor TrieValue::renew_part(Cursor cursor, Bookmark& bookmark) {
  const auto last = trie_.renew(after(cursor == kFirstPiece, bookmark));
  bookmark = last.value_or("");
  return last ? cursor + 1 : kNoMorePieces;
}

Result<OwnedValue> TrieValue::load_header(ByteReader& in, MemoryBudget& budget) {
  return in.rest().empty() ? awaiting_pieces(create(budget)) : bad_data();
}

bool TrieValue::save_entries(bool is_first, Bookmark& bookmark, ByteWriter& out) const {
  std::string_view last;
  size_t bytes = 0;
  bool has_more = false;
  trie_.for_each("", after(is_first, bookmark), [&](const Trie::Entry& entry) {
    has_more = bytes >= kPieceBytes;
    if (has_more) return false;
    write_edit(out, {entry.field, entry.value});
    bytes += entry.field.size() + entry.value.size() + sizeof entry;
    last = entry.field;
    return true;
  });
  if (has_more) bookmark = last;
  return has_more;
}

Status TrieValue::apply_change(ByteReader& in, MemoryBudget& budget) {
  size_t sets = 0;
  for (ByteReader rehearsal = in; !rehearsal.rest().empty();) {
    const auto edit = read_edit(rehearsal);
    if (!edit) return bad_data();
    if (edit->value) ++sets;
  }
  const Allowance allowance(budget, sets, sets != 0 ? in.rest().size() : 0, memory_bytes());
  if (!allowance) return MemoryBudget::refusal();
  const size_t bytes = trie_.memory_bytes();
  Result<bool> applied = true;
  while (applied && !in.rest().empty()) {
    const Edit edit = *read_edit(in);
    applied = edit.value ? trie_.set(edit.field, *edit.value) : trie_.erase(edit.field);
  }
  settle(budget, trie_.memory_bytes() - bytes);
  return applied ? Status{} : applied.error();
}

}  // namespace winnow
