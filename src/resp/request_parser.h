// Turns a client's bytes into requests: RESP arrays of bulk strings, and inline commands.
//
// Arguments are views of the input, so parsing copies nothing. Memory follows the bytes that have
// arrived, never a length that was only declared. A request that arrives in many pieces is scanned
// once as they come and once more when whole, so time is linear in its size.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "resp/request.h"

namespace winnow::resp {

inline constexpr size_t kMaxInlineBytes = size_t{64} << 10U;

struct ParseLimits {
  uint64_t max_arguments;
  // At least 99: shorter arguments are not checked.
  uint64_t max_argument_bytes;
  // Until then, what follows an AUTH may be under other limits, so a batch is one request.
  bool authenticated = true;
};

// The requests of one parse. They are valid until the input moves or the batch is used again.
class RequestBatch {
 public:
  // Bounds on how long one connection holds its thread. One request may have more arguments.
  static constexpr size_t kMaxRequests = 1024;
  static constexpr size_t kUsualArguments = 8192;

  std::span<const Request> requests() const { return requests_; }
  // Bytes of the input that the requests, and empty lines among them, took.
  size_t consumed() const { return consumed_; }
  // Whether parsing stopped at a bound, and not for want of input.
  bool is_full() const { return full_; }
  // If not empty: what is wrong with the bytes after consumed(). The stream cannot go on.
  const std::string& error() const { return error_; }

  // Also frees what an unusually large request needed.
  void clear();

 private:
  friend class RequestParser;

  std::string_view* room_for(size_t count);
  void add_request(size_t count, size_t end);

  std::vector<std::string_view> arguments_;
  size_t argument_count_ = 0;
  std::vector<Request> requests_;
  std::deque<std::string> inline_words_;
  size_t consumed_ = 0;
  bool full_ = false;
  std::string error_;
};

class RequestParser {
 public:
  // `input` starts where the last batch's consumed() ended, or at any request's `end` after
  // reset().
  void parse(std::string_view input, const ParseLimits& limits, RequestBatch& batch);
  void reset() { scanned_bytes_ = 0; }

 private:
  enum class Step : uint8_t { kDone, kIncomplete, kStop };
  class Scanner;

  Step resume(std::string_view input, const ParseLimits& limits, RequestBatch& batch);
  Step parse_array(std::string_view input, const ParseLimits& limits, RequestBatch& batch);
  Step parse_inline(std::string_view input, const ParseLimits& limits, RequestBatch& batch);

  // How much of the incomplete request at the end of the last input is known to be sound.
  size_t scanned_bytes_ = 0;
  uint64_t arguments_left_ = 0;
};

}  // namespace winnow::resp
