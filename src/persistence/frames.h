// What every file of a data directory is made of: a header, and then checksummed frames.
// proto/storage.md is their contract.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "persistence/directory.h"

namespace winnow {

enum class FileKind : char { kSegment = 'L', kSnapshot = 'S', kManifest = 'M' };

inline constexpr size_t kFileHeaderBytes = 32;
inline constexpr size_t kFrameHeaderBytes = 32;

struct FileHeader {
  // Random, and the same in all files that descend from one empty directory.
  uint64_t history;
  // Where a segment starts in the journal; 0 in other files.
  uint64_t position = 0;
};

enum class FrameKind : uint8_t {
  // Units of the journal.
  kChanges = 1,
  // A snapshot's records of what keys hold.
  kContents = 2,
  // The last frame of a snapshot, and the only one of a manifest.
  kSummary = 3,
};

struct Frame {
  FrameKind kind;
  uint64_t offset;
  uint64_t payload_bytes;
  // The file's bytes before this offset were synced when the frame was made.
  uint64_t synced_offset;
  uint64_t payload_checksum;

  uint64_t end() const { return offset + kFrameHeaderBytes + payload_bytes; }
};

std::string encode_file_header(FileKind kind, FileHeader header);
// It is valid only at `offset` of the file whose header has `file_position`.
std::string encode_frame_header(FrameKind kind, std::string_view payload, uint64_t file_position,
                                uint64_t offset, uint64_t synced_offset = 0);

// Empty unless `bytes` starts with a header that is valid there.
std::optional<Frame> decode_frame_header(std::string_view bytes, uint64_t file_position,
                                         uint64_t offset);

// Bytes that are not what was written.
class Damage : public StorageError {
 public:
  explicit Damage(const std::string& message) : StorageError(message) {}
};

class FrameReader {
 public:
  FrameReader(Directory& directory, const std::string& name, uint64_t file_position = 0);
  // Reads only the first `size` bytes.
  FrameReader(std::shared_ptr<File> file, uint64_t file_position, uint64_t size);

  const std::shared_ptr<File>& file() const { return file_; }
  uint64_t size() const { return size_; }
  const std::string& path() const { return path_; }
  Damage damage(uint64_t offset, std::string_view what) const;

  // Throws Damage, or for a format that this build does not know, a plain StorageError.
  FileHeader read_file_header(FileKind kind);
  // Empty unless a sound frame header is there. Its payload may be cut short.
  std::optional<Frame> frame_at(uint64_t offset);
  // The first such header from `offset` on.
  std::optional<Frame> find_frame(uint64_t offset);
  // Empty unless it is whole and sound.
  std::optional<std::string_view> payload(const Frame& frame);
  // As much of the range as the file has. It is valid until the next call.
  std::string_view bytes_at(uint64_t offset, uint64_t size);

 private:
  std::shared_ptr<File> file_;
  std::string path_;
  uint64_t file_position_;
  uint64_t size_;
  std::unique_ptr<char[]> buffer_;
  size_t capacity_ = 0;
  uint64_t window_offset_ = 0;
  size_t window_bytes_ = 0;
};

}  // namespace winnow
