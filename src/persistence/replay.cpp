#include "persistence/replay.h"

#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "base/text.h"
#include "keyspace/chunks.h"
#include "keyspace/degrade.h"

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

// What follows a derivation's type.
struct Derivation {
  explicit Derivation(ByteReader& body) : deadline(read_deadline(body)) {
    for (uint64_t left = body.get_varint(); left != 0 && body.ok(); --left)
      sources.push_back(body.get_bytes(body.get_varint()));
  }

  Deadline deadline;
  std::vector<std::string_view> sources;
};

// The keys that replay must have exactly as they were.
std::vector<std::string_view> sources_of(Record record) {
  if (record.kind == RecordKind::kCopy || record.kind == RecordKind::kReshape) return {record.key};
  if (record.kind != RecordKind::kDerive) return {};
  record.body.get<uint8_t>();
  return Derivation(record.body).sources;
}

void add_keys(const Record& record, const KeyAccess& keys, std::vector<Key>& named) {
  if (named.empty() || named.back().name != record.key) named.push_back(keys.key(record.key));
  if (record.has_target()) named.push_back(keys.key(record.body.rest()));
  for (const std::string_view name : sources_of(record)) named.push_back(keys.key(name));
}

// A walk that has yet to save a source gets the result in the record's place. A large result would
// take as much memory again, so that walk is ended instead.
bool must_give_result_to_walk(const Record& record, KeyAccess& keys) {
  constexpr size_t kMaxResultBytes = size_t{4} << 20U;
  WalkVeto& veto = keys.keyspace().walk_veto();
  return std::ranges::any_of(sources_of(record), [&](std::string_view name) {
    const Entry* source = keys.find(keys.key(name));
    if (source == nullptr || !keys.awaits_snapshot(*source)) return false;
    return source->memory_bytes() <= kMaxResultBytes || !veto.try_to_cast();
  });
}

void write_result(const Record& record, const KeyAccess& keys, std::string& out) {
  const Key key = keys.key(record.has_target() ? record.body.rest() : record.key);
  const Entry& entry = *keys.find(key);
  RecordWriter(out, key.name).entry(keys.deadline(key, entry), entry);
}

Error cut_short() { return {"a record is cut short"}; }

Error refusal_of(const Record& record, const Error& cause) {
  return {fmt::format("a record of key '{}' is refused: {}",
                      printable(record.key.substr(0, kMaxShownBytes)), cause.message)};
}

}  // namespace

Status Replayer::apply(std::string_view records, Base base) {
  for (ByteReader in(records); !in.rest().empty();) {
    const auto record = read_record(in);
    if (!record) return cut_short();
    const Status applied = lock_and_apply(*record, base);
    if (base == Base::kDamaged) {
      stand_in_for(*record);
    } else if (!applied) {
      return refusal_of(*record, applied.error());
    }
  }
  return {};
}

Status Replayer::mirror(const Journal::Block& units) {
  KeyAccess keys(keyspace_, kBeforeAllDeadlines);
  std::vector<Key> named;
  bool names_everything = false;
  for (ByteReader in(*units); !in.rest().empty();) {
    const auto record = read_record(in);
    if (!record) return cut_short();
    names_everything |= record->kind == RecordKind::kEraseAll;
    add_keys(*record, keys, named);
  }
  names_everything ? keys.lock_everything() : keys.lock(named, LockMode::kExclusive);

  std::string for_walk;
  std::string_view uncopied = *units;
  for (ByteReader in(*units); !in.rest().empty();) {
    const size_t bytes_left = in.rest().size();
    const Record record = *read_record(in);
    const bool gives_result = must_give_result_to_walk(record, keys);
    if (const Status applied = apply_record(record, Base::kExact, keys); !applied)
      return refusal_of(record, applied.error());
    if (!gives_result) continue;
    for_walk += uncopied.substr(0, uncopied.size() - bytes_left);
    write_result(record, keys, for_walk);
    uncopied = in.rest();
  }
  if (!for_walk.empty()) for_walk += uncopied;
  Journal::Block walked = units;
  if (!for_walk.empty()) walked = std::make_shared<const std::string>(std::move(for_walk));
  keyspace_.journal().mirror(units, walked);
  return {};
}

Status Replayer::import(std::string_view records, const SlotSet& slots) {
  KeyAccess keys(keyspace_, kBeforeAllDeadlines);
  std::vector<Key> named;
  for (ByteReader in(records); !in.rest().empty(); keys.unlock()) {
    const std::string_view rest = in.rest();
    const auto record = read_record(in);
    if (!record) return cut_short();
    named.clear();
    add_keys(*record, keys, named);
    if (!record->has_key() || !std::ranges::all_of(named, [&](Key key) { return slots[key.slot]; }))
      return refusal_of(*record, {"its slot is not moving"});
    named.size() == 1 ? keys.lock(named.front(), LockMode::kExclusive)
                      : keys.lock(named, LockMode::kExclusive);
    if (const Status applied = apply_record(*record, Base::kWalked, keys); !applied)
      return refusal_of(*record, applied.error());
    keys.restate(rest.substr(0, rest.size() - in.rest().size()));
  }
  return {};
}

Status Replayer::lock_and_apply(const Record& record, Base base) {
  KeyAccess keys(keyspace_, kBeforeAllDeadlines);
  if (record.kind == RecordKind::kEraseAll) {
    keys.lock_everything();
  } else if (record.kind == RecordKind::kDerive || record.has_target()) {
    std::vector<Key> named;
    add_keys(record, keys, named);
    keys.lock(named, LockMode::kExclusive);
  } else {
    keys.lock(keys.key(record.key), LockMode::kExclusive);
  }
  return apply_record(record, base, keys);
}

Status Replayer::apply_record(Record record, Base base, KeyAccess& keys) {
  const Key key = keys.key(record.key);
  if (record.kind == RecordKind::kEraseAll) {
    keys.erase_everything();
    return {};
  }
  if (record.kind == RecordKind::kLedger) {
    const auto ledger = Ledger::load(record.body);
    if (!ledger) return ledger.error();
    keys.set_ledger(*ledger);
    return {};
  }
  if (record.kind == RecordKind::kDerive) return derive(record.body, key, keys);
  if (record.kind == RecordKind::kString) {
    const Deadline deadline = read_deadline(record.body);
    return keys.put_bytes(key, record.body.rest(), deadline);
  }
  if (record.has_header()) return create(record, key, keys);
  if (Entry* entry = keys.find(key)) return apply_to_entry(record, key, *entry, keys);
  if (base == Base::kExact && keyspace_.slots().is_importing()) base = Base::kWalked;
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
      keys.note_write(key);
      return applied;
    }
    case RecordKind::kDegrade:
      keys.note_write(key);
      return entry.value() != nullptr && degrade_value(*entry.value(), keys.budget())
                 ? Status{}
                 : wrong_type();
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

Status Replayer::derive(ByteReader body, Key key, KeyAccess& keys) {
  const auto type = read_type(body);
  if (!type) return type.error();
  const auto [deadline, names] = Derivation(body);
  if (!body.ok() || names.empty() || (*type)->derive == nullptr) return bad_data();
  std::vector<const Value*> sources;
  for (const std::string_view name : names) {
    const Entry* entry = keys.find(keys.key(name));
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
  return keys.degrade_values([&](const Entry& entry) {
    return doubted == Doubted::kAll || entry.value()->disclaim(keys.budget());
  });
}

}  // namespace winnow
