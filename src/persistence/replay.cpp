#include "persistence/replay.h"

#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "base/text.h"
#include "keyspace/chunks.h"

namespace winnow {
namespace {

constexpr size_t kMaxShownBytes = 128;

Error wrong_type() { return {"the key holds another type"}; }

// The string holds all of the bytes already, or none.
Status append(ByteReader& body, Key key, Entry& entry, KeyAccess& keys) {
  const uint64_t offset = body.get_varint();
  if (entry.value() != nullptr) return wrong_type();
  if (offset > entry.bytes().size()) return Error{"it appends past the string's end"};
  return offset < entry.bytes().size() ? Status{} : keys.append_bytes(key, entry, body.rest());
}

Status apply_to_value(Record& record, Value& value, MemoryBudget& budget) {
  if (record.kind == RecordKind::kChange) return value.apply_change(record.body, budget);
  const auto loaded = value.load_piece(record.body, budget);
  return loaded ? Status{} : loaded.error();
}

Status copy(Key source, const Entry& entry, Key target, KeyAccess& keys) {
  auto copied = copy_entry(entry, target, keys);
  if (!copied) return copied.error();
  keys.install_copy(target, std::move(*copied), source);
  return {};
}

}  // namespace

Status Replayer::apply(std::string_view records, Base base) {
  for (ByteReader in(records); !in.rest().empty();) {
    const auto record = read_record(in);
    if (!record) return Error{"a record is cut short"};
    const Status applied = apply_record(*record, base);
    if (base == Base::kDamaged) {
      stand_in_for(*record);
    } else if (!applied) {
      return Error{fmt::format("a record of key '{}' is refused: {}",
                               printable(record->key.substr(0, kMaxShownBytes)),
                               applied.error().message)};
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
  if (record.kind == RecordKind::kDerive) return derive(record.body, key, keys);
  if (record.has_target()) {
    keys.lock(std::array{key, keys.key(record.body.rest())}, LockMode::kExclusive);
  } else {
    keys.lock(key, LockMode::kExclusive);
  }
  if (record.kind == RecordKind::kString) {
    const Deadline deadline = read_deadline(record.body);
    return keys.put_bytes(key, record.body.rest(), deadline);
  }
  if (record.has_header()) return create(record, key, keys);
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
      Status applied = apply_to_value(record, *value, keys.budget());
      keys.schedule(key, entry);
      return applied;
    }
    case RecordKind::kReshape:
      return entry.value() != nullptr ? keys.reshape(key, entry, record.body.rest()) : wrong_type();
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

Result<OwnedValue> Replayer::read_header(ByteReader& body, Deadline& deadline,
                                         MemoryBudget& budget) const {
  const auto type = read_type(body);
  if (!type) return type.error();
  const auto format_version = body.get<uint8_t>();
  deadline = read_deadline(body);
  return start_value(**type, format_version, body, budget);
}

Status Replayer::create(Record& record, Key key, KeyAccess& keys) {
  Deadline deadline;
  auto value = read_header(record.body, deadline, keys.budget());
  if (!value) return value.error();
  if (record.kind == RecordKind::kCreate) (*value)->skip_pieces();
  auto entry = keys.make_entry(key, std::move(*value));
  if (!entry) return entry.error();
  keys.install_blank(key, std::move(*entry), deadline);
  return {};
}

Status Replayer::derive(ByteReader& body, Key key, KeyAccess& keys) {
  const auto type = read_type(body);
  if (!type) return type.error();
  const Deadline deadline = read_deadline(body);
  std::vector<std::string_view> names;
  std::vector<Key> locked{key};
  for (uint64_t left = body.get_varint(); left != 0 && body.ok(); --left)
    locked.push_back(keys.key(names.emplace_back(body.get_bytes(body.get_varint()))));
  if (!body.ok() || names.empty() || (*type)->derive == nullptr) return bad_data();
  keys.lock(locked, LockMode::kExclusive);
  std::vector<const Value*> sources;
  for (const Key source : std::span(locked).subspan(1)) {
    const Entry* entry = keys.find(source);
    if (entry == nullptr || entry->value() == nullptr || &entry->value()->type() != *type)
      return Error{"a source is missing, or of another type"};
    sources.push_back(entry->value());
  }
  const std::string_view recipe = body.rest();
  auto value = (*type)->derive(body, sources, keys.budget());
  auto entry = value ? keys.make_entry(key, std::move(*value)) : value.error();
  if (!entry) return entry.error();
  keys.install_derived(key, std::move(*entry), deadline, names, recipe);
  return {};
}

void Replayer::guess_lost_values(std::string_view bytes) {
  for (ByteReader in(bytes); const auto record = read_record(in);) {
    stand_in_for(*record);
    if (record->has_target()) stand_in(record->body.rest(), type_at(record->key));
  }
  // One wrong size hides the records after it, but a sound header is seldom there by chance. Only
  // such a header gets as far as asking for memory.
  const std::atomic<uint64_t> one_byte = 1;
  MemoryBudget no_room(one_byte);
  for (; !bytes.empty(); bytes.remove_prefix(1)) {
    ByteReader in(bytes);
    const auto record = read_record(in);
    if (!record || !record->has_header()) continue;
    ByteReader body = record->body;
    Deadline deadline;
    if (read_header(body, deadline, no_room).error().kind == Error::Kind::kOverMemoryLimit) {
      stand_in_for(*record);
    }
  }
}

const ValueType* Replayer::type_at(std::string_view name) const {
  KeyAccess keys(keyspace_, kBeforeAllDeadlines);
  keys.lock(keys.key(name), LockMode::kShared);
  const Entry* entry = keys.find(keys.key(name));
  return entry != nullptr && entry->value() != nullptr ? &entry->value()->type() : nullptr;
}

void Replayer::stand_in_for(Record record) {
  if (!record.is_typed()) return;
  if (const auto type = read_type(record.body)) stand_in(record.key, *type);
}

void Replayer::stand_in(std::string_view name, const ValueType* type) {
  if (type == nullptr || type->make_stand_in == nullptr || type_at(name) == type) return;
  spdlog::warn("The {} '{}' is lost; an empty one stands in", type->name,
               printable(name.substr(0, kMaxShownBytes)));
  KeyAccess keys(keyspace_, kBeforeAllDeadlines);
  const Key key = keys.key(name);
  keys.lock(key, LockMode::kExclusive);
  auto value = type->make_stand_in(keys.budget());
  keys.install_blank(key, std::move(*keys.make_entry(key, std::move(*value))), std::nullopt);
}

uint64_t Replayer::degrade(Doubted doubted) {
  KeyAccess keys(keyspace_, kBeforeAllDeadlines);
  keys.lock_everything();
  uint64_t count = 0;
  keys.for_each_value([&](const Entry& entry) {
    Value& value = *entry.value();
    count +=
        (doubted == Doubted::kAll || value.disclaim(keys.budget())) && value.degrade() ? 1U : 0U;
  });
  return count;
}

}  // namespace winnow
