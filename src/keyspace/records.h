// What happened to a key, as bytes. The log and snapshots are made of these; proto/storage.md is
// their contract.
//
// A record states a result and never an operation, so it may be replayed over a value that was
// saved later and already holds it. Only kCopy, kDerive and kReshape need their sources as they
// then were (KeyAccess).
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/byte_codec.h"
#include "keyspace/entry.h"
#include "keyspace/expiry_heap.h"

namespace winnow {

enum class RecordKind : uint8_t {
  kString = 1,
  kAppend = 2,
  // A value that holds nothing yet, by its header.
  kCreate = 3,
  // A header whose pieces follow.
  kBegin = 4,
  kPiece = 5,
  // What Value::apply_change takes.
  kChange = 6,
  kDeadline = 7,
  kErase = 8,
  kRename = 9,
  kCopy = 10,
  kEraseAll = 11,
  // A value by what ValueType::derive takes.
  kDerive = 12,
  // What Value::reshape takes.
  kReshape = 13,
  // Value::degrade.
  kDegrade = 14,
  // The whole Ledger. It has no key.
  kLedger = 15,
};

struct Record {
  RecordKind kind;
  std::string_view key;
  ByteReader body;

  // Whether the body starts with a ValueType's id.
  bool is_typed() const { return kind >= RecordKind::kCreate && kind <= RecordKind::kChange; }
  bool has_header() const { return kind == RecordKind::kCreate || kind == RecordKind::kBegin; }
  // Whether the body is a second key's name.
  bool has_target() const { return kind == RecordKind::kRename || kind == RecordKind::kCopy; }
  bool has_key() const { return kind != RecordKind::kEraseAll && kind != RecordKind::kLedger; }
  // Whether it may put another value under `name`, or none, or change a string there.
  bool replaces(std::string_view name) const;
};

// Empty if `in` does not start with a whole record.
std::optional<Record> read_record(ByteReader& in);
Deadline read_deadline(ByteReader& in);

// Appends records on one key to `out`.
class RecordWriter {
 public:
  RecordWriter(std::string& out, std::string_view key) : out_(out), key_(key) {}

  void string(Deadline deadline, std::string_view bytes);
  void append(uint64_t offset, std::string_view bytes);
  void header(RecordKind kind, Deadline deadline, const Value& value);
  // Returns the next cursor. `cursor` came from the same value.
  Value::Cursor piece(const Value& value, Value::Cursor cursor, Value::Bookmark& bookmark);
  // The change is `head` and then `rest`.
  void change(const ValueType& type, std::string_view head, std::string_view rest);
  void derivation(const ValueType& type, Deadline deadline,
                  std::span<const std::string_view> sources, std::string_view recipe);
  void deadline(Deadline deadline);
  // For the kinds whose body is another key's name, a recipe, or nothing.
  void plain(RecordKind kind, std::string_view body = {});
  // All of the entry.
  void entry(Deadline deadline, const Entry& entry);

 private:
  template <class WriteBody>
  void write(RecordKind kind, size_t max_body_bytes, WriteBody write_body);

  std::string& out_;
  std::string_view key_;
};

}  // namespace winnow
