#include "cli/address.h"

#include <fmt/format.h>

#include <regex>
#include <stdexcept>

#include "base/numbers.h"
#include "base/percent_coding.h"
#include "base/text.h"

namespace winnow::cli {

void Address::set_url(std::string_view url) {
  if (url.starts_with("unix://")) {
    socket_path = url.substr(std::string_view("unix://").size());
    return;
  }
  const std::regex form(
      R"((?:redis|valkey)(s?)://(?:(?:([^:]*):)?(.*)@)?(?:\[(.+)\]|([^:/?]*))(?::(\d+))?(?:/(\d*))?)",
      std::regex::icase);
  std::match_results<std::string_view::const_iterator> parts;
  constexpr size_t kMaxUrlBytes = 4096;
  const bool matches =
      url.size() <= kMaxUrlBytes && std::regex_match(url.begin(), url.end(), parts, form);
  const auto given_port = parts[6].matched ? parse_integer<uint16_t>(parts.str(6)) : port;
  const auto given_database =
      parts[7].length() != 0 ? parse_integer<uint32_t>(parts.str(7)) : database;
  if (!matches || !given_port || !given_database) {
    throw std::runtime_error(
        "a URL is redis://[[user]:password@]host[:port][/db], the same with rediss://, or "
        "unix:///path");
  }
  has_tls |= parts[1].length() != 0;
  if (parts[2].matched) user = percent_decoded(parts.str(2));
  if (parts[3].matched) password = percent_decoded(parts.str(3));
  if (const std::string name = parts.str(4) + parts.str(5); !name.empty()) host = name;
  port = *given_port;
  database = *given_database;
}

std::string Address::name() const {
  if (!socket_path.empty()) return printable(socket_path);
  return host.find(':') == std::string::npos ? fmt::format("{}:{}", printable(host), port)
                                             : fmt::format("[{}]:{}", printable(host), port);
}

}  // namespace winnow::cli
