#include "persistence/key_walk.h"

#include <chrono>
#include <mutex>
#include <thread>

namespace winnow {
namespace {

// Larger entries are followed, and saved by themselves.
constexpr size_t kMaxScannedBytes = size_t{8} << 10U;
constexpr uint64_t kKeysPerScan = Value::kMaxPieceBytes / kMaxScannedBytes;
// To wait for one stripe with the others held would stall their writers, so it is the last resort.
constexpr int kMaxLockAttempts = 1000;

}  // namespace

KeyWalk::KeyWalk(Keyspace& keyspace, const SlotSet* slots) : keyspace_(keyspace), slots_(slots) {
  const std::scoped_lock era_lock(keyspace_.era_lock());
  for (int attempt = 0;; ++attempt) {
    KeyAccess keys(keyspace_, kBeforeAllDeadlines,
                   attempt < kMaxLockAttempts ? Patience::kGivesUp : Patience::kWaits);
    // Parallel adds go on. The walk sees one that is not in changes(), since it has set its bits.
    if (keys.lock_everything(LockMode::kShared)) {
      start_ = keyspace_.journal().position();
      if (slots_ == nullptr) {
        changes_.emplace(keyspace_.journal(), Journal::Reader::Use::kWalk);
        ledger_ = keyspace_.slots().ledger();
      }
      keyspace_.walk_veto().start_walk();
      if (keyspace_.slots().is_importing()) keyspace_.walk_veto().cast();
      keyspace_.start_era(slots_ != nullptr ? *slots_ : SlotSet().set());
      return;
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

bool KeyWalk::step(std::string* out) {
  if (ledger_ && ledger_->is_of_shard() && out != nullptr)
    RecordWriter(*out, {}).plain(RecordKind::kLedger, ledger_->save());
  ledger_.reset();
  FollowedKeys& all_followed = keyspace_.followed_keys();
  if (!followed_) {
    if (auto origin = all_followed.any_origin()) followed_ = Followed{std::move(*origin)};
  }
  if (followed_) {
    if (follow(wants(followed_->origin) ? out : nullptr)) {
      all_followed.forget(followed_->origin);
      followed_.reset();
    }
    return true;
  }
  if (!scan_cursor_) return false;
  scan(out);
  return true;
}

// Expired keys are saved too: a command whose clock is a little behind may yet keep one.
void KeyWalk::scan(std::string* out) {
  const KeyAccess keys(keyspace_, kBeforeAllDeadlines);
  FollowedKeys& all_followed = keyspace_.followed_keys();
  scan_cursor_ = keys.scan(*scan_cursor_, kKeysPerScan, [&](const Entry& entry) {
    if (!keys.awaits_snapshot(entry) || all_followed.is_followed(entry.key())) return;
    if (out != nullptr && wants(entry.key())) {
      if (entry.memory_bytes() > kMaxScannedBytes) return all_followed.follow(entry.key());
      RecordWriter(*out, entry.key()).entry(keys.deadline(keys.key(entry.key()), entry), entry);
    }
    entry.set_era(keyspace_.era());
  });
  if (scan_cursor_ == 0) scan_cursor_.reset();
}

bool KeyWalk::follow(std::string* out) {
  const FollowedKeys& all_followed = keyspace_.followed_keys();
  const auto name = all_followed.name_of(followed_->origin);
  KeyAccess keys(keyspace_, kBeforeAllDeadlines);
  const Key key = keys.key(name ? *name : followed_->origin);
  keys.lock(key, LockMode::kShared);
  if (all_followed.name_of(followed_->origin) != name) return false;
  const Entry* entry = name ? keys.find(key) : nullptr;
  if (entry == nullptr || !keys.awaits_snapshot(*entry)) {
    if (out != nullptr && followed_->cursor) {
      RecordWriter(*out, followed_->origin).plain(RecordKind::kErase);
    }
    return true;
  }
  if (out != nullptr && !save_part(*entry, keys.deadline(key, *entry), *out)) return false;
  entry->set_era(keyspace_.era());
  return true;
}

bool KeyWalk::save_part(const Entry& entry, Deadline deadline, std::string& out) {
  RecordWriter records(out, followed_->origin);
  std::optional<Value::Cursor>& cursor = followed_->cursor;
  if (const Value* value = entry.value()) {
    if (!cursor) records.header(RecordKind::kBegin, deadline, *value);
    cursor = records.piece(*value, cursor.value_or(Value::kFirstPiece), followed_->bookmark);
    return cursor == Value::kNoMorePieces;
  }
  // A string of this era can only have grown.
  const std::string_view part = entry.bytes().substr(cursor.value_or(0), Value::kMaxPieceBytes);
  cursor ? records.append(*cursor, part) : records.string(deadline, part);
  cursor = cursor.value_or(0) + part.size();
  return cursor == entry.bytes().size();
}

}  // namespace winnow
