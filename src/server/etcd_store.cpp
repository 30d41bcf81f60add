#include "server/etcd_store.h"

#include <fmt/format.h>
#include <openssl/evp.h>

#include <algorithm>
#include <atomic>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>
#include <mutex>
#include <nlohmann/json.hpp>
#include <optional>
#include <sstream>
#include <stdexcept>
#include <vector>

#include "base/host_port.h"
#include "base/numbers.h"
#include "link/byte_stream.h"

namespace winnow {
namespace {

namespace http = boost::beast::http;
using Json = nlohmann::json;

constexpr std::chrono::milliseconds kPatience{2000};
// A watch is made anew after this, since a silent one may also be broken.
constexpr std::chrono::milliseconds kWatchPatience{5000};
constexpr size_t kMaxShownBytes = 200;

auto* bytes_of(std::string& text) { return reinterpret_cast<unsigned char*>(text.data()); }

std::string to_base64(std::string bytes) {
  std::string text((bytes.size() / 3 * 4) + 5, '\0');
  text.resize(static_cast<size_t>(
      EVP_EncodeBlock(bytes_of(text), bytes_of(bytes), static_cast<int>(bytes.size()))));
  return text;
}

std::string from_base64(std::string text) {
  std::string bytes(text.size(), '\0');
  const int size = EVP_DecodeBlock(bytes_of(bytes), bytes_of(text), static_cast<int>(text.size()));
  const auto padding = std::ranges::count(text, '=');
  if (size < padding) throw std::runtime_error("a value is not base64");
  bytes.resize(static_cast<size_t>(size - padding));
  return bytes;
}

// One request, on a connection of its own.
class Exchange {
 public:
  Exchange(const Address& etcd, std::string_view path, const Json& request,
           const std::string& token, const std::stop_token& stop)
      : stream_(etcd, kPatience, stop) {
    const std::string body = request.dump(-1, ' ', false, Json::error_handler_t::replace);
    parser_.eager(true);
    require(stream_.write(fmt::format(
        "POST /v3/{} HTTP/1.1\r\nHost: {}\r\n{}Content-Type: application/json\r\n"
        "Content-Length: {}\r\n\r\n{}",
        path, HostPort{etcd.host, etcd.port}.text(),
        token.empty() ? "" : fmt::format("Authorization: {}\r\n", token), body.size(), body)));
  }

  Json answer() {
    while (!parser_.is_done()) require(read_some());
    require_success();
    return Json::parse(parser_.get().body());
  }

  // For an answer that goes on: waits for more lines. False after a silence.
  bool await_lines() {
    std::string& body = parser_.get().body();
    for (body.erase(0, body.rfind('\n') + 1); !body.contains('\n');) {
      if (parser_.is_done()) break;
      const auto error = read_some();
      if (error == boost::asio::error::timed_out && stream_.patience == kWatchPatience)
        return false;
      require(error);
    }
    require_success();
    if (parser_.is_done() || body.contains(R"("canceled":true)") || body.contains(R"({"error")"))
      throw std::runtime_error("the watch has ended");
    stream_.patience = kWatchPatience;
    return true;
  }

 private:
  static void require(ByteStream::ErrorCode error) {
    if (error) throw boost::system::system_error(error);
  }

  void require_success() const {
    if (parser_.get().result() == http::status::ok) return;
    const std::string& body = parser_.get().body();
    const Json json = Json::parse(body, nullptr, false);
    const std::string message = json.contains("message") ? json["message"].dump() : body;
    throw std::runtime_error(fmt::format("status {}: {}", parser_.get().result_int(),
                                         printable(message.substr(0, kMaxShownBytes))));
  }

  ByteStream::ErrorCode read_some() {
    ByteStream::ErrorCode error = stream_.append_some(input_);
    while (!error && !input_.empty() && !parser_.is_done())
      input_.erase(0, parser_.put(boost::asio::buffer(input_), error));
    return error == http::error::need_more ? ByteStream::ErrorCode() : error;
  }

  ByteStream stream_;
  std::string input_;
  http::response_parser<http::string_body> parser_;
};

class EtcdStore final : public cluster::MapStore {
 public:
  EtcdStore(const Settings& settings, std::vector<Address> members)
      : settings_(settings),
        members_(std::move(members)),
        key_(to_base64(fmt::format("/winnow/{}/map", settings.cluster_name))) {}

  Stored read(const std::stop_token& stop) override {
    Stored stored;
    with_any_member(stop, [&](const Address& etcd, const std::string& token) {
      const Json answer = Exchange(etcd, "kv/range", {{"key", key_}}, token, stop).answer();
      // Anything else that speaks JSON would seem to say that there is no map.
      std::ignore = answer.at("header");
      if (!answer.contains("kvs")) return;
      const Json& found = answer["kvs"].at(0);
      stored = {parse_integer<uint64_t>(found.at("mod_revision").get<std::string>()).value_or(1),
                from_base64(found.value("value", ""))};
    });
    return stored;
  }

