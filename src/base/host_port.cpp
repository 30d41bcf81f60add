#include "base/host_port.h"

#include <fmt/format.h>

#include "base/numbers.h"
#include "base/text.h"

namespace winnow {

Result<HostPort> HostPort::from(std::string_view host, std::string_view port) {
  constexpr size_t kMaxHostBytes = 255;
  const auto number = parse_integer<uint16_t>(port);
  if (number.value_or(0) == 0) return Error{"the port must be from 1 to 65535"};
  if (host.empty() || host.size() > kMaxHostBytes ||
      to_lower(host).find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789.-_:%") !=
          std::string::npos)
    return Error{"the host must be a name or an IP address"};
  return HostPort{std::string(host), *number};
}

// Redis's config has a space between the two.
Result<HostPort> HostPort::parse(std::string_view text) {
  const size_t mark = text.find_last_of(": ");
  if (mark == std::string_view::npos) return Error{"an address is HOST:PORT"};
  std::string_view host = text.substr(0, mark);
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  return from(host, text.substr(mark + 1));
}

std::string HostPort::text() const {
  return host.contains(':') ? fmt::format("[{}]:{}", host, port) : fmt::format("{}:{}", host, port);
}

}  // namespace winnow
