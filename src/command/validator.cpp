#include "command/validator.h"

#include <spdlog/spdlog.h>

#include <string>
#include <vector>

#include "base/text.h"

namespace winnow {

Status Validator::check(KeyAccess& keys, Key key, bool lets_go) {
  constexpr size_t kMaxShownBytes = 128;
  ++checks_;
  const ValueType* type = nullptr;
  Value::Bookmark bookmark;
  for (Value::Cursor cursor = Value::kFirstPiece; !is_stopping_;) {
    const Entry* entry = keys.find(key);
    if (entry == nullptr || entry->value() == nullptr || !keyspace_.slots().shows(key.name)) break;
    if (type == nullptr) type = &entry->value()->type();
    if (type != &entry->value()->type()) break;
    const auto next = entry->value()->validate_part(cursor, bookmark);
    if (!next) {
      ++failures_;
      spdlog::error("The {} '{}' is broken: {}", type->name,
                    printable(key.name.substr(0, kMaxShownBytes)), next.error().message);
      return next.error();
    }
    cursor = *next;
    if (cursor == Value::kNoMorePieces) break;
    if (!lets_go) continue;
    keys.unlock();
    keys.lock(key, LockMode::kShared);
  }
  return {};
}

void Validator::tick(std::chrono::seconds interval) {
  if (interval.count() == 0 ||
      std::chrono::nanoseconds(steady_nanos() - idle_since_nanos_) < interval)
    return;
  idle_since_nanos_ = INT64_MAX;
  thread_.post([this] {
    run_round();
    idle_since_nanos_ = steady_nanos();
  });
}

void Validator::run_round() {
  constexpr uint64_t kKeysPerScan = 128;
  uint64_t cursor = 0;
  do {
    KeyAccess keys(keyspace_, unix_millis());
    std::vector<std::string> names;
    cursor = *keys.scan(cursor, kKeysPerScan, [&](const Entry& entry) {
      if (entry.value() != nullptr) names.emplace_back(entry.key());
    });
    for (const std::string& name : names) {
      keys.lock(keys.key(name), LockMode::kShared);
      std::ignore = check(keys, keys.key(name), true);
      keys.unlock();
    }
  } while (cursor != 0 && !is_stopping_);
}

}  // namespace winnow
