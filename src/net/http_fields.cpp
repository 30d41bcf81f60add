#include "net/http_fields.h"

#include <algorithm>
#include <boost/archive/iterators/binary_from_base64.hpp>
#include <boost/archive/iterators/transform_width.hpp>
#include <boost/asio/ip/address.hpp>

#include "base/percent_coding.h"
#include "base/text.h"

namespace winnow::net {
namespace {

std::optional<std::string> from_base64(std::string_view text) try {
  namespace iterators = boost::archive::iterators;
  using Bytes =
      iterators::transform_width<iterators::binary_from_base64<std::string_view::const_iterator>, 8,
                                 6>;
  if (text.size() % 4 != 0) return std::nullopt;
  // The iterator reads the padding as zeros.
  std::string bytes{Bytes(text.begin()), Bytes(text.end())};
  bytes.resize(text.substr(0, text.find('=')).size() * 3 / 4);
  return bytes;
} catch (const boost::archive::iterators::dataflow_exception&) {
  return std::nullopt;
}

}  // namespace

std::optional<std::string> token_of(std::string_view authorization) {
  const size_t space = authorization.find(' ');
  if (space == std::string_view::npos) return std::nullopt;
  const std::string_view scheme = authorization.substr(0, space);
  const std::string_view credentials = authorization.substr(space + 1);
  if (equals_ignoring_case(scheme, "bearer")) return std::string(credentials);
  const auto pair = equals_ignoring_case(scheme, "basic") ? from_base64(credentials) : std::nullopt;
  const size_t colon = pair ? pair->find(':') : std::string::npos;
  return colon != std::string::npos ? std::optional(pair->substr(colon + 1)) : std::nullopt;
}

bool names_this_machine(std::string_view host, std::string_view own_names) {
  const std::string name = to_lower(host.starts_with('[') ? host.substr(1, host.find(']') - 1)
                                                          : host.substr(0, host.find(':')));
  boost::system::error_code is_no_address;
  boost::asio::ip::make_address(name, is_no_address);
  return !is_no_address || name.empty() || name == "localhost" || name.ends_with(".localhost") ||
         (' ' + to_lower(own_names) + ' ').contains(' ' + name + ' ');
}

std::string query_value(std::string_view target, std::string_view name) {
  const std::string query =
      '&' + std::string(target.substr(std::min(target.find('?'), target.size() - 1) + 1));
  const size_t start = query.find('&' + std::string(name) + '=');
  if (start == std::string::npos) return {};
  std::string value = query.substr(start + name.size() + 2);
  value.resize(std::min(value.size(), value.find('&')));
  std::ranges::replace(value, '+', ' ');
  return percent_decoded(value);
}

}  // namespace winnow::net
