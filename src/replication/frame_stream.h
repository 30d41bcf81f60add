// Puts the frames of a file together again from its slices, and checks them.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "persistence/backlog.h"

namespace winnow::replication {

class FrameStream {
 public:
  // Passes on each payload that the slice completes. Throws std::runtime_error.
  void take(const FileSlice& slice, const std::function<void(std::string&&)>& use);
  bool is_between_frames() const { return !frame_ && bytes_.empty(); }

 private:
  // Empty while `bytes_` gathers a header, and not a payload.
  std::optional<Frame> frame_;
  std::string bytes_;
};

}  // namespace winnow::replication
