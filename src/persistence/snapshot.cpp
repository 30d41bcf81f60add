#include "persistence/snapshot.h"

#include <algorithm>
#include <string>
#include <thread>

#include "persistence/key_walk.h"

namespace winnow {
namespace {

constexpr size_t kFrameBytes = size_t{256} << 10U;

class SnapshotFile {
 public:
  SnapshotFile(Directory& directory, Pacer& pacer)
      : directory_(directory),
        pacer_(pacer),
        file_(directory.open(name_, Directory::Mode::kCreate)) {}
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
    std::string header = encode_frame_header(kind, payload, 0, size_);
    while (!header.empty() || !payload.empty()) {
      const std::string_view slice = payload.substr(0, pacer_.slice_bytes());
      file_->write(size_, {header, slice});
      size_ += header.size() + slice.size();
      header.clear();
      payload.remove_prefix(slice.size());
      if (size_ - synced_bytes_ < pacer_.slice_bytes()) continue;
      file_->sync();
      synced_bytes_ = size_;
      pacer_.rest();
    }
  }

  // Gives their size.
  int64_t write_changes(const Journal::Blocks& changes) {
    int64_t bytes = 0;
    for (const Journal::Block& units : changes) {
      write(FrameKind::kChanges, *units);
      bytes += std::ssize(*units);
    }
    return bytes;
  }

  void publish(uint64_t history, const SnapshotSummary& summary) {
    write(FrameKind::kSummary, summary.encode());
    file_->write(0, {encode_file_header(FileKind::kSnapshot, {history})});
    pacer_.discard(directory_, kSnapshotName,
                   [&] { publish_unfinished(directory_, *file_, kSnapshotName); });
    is_published_ = true;
  }

 private:
  Directory& directory_;
  Pacer& pacer_;
  std::string name_ = unfinished_name(kSnapshotName);
  std::shared_ptr<File> file_;
  uint64_t size_ = kFileHeaderBytes;
  uint64_t synced_bytes_ = 0;
  bool is_published_ = false;
};

// Changes get half as many bytes as contents. The journal slows writers that outrun that, so a
// snapshot always ends, and is at most about 1.5 times the data.
void write_contents(KeyWalk& walk, SnapshotFile& file, const WalkVeto& veto,
                    const std::atomic<bool>& is_cancelled) {
  std::string contents;
  int64_t allowed_bytes = 0;
  for (bool has_more = true; has_more;) {
    if (is_cancelled) throw StorageError("the server is stopping");
    if (!veto.is_cast()) has_more = walk.save_some(contents);
    if (veto.is_cast()) throw SnapshotVetoed();
    if (has_more && contents.size() < kFrameBytes) continue;
    if (!contents.empty()) file.write(FrameKind::kContents, contents);
    allowed_bytes += static_cast<int64_t>(contents.size() / 2);
    if (allowed_bytes > 0) {
      allowed_bytes -= file.write_changes(walk.changes().take(static_cast<size_t>(allowed_bytes)));
    }
    contents.clear();
    // On a core that it shares with an event loop, the scheduler would leave it 8 ms at a time.
    std::this_thread::yield();
  }
}

}  // namespace

SavedSnapshot write_snapshot(Directory& directory, Keyspace& keyspace, uint64_t history,
                             Pacer& pacer, const std::atomic<bool>& is_cancelled) {
  SnapshotFile file(directory, pacer);
  KeyWalk walk(keyspace);
  try {
    write_contents(walk, file, keyspace.walk_veto(), is_cancelled);
  } catch (...) {
    while (!is_cancelled && walk.skip_some()) walk.changes().take();
    throw;
  }
  const SnapshotSummary summary{walk.changes().finish_with_cut(), unix_millis()};
  file.write_changes(walk.changes().take());
  file.publish(history, summary);
  return {summary, file.size()};
}

}  // namespace winnow
