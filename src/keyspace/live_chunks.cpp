#include "keyspace/live_chunks.h"

#include <string>

namespace winnow {
namespace {

// Writers that outrun the catching up are held for the rest of it.
constexpr int kMaxUnlockedRounds = 16;
constexpr size_t kMaxLockedBytes = size_t{256} << 10U;

// Picks one key's changes out of the journal.
class ChangeTap {
 public:
  ChangeTap(Journal& journal, std::string_view name) : reader_(journal), name_(name) {}

  // False once the key holds something else.
  bool collect() {
    for (const Journal::Block& block : reader_.take()) {
      if (block) collect_from(ByteReader(*block));
    }
    return !is_replaced_;
  }
  size_t collected_bytes() const { return chunks_.size(); }
  Status hand_over(const TakeChunk& take) {
    return chunks_.empty() ? Status{} : take(std::exchange(chunks_, {}));
  }

 private:
  void collect_from(ByteReader records) {
    while (const auto record = read_record(records)) {
      is_replaced_ |= record->replaces(name_);
      if (record->kind == RecordKind::kChange && record->key == name_) {
        save_change_chunk(record->body.rest().substr(1), chunks_);
      }
    }
  }

  Journal::Reader reader_;
  std::string_view name_;
  std::string chunks_;
  bool is_replaced_ = false;
};

Result<bool> save_pieces(KeyAccess& keys, Key source, ChangeTap& tap, const TakeChunk& take) {
  std::string chunk;
  save_header_chunk(*keys.find(source), chunk);
  Value::Bookmark bookmark;
  for (Value::Cursor cursor = Value::kFirstPiece;;) {
    keys.unlock();
    if (const Status taken = take(chunk); !taken) return taken.error();
    if (cursor == Value::kNoMorePieces) return true;
    chunk.clear();
    keys.lock(source, LockMode::kShared);
    const Entry* entry = keys.find(source);
    if (!tap.collect() || entry == nullptr) return false;
    cursor = *save_piece_chunk(*entry, cursor, bookmark, chunk);
  }
}

Result<bool> catch_up(KeyAccess& keys, std::span<const Key> locked, ChangeTap& tap,
                      const TakeChunk& take) {
  for (int round = 0;; ++round) {
    if (const Status taken = tap.hand_over(take); !taken) return taken.error();
    keys.lock(locked, LockMode::kExclusive);
    const Entry* entry = keys.find(locked.front());
    if (!tap.collect() || entry == nullptr) return false;
    if (tap.collected_bytes() <= kMaxLockedBytes || round >= kMaxUnlockedRounds) {
      const Status taken = tap.hand_over(take);
      return taken ? Result<bool>(true) : taken.error();
    }
    keys.unlock();
  }
}

}  // namespace

Result<bool> save_live_chunks(KeyAccess& keys, std::span<const Key> locked, const TakeChunk& take) {
  ChangeTap tap(keys.keyspace().journal(), locked.front().name);
  Result<bool> saved = save_pieces(keys, locked.front(), tap, take);
  if (saved && *saved) saved = catch_up(keys, locked, tap, take);
  if (saved && *saved) return true;
  keys.unlock();
  keys.lock(locked, LockMode::kExclusive);
  return saved;
}

}  // namespace winnow