  // If it is tried twice, the second try finds another revision.
  bool replace(uint64_t revision, const std::string& text, const std::stop_token& stop) override {
    const Json condition{{"key", key_},
                         {"target", "MOD"},
                         {"result", "EQUAL"},
                         {"mod_revision", std::to_string(revision)}};
    const Json put{{"request_put", {{"key", key_}, {"value", to_base64(text)}}}};
    const Json request{{"compare", Json::array({condition})}, {"success", Json::array({put})}};
    bool has_succeeded = false;
    with_any_member(stop, [&](const Address& etcd, const std::string& token) {
      has_succeeded =
          Exchange(etcd, "kv/txn", request, token, stop).answer().value("succeeded", false);
    });
    return has_succeeded;
  }

  void watch(const std::function<void()>& look, const std::stop_token& stop) override {
    std::optional<Exchange> events;
    with_any_member(stop, [&](const Address& etcd, const std::string& token) {
      events.emplace(etcd, "watch", Json{{"create_request", {{"key", key_}}}}, token, stop);
      events->await_lines();
    });
    const size_t member = preferred_;
    // A member that is cut off from the others still takes watches, but no reads.
    for (look(); member == preferred_ && await_lines(*events);) look();
  }

 private:
  static bool await_lines(Exchange& events) try {
    return events.await_lines();
  } catch (const std::runtime_error&) {
    return false;
  }

  // A token expires, so a failure with one that was kept is no verdict on the member.
  template <class Use>
  void with_any_member(const std::stop_token& stop, Use use) {
    std::string complaint;
    bool has_failed = false;
    const size_t first = preferred_;
    for (size_t i = 0; i < members_.size() && !stop.stop_requested();) {
      const size_t index = (first + i) % members_.size();
      std::string token = has_failed ? "" : kept_token();
      const bool was_kept = !token.empty();
      try {
        if (!was_kept && !settings_.etcd_user.empty()) token = sign_in(members_[index], stop);
        use(members_[index], token);
        keep_token(token);
        preferred_ = index;
        return;
      } catch (const boost::system::system_error& error) {
        complaint = error.code().message();
      } catch (const std::exception& error) {
        complaint = printable(error.what());
      }
      complaint = fmt::format("etcd at {}: {}", members_[index].name(), complaint);
      has_failed = true;
      if (!was_kept) ++i;
    }
    throw std::runtime_error(stop.stop_requested() ? "the server is stopping" : complaint);
  }

  std::string sign_in(const Address& etcd, const std::stop_token& stop) const {
    const Json request{{"name", settings_.etcd_user}, {"password", settings_.etcd_password.get()}};
    return printable(Exchange(etcd, "auth/authenticate", request, {}, stop)
                         .answer()
                         .at("token")
                         .get<std::string>());
  }

  std::string kept_token() {
    const std::scoped_lock lock(mutex_);
    return token_;
  }
  void keep_token(const std::string& token) {
    const std::scoped_lock lock(mutex_);
    token_ = token;
  }

  const Settings& settings_;
  const std::vector<Address> members_;
  const std::string key_;
  std::atomic<size_t> preferred_ = 0;
  std::mutex mutex_;
  std::string token_;
};

Result<Address> address_of(std::string_view url, const Settings& settings) {
  Address address;
  address.has_tls = url.starts_with("https://");
  if (address.has_tls || url.starts_with("http://")) url.remove_prefix(url.find("//") + 2);
  if (url.ends_with('/')) url.remove_suffix(1);
  const auto parts = HostPort::parse(url);
  if (!parts) return Error{"cluster-etcd must list URLs such as http://10.0.0.1:2379"};
  address.host = parts->host;
  address.port = parts->port;
  address.ca_file = settings.etcd_ca_cert_file;
  address.cert_file = settings.etcd_cert_file;
  address.key_file = settings.etcd_key_file;
  return address;
}

}  // namespace

Result<std::unique_ptr<cluster::MapStore>> make_etcd_store(const Settings& settings) {
  std::string list = settings.etcd_urls;
  std::ranges::replace(list, ',', ' ');
  std::istringstream urls(list);
  std::vector<Address> members;
  // At least one, so that an empty list is refused.
  for (std::string url; urls >> url || members.empty();) {
    const auto address = address_of(url, settings);
    if (!address) return address.error();
    members.push_back(*address);
  }
  return std::make_unique<EtcdStore>(settings, std::move(members));
}

}  // namespace winnow
