// A blocking connection to a RESP server. A failure throws std::runtime_error, and ends the link.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <span>
#include <stdexcept>
#include <stop_token>
#include <string>
#include <string_view>

#include "link/address.h"
#include "resp/reply.h"

namespace winnow {

class ByteStream;

using Words = std::span<const std::string_view>;

// An error reply. The link can go on.
class Refusal : public std::runtime_error {
 public:
  explicit Refusal(const Reply& error);
};

class ConnectionRefused : public std::runtime_error {
 public:
  using runtime_error::runtime_error;
};

// Throws the first error within it.
Reply checked(Reply reply);

// Appends one command, of `head` and then `rest`.
void encode_command(Words head, Words rest, std::string& out);

// With kPacked, the 0s and 1s that an array starts with become digits of its text, and only the
// rest are its elements. That spares a bulk load a third of its work.
enum class Flags : uint8_t { kAsElements, kPacked };

class Link {
 public:
  using Patience = std::optional<std::chrono::milliseconds>;

  // It fails when the server is silent for longer than `patience`, and when `stop` is requested.
  explicit Link(const Address& address, Patience patience = {}, const std::stop_token& stop = {});
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;
  ~Link();

  void set_patience(Patience patience);

  // A command is sent when enough has gathered, or by read().
  void send(Words head, Words rest = {});
  void send(std::initializer_list<std::string_view> words) { send(Words(words)); }
  void send_encoded(std::string_view command);
  Reply read(Flags flags = Flags::kAsElements);
  // With no other command under way. An error reply throws Refusal.
  Reply call(std::initializer_list<std::string_view> words) {
    send(words);
    return checked(read());
  }

 private:
  void flush();
  // Until so many bytes are unread.
  void receive(size_t bytes);
  std::string_view read_line();
  void read_into(Reply& reply, size_t depth, Flags flags);
  void read_flags(std::string& digits, size_t most);
  [[noreturn]] void fail(std::string_view what) const;

  std::string name_;
  std::unique_ptr<ByteStream> stream_;
  std::string output_;
  std::string input_;
  size_t read_bytes_ = 0;
};

}  // namespace winnow
