// The one order of all changes, for whoever must see them: the log, a snapshot, a long COPY.
//
// A unit is the records of one command or transaction. It is committed while its keys are still
// locked, and is never split. With no reader, nothing is recorded. Thread-safe.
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
    explicit Reader(Journal& journal);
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

    Journal& journal_;
    Blocks closed_;
    std::string open_;
    size_t backlog_bytes_ = 0;
  };

  bool is_recording() const { return has_readers_.load(std::memory_order_relaxed); }
  bool is_congested() const { return is_congested_.load(std::memory_order_relaxed); }
  // Counts the bytes of all units so far.
  uint64_t position() const { return position_.load(std::memory_order_acquire); }
  void advance(uint64_t bytes);

  // Leaves `unit` empty.
  void commit(std::string& unit);

 private:
  void note_readers();

  // Apart from the rest, because every write reads them and few change them.
  alignas(kCacheLineBytes) std::atomic<bool> has_readers_ = false;
  std::atomic<bool> is_congested_ = false;
  alignas(kCacheLineBytes) RwLock lock_;
  std::atomic<uint64_t> position_ = 0;
  std::vector<Reader*> readers_;
};

}  // namespace winnow
