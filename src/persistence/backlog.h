// The log's recent segments, held open for replicas to read. A segment that is in here outlives its
// name, so a snapshot may replace it at any time. Thread-safe.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "persistence/segment.h"

namespace winnow {

// Bytes of a snapshot or a segment. They may start and end within a frame.
struct FileSlice {
  // As in the file's header.
  uint64_t file_position = 0;
  uint64_t offset = 0;
  std::string bytes = {};
};

class Backlog {
  struct Part;

 public:
  // It keeps all that it has yet to read in the backlog. One thread uses it at a time.
  class Cursor {
   public:
    Cursor(const Cursor&) = delete;
    Cursor& operator=(const Cursor&) = delete;
    ~Cursor();

    // The position at which its first frame starts.
    uint64_t origin() const { return origin_; }
    uint64_t unread_bytes() const;
    // Throws StorageError, also once its place is no longer here.
    FileSlice read(size_t most_bytes);
    // Calls `wake` once, on any thread, when there is something to read.
    void await(std::function<void()> wake);

   private:
    friend class Backlog;

    Cursor(Backlog& backlog, std::shared_ptr<Part> part, uint64_t position, uint64_t offset)
        : backlog_(backlog), part_(std::move(part)), origin_(position), offset_(offset) {}
    uint64_t unread_bytes_locked() const;

    Backlog& backlog_;
    std::shared_ptr<Part> part_;
    uint64_t origin_;
    uint64_t offset_;
  };

  // The file holds whole frames up to `end`. A file that is new follows the last, or if the log has
  // left something out, takes the place of all.
  void extend(const std::shared_ptr<File>& file, const LogEnd& end);
  uint64_t start() const;
  // All before this position is written, though perhaps not synced.
  uint64_t end() const { return end_.load(std::memory_order_acquire); }

  // At the frame that holds `position`, or at the end. Null if that is not here. It may read a
  // whole segment's frame headers, and throws StorageError.
  std::unique_ptr<Cursor> seek(uint64_t position);

  bool can_drop_before(uint64_t position) const;
  // Gives the files, because closing a large one takes time.
  std::vector<std::shared_ptr<File>> drop_before(uint64_t position);
  // Ends each Cursor::await.
  void wake_cursors();
  // Cursors fail from now on.
  void clear();

 private:
  struct Part {
    std::shared_ptr<File> file;
    LogEnd end;
    // From some frames' positions to their offsets.
    std::map<uint64_t, uint64_t> marks;
  };

  bool is_first_needless(uint64_t position) const;

  mutable std::mutex mutex_;
  std::deque<std::shared_ptr<Part>> parts_;
  std::map<const Cursor*, std::function<void()>> waiters_;
  std::atomic<uint64_t> end_ = 0;
};

}  // namespace winnow
