#include "persistence/backlog.h"

#include <algorithm>
#include <iterator>
#include <ranges>
#include <utility>

namespace winnow {
namespace {

constexpr uint64_t kBytesBetweenMarks = uint64_t{1} << 20U;

}  // namespace

Backlog::Cursor::~Cursor() {
  const std::scoped_lock lock(backlog_.mutex_);
  backlog_.waiters_.erase(this);
}

uint64_t Backlog::Cursor::unread_bytes() const {
  const std::scoped_lock lock(backlog_.mutex_);
  return unread_bytes_locked();
}

uint64_t Backlog::Cursor::unread_bytes_locked() const {
  return part_->end.offset - offset_ +
         (std::max(backlog_.end(), part_->end.position) - part_->end.position);
}

FileSlice Backlog::Cursor::read(size_t most_bytes) {
  std::unique_lock lock(backlog_.mutex_);
  const auto& parts = backlog_.parts_;
  auto part = std::ranges::find(parts, part_);
  if (part == parts.end()) throw StorageError("the log was replaced");
  while (offset_ == part_->end.offset && ++part != parts.end()) {
    part_ = *part;
    offset_ = kFileHeaderBytes;
  }
  FileSlice slice{part_->end.segment, offset_};
  const size_t size = std::min(most_bytes, part_->end.offset - offset_);
  lock.unlock();
  slice.bytes.resize(size);
  part_->file->read(offset_, slice.bytes);
  offset_ += size;
  return slice;
}

void Backlog::Cursor::await(std::function<void()> wake) {
  std::unique_lock lock(backlog_.mutex_);
  if (unread_bytes_locked() == 0) {
    backlog_.waiters_[this] = std::move(wake);
  } else {
    lock.unlock();
    wake();
  }
}

void Backlog::extend(const std::shared_ptr<File>& file, const LogEnd& end) {
  std::unique_lock lock(mutex_);
  if (parts_.empty() || parts_.back()->file != file) {
    if (!parts_.empty() && parts_.back()->end.position != end.segment) parts_.clear();
    parts_.push_back(std::make_shared<Part>(Part{file, end, {{end.segment, kFileHeaderBytes}}}));
  }
  Part& part = *parts_.back();
  part.end = end;
  if (end.position - part.marks.rbegin()->first >= kBytesBetweenMarks)
    part.marks.emplace(end.position, end.offset);
  if (end_.exchange(end.position) == end.position || waiters_.empty()) return;
  lock.unlock();
  wake_cursors();
}

void Backlog::wake_cursors() {
  std::unique_lock lock(mutex_);
  const auto waiters = std::exchange(waiters_, {});
  lock.unlock();
  for (const auto& [cursor, wake] : waiters) wake();
}

uint64_t Backlog::start() const {
  const std::scoped_lock lock(mutex_);
  return parts_.empty() ? UINT64_MAX : parts_.front()->end.segment;
}

std::unique_ptr<Backlog::Cursor> Backlog::seek(uint64_t position) {
  std::unique_lock lock(mutex_);
  const auto found = std::ranges::find_last_if(parts_, [&](const auto& part) {
    return part->end.segment <= position && position <= part->end.position;
  });
  if (found.empty()) return nullptr;
  // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): it outlives the lock.
  const std::shared_ptr<Part> part = found.front();
  const LogEnd end = part->end;
  auto [start, offset] =
      position == end.position
          ? std::pair(position, end.offset)
          : std::pair<uint64_t, uint64_t>(*std::prev(part->marks.upper_bound(position)));
  lock.unlock();
  for (FrameReader reader(part->file, end.segment, end.offset); start < position;) {
    const auto frame = reader.frame_at(offset);
    if (!frame) throw StorageError("a frame of the log fails its checksum");
    if (start + frame->payload_bytes > position) break;
    start += frame->payload_bytes;
    offset = frame->end();
  }
  return std::unique_ptr<Cursor>(new Cursor(*this, part, start, offset));
}

bool Backlog::is_first_needless(uint64_t position) const {
  return parts_.size() > 1 && parts_.front().use_count() == 1 &&
         parts_.front()->end.position <= position;
}

bool Backlog::can_drop_before(uint64_t position) const {
  const std::scoped_lock lock(mutex_);
  return is_first_needless(position);
}

std::vector<std::shared_ptr<File>> Backlog::drop_before(uint64_t position) {
  const std::scoped_lock lock(mutex_);
  std::vector<std::shared_ptr<File>> files;
  for (; is_first_needless(position); parts_.pop_front()) files.push_back(parts_.front()->file);
  return files;
}

void Backlog::clear() {
  const std::scoped_lock lock(mutex_);
  parts_.clear();
}

}  // namespace winnow
