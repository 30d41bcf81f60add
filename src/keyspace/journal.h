// The one order of all changes, for whoever must see them: the log, a snapshot, a long COPY.
//
// A unit is the records of one command or transaction. It is committed while its keys are still
// locked, and is never split. With no reader, nothing is recorded. A replica's journal mirrors its
// primary's, byte for byte, and takes nothing else. Thread-safe.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "base/allocation.h"
#include "base/rw_lock.h"

namespace winnow {

class Journal {
 public:
  // Whole units, in order. Null marks a cut (Reader::finish_with_cut).
  using Block = std::shared_ptr<const std::string>;
  using Blocks = std::vector<Block>;

  // Writers wait while a reader is this far behind.
  static constexpr size_t kMaxBacklogBytes = size_t{8} << 20U;

  // Gets every unit that is committed while it exists. It has all of a key's changes if that key
  // was locked when it was made.
  class Reader {
   public:
    enum class Use : uint8_t { kAny, kWalk };

    explicit Reader(Journal& journal, Use use = Use::kAny);
    Reader(const Reader&) = delete;
    Reader& operator=(const Reader&) = delete;
    ~Reader();

    // The oldest blocks, until they reach `enough_bytes`.
    Blocks take(size_t enough_bytes = SIZE_MAX);
    // Gets no more units, marks this place for the other readers, and gives its position.
    uint64_t finish_with_cut();

   private:
    friend class Journal;

    void close_block();
    void note_added(size_t bytes);

    Journal& journal_;
    Use use_;
    Blocks closed_;
    std::string open_;
    size_t backlog_bytes_ = 0;
  };

  bool is_recording() const { return is_recording_.load(std::memory_order_relaxed); }
  bool is_mirroring() const { return is_mirroring_.load(std::memory_order_relaxed); }
  // With every key locked.
  void set_mirroring(bool is_mirroring);
  bool is_congested() const { return is_congested_.load(std::memory_order_relaxed); }
  // Counts the bytes of all units so far.
  uint64_t position() const { return position_.load(std::memory_order_acquire); }
  void advance(uint64_t bytes);

  // Leaves `unit` empty.
  void commit(std::string& unit);
  // Commits the primary's units. A KeyWalk gets `for_walk`, which has the same effect.
  void mirror(const Block& units, const Block& for_walk);

 private:
  void note_readers();

  // Apart from the rest, because every write reads them and few change them.
  alignas(kCacheLineBytes) std::atomic<bool> is_recording_ = false;
  std::atomic<bool> is_mirroring_ = false;
  std::atomic<bool> is_congested_ = false;
  alignas(kCacheLineBytes) RwLock lock_;
  std::atomic<uint64_t> position_ = 0;
  std::vector<Reader*> readers_;
};

}  // namespace winnow
