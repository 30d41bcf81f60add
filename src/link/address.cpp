#include "link/address.h"

#include <stdexcept>
#include <utility>

#include "base/host_port.h"
#include "base/numbers.h"
#include "base/percent_coding.h"
#include "base/text.h"

namespace winnow {

namespace {

void require(bool is_sound) {
  if (is_sound) return;
  throw std::runtime_error(
      "a URL is redis://[[user]:password@]host[:port][/db], the same with rediss://, or "
      "unix:///path");
}

// Cuts `text` at a mark of so many bytes, and gives what follows that.
std::string_view cut_at(std::string_view& text, size_t mark, size_t mark_bytes = 1) {
  if (mark == std::string_view::npos) return {};
  return std::exchange(text, text.substr(0, mark)).substr(mark + mark_bytes);
}

template <class T>
void read_number(std::string_view text, T& number) {
  const auto given = text.empty() ? number : parse_integer<T>(text);
  require(given.has_value());
  number = *given;
}

}  // namespace

void Address::set_url(std::string_view url) {
  std::string_view rest = cut_at(url, url.find("://"), 3);
  const std::string scheme = to_lower(url);
  if (scheme == "unix" && !rest.empty()) {
    socket_path = rest;
    return;
  }
  const bool is_tls = scheme == "rediss" || scheme == "valkeys";
  require(is_tls || scheme == "redis" || scheme == "valkey");
  has_tls |= is_tls;
  if (const size_t at = rest.rfind('@'); at != std::string_view::npos) {
    const std::string_view credentials = std::exchange(rest, rest.substr(at + 1)).substr(0, at);
    const size_t colon = credentials.find(':');
    if (colon != std::string_view::npos) user = percent_decoded(credentials.substr(0, colon));
    password = percent_decoded(credentials.substr(colon + 1));
  }
  read_number(cut_at(rest, rest.find('/')), database);
  // The colons of an IPv6 address are within brackets.
  read_number(cut_at(rest, rest.find(':', rest.find(']') + 1)), port);
  if (rest.starts_with('[') && rest.ends_with(']')) rest = rest.substr(1, rest.size() - 2);
  require(!rest.contains('?'));
  if (!rest.empty()) host = rest;
}

std::string Address::name() const {
  if (!socket_path.empty()) return printable(socket_path);
  return HostPort{printable(host), port}.text();
}

}  // namespace winnow
