#include "persistence/snapshot.h"

#include <algorithm>
#include <string>

#include "persistence/key_walk.h"

namespace winnow {
namespace {

constexpr size_t kFrameBytes = Value::kMaxPieceBytes;

class SnapshotFile {
 public:
  SnapshotFile(Directory& directory, uint64_t history)
      : directory_(directory), file_(directory.open(name_, Directory::Mode::kCreate)) {
    header_ = encode_file_header(FileKind::kSnapshot, {history});
  }
  SnapshotFile(const SnapshotFile&) = delete;
  SnapshotFile& operator=(const SnapshotFile&) = delete;
  ~SnapshotFile() {
    try {
      if (!is_published_) directory_.remove(name_);
    } catch (const StorageError&) {  // NOLINT(bugprone-empty-catch): the next one replaces it.
    }
  }

  uint64_t size() const { return size_; }

  void write(FrameKind kind, std::string_view payload) {
    file_->write(size_, {encode_frame_header(kind, payload, 0, size_), payload});
    size_ += kFrameHeaderBytes + payload.size();
    if (size_ - paced_bytes_ < kFrameBytes) return;
    file_->pace(paced_bytes_, size_ - paced_bytes_);
    paced_bytes_ = size_;
  }

  // Gives their size.
  size_t write_changes(Journal::Reader& changes) {
    size_t bytes = 0;
    for (const Journal::Block& units : changes.take()) {
      write(FrameKind::kChanges, *units);
      bytes += units->size();
    }
    return bytes;
  }

  void publish(const SnapshotSummary& summary) {
    write(FrameKind::kSummary, summary.encode());
    file_->write(0, {header_});
    file_->sync();
    directory_.rename(name_, kSnapshotName);
    is_published_ = true;
    directory_.sync();
  }

 private:
  Directory& directory_;
  std::string name_ = unfinished_name(kSnapshotName);
  std::shared_ptr<File> file_;
  std::string header_;
  uint64_t size_ = kFileHeaderBytes;
  uint64_t paced_bytes_ = 0;
  bool is_published_ = false;
};

// Contents get at least as many bytes as changes do. Writers that outrun that are slowed by the
// journal, so a snapshot always ends, at about twice the data's size or less.
void write_contents(KeyWalk& walk, SnapshotFile& file, const std::atomic<bool>& is_cancelled) {
  std::string contents;
  size_t owed_bytes = 0;
  for (bool has_more = true; has_more;) {
    if (is_cancelled) throw StorageError("the server is stopping");
    has_more = walk.save_some(contents);
    if (has_more && contents.size() < kFrameBytes) continue;
    if (!contents.empty()) file.write(FrameKind::kContents, contents);
    owed_bytes -= std::min(owed_bytes, contents.size());
    contents.clear();
    if (owed_bytes == 0) owed_bytes = file.write_changes(walk.changes());
  }
}

}  // namespace

SavedSnapshot write_snapshot(Directory& directory, Keyspace& keyspace, uint64_t history,
                             const std::atomic<bool>& is_cancelled) {
  SnapshotFile file(directory, history);
  KeyWalk walk(keyspace);
  try {
    write_contents(walk, file, is_cancelled);
  } catch (...) {
    while (!is_cancelled && walk.skip_some()) walk.changes().take();
    throw;
  }
  const SnapshotSummary summary{walk.changes().finish_with_cut(), unix_millis()};
  file.write_changes(walk.changes());
  file.publish(summary);
  return {summary, file.size()};
}

}  // namespace winnow
