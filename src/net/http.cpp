#include "net/http.h"

#include <boost/asio/post.hpp>
#include <boost/beast/core/basic_stream.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/empty_body.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>
#include <chrono>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "metrics/status_page.h"
#include "net/http_fields.h"

namespace winnow::net {
namespace {

namespace beast = boost::beast;
namespace http = beast::http;
using boost::system::error_code;
using Request = http::request<http::empty_body>;
using Response = http::response<http::string_body>;

constexpr std::chrono::seconds kRequestTimeout{10};
constexpr std::chrono::seconds kResponseTimeout{60};
// Beyond these the oldest is closed, so that silent connections cannot keep a probe out.
constexpr size_t kMaxUnreadRequests = 64;
// Nor can those that wait for a survey, or do not read it.
constexpr size_t kMaxSurveys = 192;

Response plain_text(http::status status, std::string body) {
  Response response(status, 11, std::move(body));
  response.set(http::field::content_type, "text/plain; version=0.0.4; charset=utf-8");
  response.set("X-Content-Type-Options", "nosniff");
  response.set(http::field::cache_control, "no-store");
  response.keep_alive(false);
  response.prepare_payload();
  return response;
}

Response page(std::string body) {
  Response response = plain_text(http::status::ok, std::move(body));
  response.set(http::field::content_type, "text/html; charset=utf-8");
  response.set("Content-Security-Policy",
               "default-src 'none'; style-src 'unsafe-inline'; img-src data:; form-action 'self'; "
               "frame-ancestors 'none'");
  return response;
}

// Empty if the request may see the names of keys.
std::optional<Response> refusal_of(const Request& request, const Settings& settings) {
  if (!settings.metrics_token.is_set()) {
    if (names_this_machine(request[http::field::host], settings.metrics_bind)) return std::nullopt;
    return plain_text(http::status::forbidden,
                      "Without metrics-token, the Host must be an address or localhost.\n");
  }
  const auto token = token_of(request[http::field::authorization]);
  if (token && settings.metrics_token.matches(*token)) return std::nullopt;
  Response response =
      plain_text(http::status::unauthorized,
                 "Send metrics-token as a bearer token, or as any user's password.\n");
  response.set(http::field::www_authenticate, R"(Basic realm="Winnow", charset="UTF-8")");
  response.insert(http::field::www_authenticate, R"(Bearer realm="Winnow")");
  return response;
}

// Empty if the answer needs a survey.
std::optional<Response> answer_at_once(const Request& request, std::string_view path,
                                       const ServerState& server) {
  if (path != "/" && path != "/metrics" && path != "/healthz" && path != "/readyz")
    return plain_text(http::status::not_found, "There are /, /metrics, /healthz and /readyz.\n");
  if (request.method() != http::verb::get && request.method() != http::verb::head) {
    Response response = plain_text(http::status::method_not_allowed, "Use GET.\n");
    response.set(http::field::allow, "GET, HEAD");
    return response;
  }
  if (path == "/readyz" && server.is_loading)
    return plain_text(http::status::service_unavailable, "loading\n");
  if (path == "/readyz" || path == "/healthz") return plain_text(http::status::ok, "ok\n");
  return refusal_of(request, server.settings);
}

}  // namespace

struct HttpService::Exchange : std::enable_shared_from_this<Exchange> {
  Exchange(Socket socket, EventLoop::Membership loop_membership)
      : stream(std::move(socket)), membership(std::move(loop_membership)) {}

  // On the event loop.
  void send(Response answer) {
    response = std::move(answer);
    if (request.method() == http::verb::head) response.body().clear();
    stream.expires_after(kResponseTimeout);
    http::async_write(stream, response, [self = shared_from_this()](error_code, size_t) {});
  }

  beast::basic_stream<Protocol, asio::io_context::executor_type> stream;
  EventLoop::Membership membership;
  beast::flat_buffer buffer;
  Request request;
  Response response;
  bool is_read = false;
};

void HttpService::serve(Socket socket, EventLoop::Membership membership) {
  const auto exchange = std::make_shared<Exchange>(std::move(socket), std::move(membership));
  std::erase_if(unread_, [](const std::weak_ptr<Exchange>& other) {
    return other.expired() || other.lock()->is_read;
  });
  if (unread_.size() == kMaxUnreadRequests) {
    unread_.front().lock()->stream.close();
    unread_.pop_front();
  }
  unread_.push_back(exchange);
  exchange->stream.expires_after(kRequestTimeout);
  http::async_read(
      exchange->stream, exchange->buffer, exchange->request,
      [this, exchange](error_code error, size_t) {
        exchange->is_read = true;
        if (!exchange->stream.socket().is_open() || error == http::error::end_of_stream) return;
        error ? exchange->send(plain_text(http::status::bad_request, error.message() + ".\n"))
              : route(exchange);
      });
}

void HttpService::route(const std::shared_ptr<Exchange>& exchange) {
  const std::string_view target = exchange->request.target();
  const std::string_view path = target.substr(0, target.find('?'));
  if (auto answer = answer_at_once(exchange->request, path, server_))
    return exchange->send(std::move(*answer));
  std::erase_if(surveys_, [](const std::weak_ptr<Exchange>& other) { return other.expired(); });
  if (surveys_.size() == kMaxSurveys)
    return exchange->send(plain_text(http::status::service_unavailable, "Too many requests.\n"));
  surveys_.push_back(exchange);
  surveyor_.post([this, path, target, exchange = exchange]() mutable {
    Response answer = path == "/" ? page(status_page(server_, query_value(target, "key")))
                                  : plain_text(http::status::ok, collector_.scrape());
    const auto loop = exchange->stream.get_executor();
    asio::post(loop, [exchange = std::move(exchange), answer = std::move(answer)]() mutable {
      exchange->send(std::move(answer));
    });
  });
}

}  // namespace winnow::net
