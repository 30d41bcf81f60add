// A server's address, which as text is "host:port" or "[IPv6]:port".
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "winnow/result.h"

namespace winnow {

struct HostPort {
  // The host is a name or an IP address, so it is safe in INFO, in logs and in labels.
  static Result<HostPort> from(std::string_view host, std::string_view port);
  static Result<HostPort> parse(std::string_view text);
  std::string text() const;

  std::string host;
  uint16_t port = 0;
};

}  // namespace winnow
