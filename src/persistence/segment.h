// The file that the log is being written to. One thread uses it.
//
// It keeps each frame until a sync has covered it, because a failed sync loses what it was given.
// After any failure, rewind() and write() put the same bytes in the same place again.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <string>

#include "keyspace/journal.h"
#include "persistence/frames.h"

namespace winnow {

// The end of a log, all of it durable.
struct LogEnd {
  uint64_t history = 0;
  // Where its newest segment starts.
  uint64_t segment = 0;
  // Of that file; 0 if it has yet to be created.
  uint64_t offset = 0;
  uint64_t position = 0;
};

class Segment {
 public:
  // Opens the file, or creates it. One that is not `is_kept` has no name, and ends with the
  // process.
  Segment(Directory& directory, const LogEnd& end, bool is_kept);

  uint64_t start() const { return start_; }
  // These two count what was appended, written or not.
  uint64_t end_offset() const { return end_offset_; }
  uint64_t end_position() const { return end_position_; }
  uint64_t unsynced_bytes() const { return end_offset_ - synced_offset_; }
  const std::shared_ptr<File>& file() const { return file_; }

  void append(Journal::Block units);
  void write();
  void rewind() { written_frames_ = 0; }
  // A sync has ended that began when all before `offset` was written.
  void note_synced(uint64_t offset);

  // Keeps zeros written ahead of the frames. A full disk then shows before a write is taken that it
  // has no room for, and most syncs have no metadata to change, which would double their time.
  void keep_headroom(uint64_t group_bytes);
  void drop_headroom();

 private:
  struct Unsynced {
    uint64_t offset;
    std::string header;
    Journal::Block units;
  };

  std::shared_ptr<File> file_;
  uint64_t start_;
  uint64_t end_offset_;
  uint64_t end_position_;
  uint64_t synced_offset_;
  uint64_t allocated_bytes_;
  std::deque<Unsynced> unsynced_;
  size_t written_frames_ = 0;
};

}  // namespace winnow
