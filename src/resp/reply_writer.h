// Writes replies in RESP2 or RESP3. Callers say what a reply is; the protocol decides its form.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>

#include "base/byte_buffer.h"
#include "resp/error_counts.h"
#include "winnow/member.h"
#include "winnow/result.h"

namespace winnow::resp {

// Thrown by ReplyWriter::bulk. So a command that changes data writes its bulk strings first.
class ReplyTooLarge : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// With its code, as a reply has it.
std::string error_text(const Error& error);

class ReplyWriter {
 public:
  // This much always passes, so that one greedy client cannot silence the others.
  static constexpr size_t kAlwaysAllowedBytes = size_t{64} << 10U;

  // `max_buffered_bytes` bounds what `out` holds. It may change at any time.
  ReplyWriter(ByteBuffer& out, const std::atomic<uint64_t>& max_buffered_bytes,
              ErrorCounts* errors = nullptr)
      : out_(out), max_buffered_bytes_(max_buffered_bytes), errors_(errors) {}

  bool is_resp3() const { return resp3_; }
  void set_resp3(bool resp3) { resp3_ = resp3; }

  void ok() { raw("+OK\r\n"); }
  void status(std::string_view text);
  // `message` starts with its code, as in "ERR ...". Control bytes in it become spaces.
  void error(std::string_view message);
  void error(const Error& error);
  void integer(int64_t value) { number_line(':', value); }
  void count(uint64_t value) { integer(static_cast<int64_t>(value)); }
  // One reply for each. None is above INT64_MAX.
  void counts(std::span<const uint64_t> values);
  void real(double value);
  void bulk(std::string_view bytes);
  // For each, its name and its score: two replies, or with `as_pairs` one array of them.
  void names_and_scores(std::span<const Member> members, bool as_pairs);
  // Text for people, such as INFO's.
  void verbatim(std::string_view text);
  void null() { raw(resp3_ ? std::string_view("_\r\n") : "$-1\r\n"); }
  void nulls(size_t count);
  void null_array() { raw(resp3_ ? std::string_view("_\r\n") : "*-1\r\n"); }

  void boolean(bool value) { booleans(std::span<const bool>(&value, 1)); }
  // One reply for each value, which is 0 or 1.
  template <class T>
  void booleans(std::span<const T> values) {
    // The two forms differ only in their second byte, and as arithmetic this loop vectorises.
    constexpr size_t kBytes = 4;
    uint32_t no = 0;
    std::memcpy(&no, resp3_ ? "#f\r\n" : ":0\r\n", kBytes);
    const uint32_t to_yes = static_cast<uint32_t>(resp3_ ? 't' - 'f' : '1' - '0') << 8U;
    char* at = out_.reserve(values.size() * kBytes);
    for (size_t i = 0; i < values.size(); ++i) {
      const uint32_t form = no + ((0U - static_cast<uint32_t>(values[i])) & to_yes);
      std::memcpy(at + (i * kBytes), &form, kBytes);
    }
    out_.commit(values.size() * kBytes);
  }

  // Headers. The caller then writes that many elements; for a map, that many pairs.
  void array(size_t size) { number_line('*', static_cast<int64_t>(size)); }
  void set(size_t size) { number_line(resp3_ ? '~' : '*', static_cast<int64_t>(size)); }
  // An array that no request asked for.
  void push(size_t size) { number_line(resp3_ ? '>' : '*', static_cast<int64_t>(size)); }
  void map(size_t pairs) {
    resp3_ ? number_line('%', static_cast<int64_t>(pairs)) : array(2 * pairs);
  }

  // To take back a reply that could not be finished.
  size_t position() const { return out_.size(); }
  void rewind(size_t position) { out_.truncate(position); }

  // Throws ReplyTooLarge unless `bytes` more are within the limits.
  void require_room(size_t bytes) const;
  // The same, and then so many bulk strings of so many bytes together can be written.
  void reserve_bulks(size_t count, size_t bytes);

  // Whole replies that another writer made.
  void raw(std::string_view bytes) {
    std::memcpy(out_.reserve(bytes.size()), bytes.data(), bytes.size());
    out_.commit(bytes.size());
  }

 private:
  void number_line(char marker, int64_t number);
  void text_line(char marker, std::string_view text);
  void sized(char marker, std::string_view prefix, std::string_view bytes);

  ByteBuffer& out_;
  const std::atomic<uint64_t>& max_buffered_bytes_;
  ErrorCounts* errors_;
  bool resp3_ = false;
};

}  // namespace winnow::resp
