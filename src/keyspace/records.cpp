#include "keyspace/records.h"

#include <cassert>
#include <utility>

namespace winnow {
namespace {

constexpr size_t kMaxNumberBytes = 10;

// A stored deadline is after 1970, so 0 is free to mean none.
void put_deadline(ByteWriter& out, Deadline deadline) {
  out.put_varint(static_cast<uint64_t>(deadline.value_or(0)));
}

}  // namespace

bool Record::replaces(std::string_view name) const {
  if (kind == RecordKind::kChange || kind == RecordKind::kDeadline || kind == RecordKind::kLedger)
    return false;
  return kind == RecordKind::kEraseAll || (has_target() && body.rest() == name) ||
         (kind != RecordKind::kCopy && key == name);
}

std::optional<Record> read_record(ByteReader& in) {
  const auto kind = static_cast<RecordKind>(in.get<uint8_t>());
  const std::string_view key = in.get_bytes(in.get_varint());
  const std::string_view body = in.get_bytes(in.get_varint());
  if (!in.ok()) return std::nullopt;
  return Record{kind, key, ByteReader(body)};
}

Deadline read_deadline(ByteReader& in) {
  const auto deadline = static_cast<UnixMillis>(in.get_varint());
  return deadline == 0 ? Deadline() : deadline;
}

// The size is filled in afterwards, padded to the width that `max_body_bytes` needs.
template <class WriteBody>
void RecordWriter::write(RecordKind kind, size_t max_body_bytes, WriteBody write_body) {
  ByteWriter writer(out_);
  writer.put(std::to_underlying(kind));
  writer.put_varint(key_.size());
  writer.put_bytes(key_);
  const size_t size_start = out_.size();
  writer.put_varint(max_body_bytes);
  const size_t body_start = out_.size();
  write_body(writer);
  size_t size = out_.size() - body_start;
  for (size_t at = size_start; at < body_start; ++at, size >>= 7U) {
    out_[at] = static_cast<char>((size & 0x7fU) | (at + 1 < body_start ? 0x80U : 0U));
  }
  assert(size == 0);
}

void RecordWriter::string(Deadline deadline, std::string_view bytes) {
  write(RecordKind::kString, kMaxNumberBytes + bytes.size(), [&](ByteWriter& out) {
    put_deadline(out, deadline);
    out.put_bytes(bytes);
  });
}

void RecordWriter::append(uint64_t offset, std::string_view bytes) {
  write(RecordKind::kAppend, kMaxNumberBytes + bytes.size(), [&](ByteWriter& out) {
    out.put_varint(offset);
    out.put_bytes(bytes);
  });
}

void RecordWriter::header(RecordKind kind, Deadline deadline, const Value& value) {
  write(kind, 2 * Value::kMaxPieceBytes, [&](ByteWriter& out) {
    out.put(value.type().id);
    out.put(value.type().format_version);
    put_deadline(out, deadline);
    value.save_header(out);
  });
}

Value::Cursor RecordWriter::piece(const Value& value, Value::Cursor cursor,
                                  Value::Bookmark& bookmark) {
  write(RecordKind::kPiece, (2 * Value::kMaxPieceBytes) + value.memory_bytes(),
        [&](ByteWriter& out) {
          out.put(value.type().id);
          cursor = *value.save_piece(cursor, bookmark, out);
        });
  return cursor;
}

void RecordWriter::change(const ValueType& type, std::string_view head, std::string_view rest) {
  write(RecordKind::kChange, 1 + head.size() + rest.size(), [&](ByteWriter& out) {
    out.put(type.id);
    out.put_bytes(head);
    out.put_bytes(rest);
  });
}

void RecordWriter::derivation(const ValueType& type, Deadline deadline,
                              std::span<const std::string_view> sources, std::string_view recipe) {
  size_t most = 1 + (2 * kMaxNumberBytes) + recipe.size();
  for (const std::string_view name : sources) most += kMaxNumberBytes + name.size();
  write(RecordKind::kDerive, most, [&](ByteWriter& out) {
    out.put(type.id);
    put_deadline(out, deadline);
    out.put_varint(sources.size());
    for (const std::string_view name : sources) {
      out.put_varint(name.size());
      out.put_bytes(name);
    }
    out.put_bytes(recipe);
  });
}

void RecordWriter::deadline(Deadline deadline) {
  write(RecordKind::kDeadline, kMaxNumberBytes,
        [&](ByteWriter& out) { put_deadline(out, deadline); });
}

void RecordWriter::plain(RecordKind kind, std::string_view body) {
  write(kind, body.size(), [&](ByteWriter& out) { out.put_bytes(body); });
}

void RecordWriter::entry(Deadline deadline, const Entry& entry) {
  const Value* value = entry.value();
  if (value == nullptr) return string(deadline, entry.bytes());
  header(RecordKind::kBegin, deadline, *value);
  Value::Bookmark bookmark;
  for (Value::Cursor cursor = Value::kFirstPiece; cursor != Value::kNoMorePieces;) {
    cursor = piece(*value, cursor, bookmark);
  }
}

}  // namespace winnow
