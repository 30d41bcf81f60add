#include "keyspace/renewal.h"

#include <string>
#include <vector>

#include "keyspace/chunks.h"

namespace winnow {
namespace {

constexpr uint64_t kKeysPerStep = 256;
// To copy a larger one whole would hold up its stripe.
constexpr size_t kMaxRenewedBytes = size_t{128} << 10U;

// Null if it must stay. It is charged to no budget.
LooseEntry copy_of(const Entry& entry) {
  const Value* value = entry.value();
  if (entry.memory_bytes() > kMaxRenewedBytes || (value != nullptr && value->is_loading()))
    return nullptr;
  LooseEntry copy(Entry::allocate(entry.key(), entry.bytes().size()));
  if (value == nullptr) {
    copy->write_bytes(0, entry.bytes());
    return copy;
  }
  MemoryBudget unlimited(MemoryBudget::kNoLimit);
  auto successor = copy_value(entry, unlimited);
  if (!successor || !(*successor)->inherit(*value, unlimited)) return nullptr;
  copy->hold(successor->release());
  return copy;
}

}  // namespace

bool Renewal::step() {
  large_keys_.empty() ? renew_small_keys() : renew_part_of_large_key();
  return scan_cursor_ != 0 || !large_keys_.empty();
}

void Renewal::renew_small_keys() {
  KeyAccess keys(keyspace_, kBeforeAllDeadlines);
  std::vector<std::string> names;
  scan_cursor_ = *keys.scan(scan_cursor_, kKeysPerStep, [&](const Entry& entry) {
    (entry.memory_bytes() <= kMaxRenewedBytes ? names : large_keys_).emplace_back(entry.key());
  });
  for (const std::string& name : names) {
    const Key key = keys.key(name);
    keys.lock(key, LockMode::kExclusive);
    Entry* entry = keys.find(key);
    if (LooseEntry copy = entry != nullptr ? copy_of(*entry) : nullptr)
      keys.relocate(key, *entry, std::move(copy));
    keys.unlock();
  }
}

void Renewal::renew_part_of_large_key() {
  KeyAccess keys(keyspace_, kBeforeAllDeadlines);
  const Key key = keys.key(large_keys_.back());
  keys.lock(key, LockMode::kExclusive);
  const Entry* entry = keys.find(key);
  Value* value = entry != nullptr ? entry->value() : nullptr;
  cursor_ = value != nullptr ? value->renew_part(cursor_, bookmark_) : Value::kNoMorePieces;
  if (cursor_ != Value::kNoMorePieces) return;
  cursor_ = Value::kFirstPiece;
  large_keys_.pop_back();
}

}  // namespace winnow
