#include "replication/frame_stream.h"

#include <stdexcept>
#include <utility>

#include "base/xxh3.h"

namespace winnow::replication {

void FrameStream::take(const FileSlice& slice, const std::function<void(std::string&&)>& use) {
  const auto require = [](bool is_sound) {
    if (!is_sound) throw std::runtime_error("a frame from the primary fails its checksum");
  };
  for (std::string_view rest = slice.bytes;;) {
    const uint64_t size = frame_ ? frame_->payload_bytes : kFrameHeaderBytes;
    const std::string_view part = rest.substr(0, size - bytes_.size());
    bytes_ += part;
    rest.remove_prefix(part.size());
    if (bytes_.size() < size) return;
    if (frame_) {
      require(xxh3_64(bytes_) == std::exchange(frame_, std::nullopt)->payload_checksum);
      use(std::exchange(bytes_, {}));
    } else {
      const uint64_t offset = slice.offset + slice.bytes.size() - rest.size() - size;
      frame_ = decode_frame_header(bytes_, slice.file_position, offset);
      require(frame_.has_value());
      bytes_.clear();
      bytes_.reserve(frame_->payload_bytes);
    }
  }
}

}  // namespace winnow::replication
