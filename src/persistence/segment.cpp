#include "persistence/segment.h"

#include <algorithm>
#include <utility>

#include "persistence/layout.h"

namespace winnow {
namespace {

constexpr uint64_t kMinHeadroomBytes = uint64_t{64} << 10U;
constexpr uint64_t kStepBytes = uint64_t{256} << 10U;

std::shared_ptr<File> open_segment(Directory& directory, const LogEnd& end, bool is_kept) {
  const std::string name = segment_name(end.segment);
  const std::string header = encode_file_header(FileKind::kSegment, {end.history, end.segment});
  if (!is_kept) {
    auto file = directory.open(unfinished_name(name), Directory::Mode::kCreate);
    directory.remove(unfinished_name(name));
    file->write(0, {header});
    return file;
  }
  if (end.offset == 0) publish_file(directory, name, header);
  return directory.open(name, Directory::Mode::kReadWrite);
}

}  // namespace

Segment::Segment(Directory& directory, const LogEnd& end, bool is_kept)
    : file_(open_segment(directory, end, is_kept)),
      start_(end.segment),
      end_offset_(std::max<uint64_t>(end.offset, kFileHeaderBytes)),
      end_position_(end.position),
      synced_offset_(end_offset_),
      allocated_bytes_(end_offset_) {}

void Segment::append(Journal::Block units) {
  const size_t size = units->size();
  unsynced_.push_back(
      {end_offset_,
       encode_frame_header(FrameKind::kChanges, *units, start_, end_offset_, synced_offset_),
       std::move(units)});
  end_offset_ += kFrameHeaderBytes + size;
  end_position_ += size;
}

void Segment::write() {
  for (; written_frames_ < unsynced_.size(); ++written_frames_) {
    const Unsynced& frame = unsynced_[written_frames_];
    file_->write(frame.offset, {frame.header, *frame.units});
  }
  allocated_bytes_ = std::max(allocated_bytes_, end_offset_);
}

void Segment::note_synced(uint64_t offset) {
  for (; !unsynced_.empty() && unsynced_.front().offset < offset; --written_frames_) {
    unsynced_.pop_front();
  }
  synced_offset_ = offset;
}

void Segment::keep_headroom(uint64_t group_bytes) {
  static const std::string kZeros(kMinHeadroomBytes, '\0');
  if (allocated_bytes_ >= end_offset_ + kMinHeadroomBytes) return;
  // A large group would overwrite the zeros at once.
  const uint64_t wanted =
      allocated_bytes_ + (group_bytes < kStepBytes / 2 ? kStepBytes : kMinHeadroomBytes);
  for (; allocated_bytes_ < wanted; allocated_bytes_ += kZeros.size()) {
    file_->write(allocated_bytes_, {kZeros});
  }
}

void Segment::drop_headroom() {
  file_->truncate(end_offset_);
  allocated_bytes_ = end_offset_;
}

}  // namespace winnow
