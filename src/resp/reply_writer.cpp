#include "resp/reply_writer.h"

#include <algorithm>
#include <charconv>

#include "base/double_text.h"
#include "base/numbers.h"

namespace winnow::resp {
namespace {

// A marker, a sign, 19 digits and CRLF.
constexpr size_t kMaxNumberLineBytes = 23;

char* put_crlf(char* at) { return std::copy_n("\r\n", 2, at); }

char* put_number_line(char* at, char marker, int64_t number) {
  *at = marker;
  return put_crlf(std::to_chars(at + 1, at + kMaxNumberLineBytes, number).ptr);
}

// Most sizes have one digit or two, at random, so there is no branch between those.
[[gnu::always_inline]] inline char* put_size_line(char* at, char marker, size_t size) {
  if (size >= 100) return put_number_line(at, marker, static_cast<int64_t>(size));
  at[0] = marker;
  const size_t tens = size * 103 / 1024;
  at[1] = static_cast<char>('0' + tens);
  at += size >= 10 ? 2 : 1;
  *at = static_cast<char>('0' + size - (10 * tens));
  return put_crlf(at + 1);
}

// A call to memcpy would cost more than a short copy.
[[gnu::always_inline]] inline char* put_bytes(char* at, std::string_view bytes) {
  const size_t size = bytes.size();
  const auto put_ends = [&](size_t width) {
    std::memcpy(at, bytes.data(), width);
    std::memcpy(at + size - width, bytes.data() + size - width, width);
    return at + size;
  };
  if (size >= 8 && size <= 16) return put_ends(8);
  return size >= 4 && size < 8 ? put_ends(4) : std::ranges::copy(bytes, at).out;
}

constexpr size_t kMaxRealBytes = kMaxNumberLineBytes + DoubleText::kMaxBytes;

[[gnu::always_inline]] inline char* put_real(char* at, double value, bool is_resp3) {
  const DoubleText text(value);
  *at = ',';
  return put_crlf(text.write(is_resp3 ? at + 1 : put_size_line(at, '$', text.size())));
}

}  // namespace

void ReplyWriter::number_line(char marker, int64_t number) {
  char* start = out_.reserve(kMaxNumberLineBytes);
  out_.commit(static_cast<size_t>(put_number_line(start, marker, number) - start));
}

void ReplyWriter::counts(std::span<const uint64_t> values) {
  char* start = out_.reserve(values.size() * kMaxNumberLineBytes);
  char* at = start;
  for (const uint64_t value : values) at = put_number_line(at, ':', static_cast<int64_t>(value));
  out_.commit(static_cast<size_t>(at - start));
}

void ReplyWriter::nulls(size_t count) {
  // Each is stored as a word, and the next overwrites its padding.
  const size_t size = resp3_ ? 3 : 5;
  uint64_t form = 0;
  std::memcpy(&form, resp3_ ? "_\r\n" : "$-1\r\n", size);
  char* at = out_.reserve((count * size) + sizeof form);
  for (size_t i = 0; i < count; ++i) std::memcpy(at + (i * size), &form, sizeof form);
  out_.commit(count * size);
}

void ReplyWriter::text_line(char marker, std::string_view text) {
  char* at = out_.reserve(text.size() + 3);
  *at++ = marker;
  const auto is_control = [](unsigned char c) { return c < 0x20 || c == 0x7f; };
  put_crlf(std::replace_copy_if(text.begin(), text.end(), at, is_control, ' '));
  out_.commit(text.size() + 3);
}

void ReplyWriter::status(std::string_view text) { text_line('+', text); }

void ReplyWriter::error(std::string_view message) {
  if (errors_ != nullptr) errors_->add(message);
  text_line('-', message);
}

std::string error_text(const Error& error) {
  return (error.kind == Error::Kind::kOverMemoryLimit ? "OOM " : "ERR ") + error.message;
}

void ReplyWriter::error(const Error& error) { this->error(error_text(error)); }

void ReplyWriter::real(double value) {
  if (kMaxRealBytes > out_.spare()) require_room(kMaxRealBytes);
  char* start = out_.reserve(kMaxRealBytes);
  out_.commit(static_cast<size_t>(put_real(start, value, resp3_) - start));
}

void ReplyWriter::names_and_scores(std::span<const Member> members, bool as_pairs) {
  constexpr std::string_view kPair = "*2\r\n";
  size_t most = members.size() * (kPair.size() + kMaxNumberLineBytes + 2 + kMaxRealBytes);
  for (const Member& member : members) most += member.name.size();
  if (most > out_.spare()) require_room(most);
  char* start = out_.reserve(most);
  char* at = start;
  const bool is_resp3 = resp3_;
  for (const Member& member : members) {
    std::ranges::copy(kPair, at);
    at = put_size_line(at + (as_pairs ? kPair.size() : 0), '$', member.name.size());
    at = put_real(put_crlf(put_bytes(at, member.name)), member.score, is_resp3);
  }
  out_.commit(static_cast<size_t>(at - start));
}

void ReplyWriter::bulk(std::string_view bytes) { sized('$', "", bytes); }

void ReplyWriter::verbatim(std::string_view text) {
  resp3_ ? sized('=', "txt:", text) : bulk(text);
}

inline void ReplyWriter::sized(char marker, std::string_view prefix, std::string_view bytes) {
  const size_t size = prefix.size() + bytes.size();
  const size_t most = kMaxNumberLineBytes + size + 2;
  if (most > out_.spare()) require_room(most);
  char* start = out_.reserve(most);
  char* at = put_size_line(start, marker, size);
  at = put_crlf(put_bytes(std::ranges::copy(prefix, at).out, bytes));
  out_.commit(static_cast<size_t>(at - start));
}

void ReplyWriter::reserve_bulks(size_t count, size_t bytes) {
  const size_t most = (count * (kMaxNumberLineBytes + 2)) + bytes;
  if (most > out_.spare()) require_room(most);
  out_.reserve(most);
}

void ReplyWriter::require_room(size_t bytes) const {
  if (out_.size() + bytes <= kAlwaysAllowedBytes) return;
  if (out_.size() + bytes > max_buffered_bytes_.load(std::memory_order_relaxed)) {
    throw ReplyTooLarge("ERR reply is larger than 'client-reply-buffer-limit' allows");
  }
  if (!out_.can_reserve(bytes)) {
    throw ReplyTooLarge("OOM no room for the reply within 'maxmemory-clients'");
  }
}

}  // namespace winnow::resp
