#include "persistence/frames.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <utility>

#include "base/byte_codec.h"
#include "base/xxh3.h"

namespace winnow {
namespace {

constexpr std::string_view kFileMagic = "WINNOW";
constexpr uint8_t kFormatVersion = 1;
constexpr std::string_view kFrameMagic = "\xfaWF";
// Small frames are read this many bytes at a time.
constexpr uint64_t kReadAheadBytes = uint64_t{64} << 10U;

// A frame that is left over from another file, or that lies inside a user's value, fails this.
uint32_t header_check(std::string_view fields, uint64_t file_position, uint64_t offset) {
  const std::array<uint64_t, 2> place{file_position, offset};
  const uint64_t seed = xxh3_64({reinterpret_cast<const char*>(place.data()), sizeof place});
  return static_cast<uint32_t>(xxh3_64(fields, seed));
}

}  // namespace

std::string encode_file_header(FileKind kind, FileHeader header) {
  std::string bytes;
  ByteWriter out(bytes);
  out.put_bytes(kFileMagic);
  out.put(std::to_underlying(kind));
  out.put(kFormatVersion);
  out.put(header.history);
  out.put(header.position);
  out.put(xxh3_64(bytes));
  return bytes;
}

std::string encode_frame_header(FrameKind kind, std::string_view payload, uint64_t file_position,
                                uint64_t offset, uint64_t synced_offset) {
  std::string bytes;
  bytes.reserve(kFrameHeaderBytes);
  ByteWriter out(bytes);
  out.put_bytes(kFrameMagic);
  out.put(std::to_underlying(kind));
  out.put<uint64_t>(payload.size());
  out.put(synced_offset);
  out.put(xxh3_64(payload));
  out.put(header_check(bytes, file_position, offset));
  return bytes;
}

std::optional<Frame> decode_frame_header(std::string_view bytes, uint64_t file_position,
                                         uint64_t offset) {
  ByteReader in(bytes);
  if (in.get_bytes(kFrameMagic.size()) != kFrameMagic) return std::nullopt;
  const Frame frame{static_cast<FrameKind>(in.get<uint8_t>()), offset, in.get<uint64_t>(),
                    in.get<uint64_t>(), in.get<uint64_t>()};
  const uint32_t check =
      header_check(bytes.substr(0, kFrameHeaderBytes - 4), file_position, offset);
  // The bound keeps Frame::end() from wrapping.
  if (in.get<uint32_t>() != check || !in.ok() || frame.payload_bytes > INT64_MAX)
    return std::nullopt;
  return frame;
}

FrameReader::FrameReader(std::shared_ptr<File> file, uint64_t file_position, uint64_t size)
    : file_(std::move(file)), file_position_(file_position), size_(size) {}

FrameReader::FrameReader(Directory& directory, const std::string& name, uint64_t file_position)
    : file_(directory.open(name, Directory::Mode::kReadOnly)),
      path_(directory.path_of(name)),
      file_position_(file_position),
      size_(file_->size()) {}

Damage FrameReader::damage(uint64_t offset, std::string_view what) const {
  return Damage(fmt::format("{} is corrupt at offset {}: {}", path_, offset, what));
}

std::string_view FrameReader::bytes_at(uint64_t offset, uint64_t size) {
  if (offset >= size_) return {};
  size = std::min(size, size_ - offset);
  if (offset < window_offset_ || offset + size > window_offset_ + window_bytes_) {
    const size_t wanted = std::min(std::max(size, kReadAheadBytes), size_ - offset);
    window_bytes_ = 0;
    if (wanted > capacity_) {
      buffer_.reset();
      buffer_ = std::make_unique_for_overwrite<char[]>(wanted);
      capacity_ = wanted;
    }
    file_->read(offset, {buffer_.get(), wanted});
    window_offset_ = offset;
    window_bytes_ = wanted;
  }
  return {buffer_.get() + (offset - window_offset_), size};
}

FileHeader FrameReader::read_file_header(FileKind kind) {
  const std::string_view bytes = bytes_at(0, kFileHeaderBytes);
  ByteReader in(bytes);
  const bool is_ours =
      in.get_bytes(kFileMagic.size()) == kFileMagic && in.get<char>() == std::to_underlying(kind);
  const auto version = in.get<uint8_t>();
  const FileHeader header{in.get<uint64_t>(), in.get<uint64_t>()};
  const bool is_sound =
      in.get<uint64_t>() == xxh3_64(bytes.substr(0, kFileHeaderBytes - 8)) && in.ok();
  if (is_ours && in.ok() && version != kFormatVersion) {
    const std::string complaint =
        fmt::format("format version {} is not supported: this server reads version {}", version,
                    kFormatVersion);
    if (is_sound) throw StorageError(fmt::format("{}: {}", path_, complaint));
    throw damage(0, "its header is damaged, or " + complaint);
  }
  if (!is_ours || !is_sound) throw damage(0, "its header is damaged, or not Winnow's");
  if (header.position != file_position_) throw damage(0, "its header does not fit its name");
  return header;
}

std::optional<Frame> FrameReader::frame_at(uint64_t offset) {
  return decode_frame_header(bytes_at(offset, kFrameHeaderBytes), file_position_, offset);
}

std::optional<Frame> FrameReader::find_frame(uint64_t offset) {
  constexpr uint64_t kStepBytes = 4096;
  while (offset < size_) {
    const size_t found = bytes_at(offset, kStepBytes).find(kFrameMagic.front());
    if (found == std::string_view::npos) {
      offset += kStepBytes;
    } else if (const auto frame = frame_at(offset + found)) {
      return frame;
    } else {
      offset += found + 1;
    }
  }
  return std::nullopt;
}

std::optional<std::string_view> FrameReader::payload(const Frame& frame) {
  if (frame.end() > size_) return std::nullopt;
  const std::string_view bytes = bytes_at(frame.offset + kFrameHeaderBytes, frame.payload_bytes);
  return xxh3_64(bytes) == frame.payload_checksum ? std::optional(bytes) : std::nullopt;
}

}  // namespace winnow
