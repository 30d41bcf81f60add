#include "link/link.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <optional>

#include "base/text.h"
#include "link/byte_stream.h"

namespace winnow {
namespace {

namespace asio = boost::asio;
using boost::system::error_code;

constexpr size_t kBlockBytes = size_t{64} << 10U;
// A marker, 20 digits and two line ends.
constexpr size_t kMaxFramingBytes = 25;

char* put_size(char* at, char marker, size_t size) {
  *at = marker;
  return std::copy_n("\r\n", 2, std::to_chars(at + 1, at + kMaxFramingBytes, size).ptr);
}

}  // namespace

Refusal::Refusal(const Reply& error) : std::runtime_error(printable(error.text)) {}

Reply checked(Reply reply) {
  if (const Reply* error = reply.first_error()) throw Refusal(*error);
  return reply;
}

Link::Link(const Address& address, Patience patience, const std::stop_token& stop)
    : name_(address.name()) {
  try {
    stream_ = std::make_unique<ByteStream>(address, patience, stop);
  } catch (const boost::system::system_error& error) {
    const std::string what = fmt::format("cannot connect to {}: {}", name_, error.code().message());
    if (error.code() == asio::error::connection_refused) throw ConnectionRefused(what);
    throw std::runtime_error(what);
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(fmt::format("cannot connect to {}: {}", name_, error.what()));
  }
  if (!address.password.empty())
    address.user.empty() ? call({"AUTH", address.password})
                         : call({"AUTH", address.user, address.password});
  if (address.database != 0) call({"SELECT", std::to_string(address.database)});
  if (address.speaks_resp3) call({"HELLO", "3"});
}

Link::~Link() = default;

void Link::set_patience(Patience patience) { stream_->patience = patience; }

void Link::fail(std::string_view what) const {
  throw std::runtime_error(fmt::format("{} {}", name_, what));
}

void encode_command(Words head, Words rest, std::string& out) {
  size_t most = (1 + head.size() + rest.size()) * kMaxFramingBytes;
  for (const Words words : {head, rest}) {
    for (const std::string_view word : words) most += word.size();
  }
  const size_t start = out.size();
  out.resize(start + most);
  char* at = put_size(&out[start], '*', head.size() + rest.size());
  for (const Words words : {head, rest}) {
    for (const std::string_view word : words)
      at = std::copy_n("\r\n", 2, std::ranges::copy(word, put_size(at, '$', word.size())).out);
  }
  out.resize(static_cast<size_t>(at - out.data()));
}

void Link::send(Words head, Words rest) {
  encode_command(head, rest, output_);
  if (output_.size() >= kBlockBytes) flush();
}

void Link::send_encoded(std::string_view command) {
  output_ += command;
  if (output_.size() >= kBlockBytes) flush();
}

void Link::flush() {
  if (output_.empty()) return;
  const error_code error = stream_->write(output_);
  output_.clear();
  if (error) fail("took no more input: " + error.message());
}

void Link::receive(size_t bytes) {
  if (input_.size() - read_bytes_ >= bytes) return;
  flush();
  input_.erase(0, std::exchange(read_bytes_, 0));
  while (input_.size() < bytes) {
    const error_code error = stream_->append_some(input_);
    if (error == asio::error::eof) fail("closed the connection");
    if (error) fail("gave no reply: " + error.message());
  }
}

std::string_view Link::read_line() {
  size_t size = 0;
  for (receive(3); input_[read_bytes_ + size] != '\r'; receive(size + 2)) {
    if (++size > kBlockBytes) fail("does not speak RESP");
  }
  return std::string_view(input_).substr(std::exchange(read_bytes_, read_bytes_ + size + 2), size);
}

// No reply is shorter than three bytes.
void Link::read_flags(std::string& digits, size_t most) {
  constexpr size_t kFlagBytes = 4;
  while (digits.size() < most) {
    if (input_.size() - read_bytes_ < kFlagBytes) receive(kFlagBytes - 1);
    const char* at = &input_[read_bytes_];
    if (at[0] != ':' || (at[1] != '0' && at[1] != '1') || at[2] != '\r') return;
    digits += at[1];
    if (input_.size() - read_bytes_ < kFlagBytes) receive(kFlagBytes);
    read_bytes_ += kFlagBytes;
  }
}

void Link::read_into(Reply& reply, size_t depth, Flags flags) {
  constexpr size_t kMaxDepth = 64;
  const std::string_view line = read_line();
  reply.marker = line.empty() ? ' ' : line[0];
  if (std::string_view(":#+-,(_").contains(reply.marker)) {
    reply.text = line.substr(1);
    return;
  }
  const bool is_string = std::string_view("$=!").contains(reply.marker);
  const auto size = is_string || reply.is_list() ? parse_integer(line.substr(1)) : std::nullopt;
  if (!size || *size > INT64_MAX / 4 || depth > kMaxDepth) fail("does not speak RESP");
  const auto count = static_cast<size_t>(*size);
  if (*size < 0) {
    reply.marker = '_';
  } else if (is_string) {
    receive(count + 2);
    reply.text.assign(input_, std::exchange(read_bytes_, read_bytes_ + count + 2), count);
    if (reply.marker == '=') reply.text.erase(0, std::string_view("txt:").size());
  } else {
    if (flags == Flags::kPacked) read_flags(reply.text, count);
    size_t left = (reply.marker == '%' ? 2 * count : count) - reply.text.size();
    reply.elements.reserve(std::min(left, kBlockBytes));
    for (; left != 0; --left) read_into(reply.elements.emplace_back(), depth + 1, flags);
  }
}

Reply Link::read(Flags flags) {
  Reply reply;
  read_into(reply, 0, flags);
  return reply;
}

}  // namespace winnow
