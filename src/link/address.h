// Where a server is, and how to speak to it.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace winnow {

struct Address {
  // Takes redis://[[user]:password@]host[:port][/db], the same with rediss:// for TLS, or
  // unix:///path. Throws std::runtime_error, which never shows the password.
  void set_url(std::string_view url);
  std::string name() const;

  std::string host = "127.0.0.1";
  uint16_t port = 6379;
  // In place of both.
  std::string socket_path;
  std::string user;
  std::string password;
  uint32_t database = 0;
  bool speaks_resp3 = false;

  bool has_tls = false;
  bool trusts_any_server = false;
  // Without the first, the system's authorities count.
  std::string ca_file;
  std::string cert_file;
  std::string key_file;
};

}  // namespace winnow
