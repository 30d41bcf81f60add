#include "persistence/replay.h"

#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <array>
#include <utility>

#include "base/text.h"
#include "keyspace/chunks.h"

namespace winnow {
namespace {

Error wrong_type() { return {"the key holds another type"}; }

// The string holds all of the bytes already, or none.
Status append(ByteReader& body, Key key, Entry& entry, KeyAccess& keys) {
  const uint64_t offset = body.get_varint();
  if (entry.value() != nullptr) return wrong_type();
  if (offset > entry.bytes().size()) return Error{"it appends past the string's end"};
  return offset < entry.bytes().size() ? Status{} : keys.append_bytes(key, entry, body.rest());
}

Status copy(Key source, const Entry& entry, Key target, KeyAccess& keys) {
  auto copied = copy_entry(entry, target, keys);
  if (!copied) return copied.error();
  keys.install_copy(target, std::move(*copied), source);
  return {};
}

}  // namespace

Status Replayer::apply(std::string_view records, Base base) {
  const bool is_damaged = base == Base::kDamaged || base == Base::kDamagedRecords;
  for (ByteReader in(records); !in.rest().empty();) {
    const auto record = read_record(in);
    if (!record) return is_damaged ? Status{} : Error{"a record is cut short"};
    const Status applied = base == Base::kDamagedRecords ? Status{} : apply_record(*record, base);
    if (is_damaged) {
      stand_in(*record);
    } else if (!applied) {
      return Error{fmt::format("a record of key '{}' is refused: {}",
                               printable(record->key.substr(0, 128)), applied.error().message)};
    }
  }
  return {};
}

Status Replayer::apply_record(Record record, Base base) {
  KeyAccess keys(keyspace_, kBeforeAllDeadlines);
  const Key key = keys.key(record.key);
  if (record.kind == RecordKind::kEraseAll) {
    keys.lock_everything();
    keys.erase_everything();
    return {};
  }
  if (record.has_target()) {
    keys.lock(std::array{key, keys.key(record.body.rest())}, LockMode::kExclusive);
  } else {
    keys.lock(key, LockMode::kExclusive);
  }
  if (record.kind == RecordKind::kString) {
    const Deadline deadline = read_deadline(record.body);
    return keys.put_bytes(key, record.body.rest(), deadline);
  }
  if (record.kind == RecordKind::kCreate || record.kind == RecordKind::kBegin) {
    return create(record, key, keys);
  }
  if (Entry* entry = keys.find(key)) return apply_to_entry(record, key, *entry, keys);
  if (base == Base::kExact) return Error{"the key is missing"};
  // What took the target's place was removed in its turn. A repair keeps the target instead.
  if (base == Base::kWalked && record.has_target()) keys.erase(keys.key(record.body.rest()));
  return {};
}

Status Replayer::apply_to_entry(Record& record, Key key, Entry& entry, KeyAccess& keys) {
  switch (record.kind) {
    case RecordKind::kAppend:
      return append(record.body, key, entry, keys);
    case RecordKind::kPiece:
    case RecordKind::kChange: {
      Value* value = entry.value();
      if (value == nullptr || value->type().id != record.body.get<uint8_t>()) return wrong_type();
      if (record.kind == RecordKind::kChange)
        return value->apply_change(record.body, keys.budget());
      const auto loaded = value->load_piece(record.body, keys.budget());
      return loaded ? Status{} : loaded.error();
    }
    case RecordKind::kDeadline:
      keys.set_deadline(key, entry, read_deadline(record.body));
      return {};
    case RecordKind::kErase:
      keys.erase(key);
      return {};
    case RecordKind::kRename:
    case RecordKind::kCopy: {
      const Key target = keys.key(record.body.rest());
      if (target.name == key.name) return Error{"it is its own target"};
      return record.kind == RecordKind::kRename ? keys.rename(key, entry, target)
                                                : copy(key, entry, target, keys);
    }
    default:
      return Error{fmt::format("unknown record kind {}", static_cast<int>(record.kind))};
  }
}

Result<const ValueType*> Replayer::read_type(ByteReader& body) const {
  const auto id = body.get<uint8_t>();
  const auto type = std::ranges::find(types_, id, &ValueType::id);
  if (type == types_.end()) return Error{fmt::format("unknown type {}", id)};
  return *type;
}

Status Replayer::create(Record& record, Key key, KeyAccess& keys) {
  const auto type = read_type(record.body);
  if (!type) return type.error();
  const auto format_version = record.body.get<uint8_t>();
  const Deadline deadline = read_deadline(record.body);
  auto value = start_value(**type, format_version, record.body, keys.budget());
  if (!value) return value.error();
  if (record.kind == RecordKind::kCreate) (*value)->skip_pieces();
  auto entry = keys.make_entry(key, std::move(*value));
  if (!entry) return entry.error();
  keys.install_blank(key, std::move(*entry), deadline);
  return {};
}

void Replayer::stand_in(Record record) {
  if (!record.is_typed()) return;
  const auto type = read_type(record.body);
  if (!type || (*type)->make_stand_in == nullptr) return;
  KeyAccess keys(keyspace_, kBeforeAllDeadlines);
  const Key key = keys.key(record.key);
  keys.lock(key, LockMode::kExclusive);
  const Entry* entry = keys.find(key);
  if (entry != nullptr && entry->value() != nullptr && &entry->value()->type() == *type) return;
  spdlog::warn("The {} '{}' is lost; an empty one stands in", (*type)->name, printable(key.name));
  auto value = (*type)->make_stand_in(keys.budget());
  keys.install_blank(key, std::move(*keys.make_entry(key, std::move(*value))), std::nullopt);
}

uint64_t Replayer::degrade_all() {
  KeyAccess keys(keyspace_, kBeforeAllDeadlines);
  keys.lock_everything();
  uint64_t count = 0;
  keys.for_each_value([&](const Entry& entry) { count += entry.value()->degrade() ? 1U : 0U; });
  return count;
}

}  // namespace winnow
