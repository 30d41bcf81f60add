#include "keyspace/renewal.h"

#include <string>
#include <vector>

#include "keyspace/chunks.h"

namespace winnow {
namespace {

constexpr uint64_t kKeysPerStep = 256;
// A larger value is made of whole pages, or tidies its own. To copy it would hold up its stripe.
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

uint64_t renew_keys(Keyspace& keyspace, uint64_t cursor) {
  KeyAccess keys(keyspace, kBeforeAllDeadlines);
  std::vector<std::string> names;
  cursor = *keys.scan(cursor, kKeysPerStep, [&](const Entry& entry) {
    if (entry.memory_bytes() <= kMaxRenewedBytes) names.emplace_back(entry.key());
  });
  for (const std::string& name : names) {
    const Key key = keys.key(name);
    keys.lock(key, LockMode::kExclusive);
    Entry* entry = keys.find(key);
    if (LooseEntry copy = entry != nullptr ? copy_of(*entry) : nullptr)
      keys.relocate(key, *entry, std::move(copy));
    keys.unlock();
  }
  return cursor;
}

}  // namespace winnow
