#include "net/http.h"

#include <boost/beast/core/basic_stream.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/empty_body.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>
#include <chrono>
#include <string>
#include <string_view>
#include <utility>

#include "metrics/collector.h"

namespace winnow::net {
namespace {

namespace beast = boost::beast;
namespace http = beast::http;
using boost::system::error_code;
using Request = http::request<http::empty_body>;
using Response = http::response<http::string_body>;

constexpr std::chrono::seconds kRequestTimeout{10};
constexpr std::chrono::seconds kResponseTimeout{60};

Response plain_text(http::status status, std::string body) {
  Response response(status, 11, std::move(body));
  response.set(http::field::content_type, "text/plain; version=0.0.4; charset=utf-8");
  response.set("X-Content-Type-Options", "nosniff");
  response.keep_alive(false);
  response.prepare_payload();
  return response;
}

bool is_authorized(const Request& request, const Password& token) {
  constexpr std::string_view kScheme = "bearer ";
  const std::string_view given = request[http::field::authorization];
  return !token.is_set() || (equals_ignoring_case(given.substr(0, kScheme.size()), kScheme) &&
                             token.matches(given.substr(kScheme.size())));
}

Response respond(const Request& request, ServerState& server) {
  const std::string_view target = request.target();
  if (target.substr(0, target.find('?')) != "/metrics") {
    return plain_text(http::status::not_found, "The metrics are at /metrics.\n");
  }
  if (request.method() != http::verb::get && request.method() != http::verb::head) {
    Response response = plain_text(http::status::method_not_allowed, "Use GET.\n");
    response.set(http::field::allow, "GET, HEAD");
    return response;
  }
  if (!is_authorized(request, server.settings.metrics_token)) {
    Response response =
        plain_text(http::status::unauthorized, "Send metrics-token as a bearer token.\n");
    response.set(http::field::www_authenticate, "Bearer");
    return response;
  }
  return plain_text(http::status::ok, scrape_metrics(server));
}

struct Exchange {
  beast::basic_stream<Protocol, asio::io_context::executor_type> stream;
  EventLoop::Membership membership;
  beast::flat_buffer buffer = {};
  Request request = {};
  Response response = {};
};

}  // namespace

void serve_http(Socket socket, ServerState& server, EventLoop::Membership membership) {
  const auto exchange = std::make_shared<Exchange>(
      Exchange{decltype(Exchange::stream)(std::move(socket)), std::move(membership)});
  exchange->stream.expires_after(kRequestTimeout);
  http::async_read(
      exchange->stream, exchange->buffer, exchange->request,
      [exchange, &server](error_code error, size_t) {
        if (error == beast::error::timeout || error == http::error::end_of_stream) return;
        exchange->response = error ? plain_text(http::status::bad_request, error.message() + ".\n")
                                   : respond(exchange->request, server);
        if (exchange->request.method() == http::verb::head) exchange->response.body().clear();
        exchange->stream.expires_after(kResponseTimeout);
        http::async_write(exchange->stream, exchange->response, [exchange](error_code, size_t) {});
      });
}

}  // namespace winnow::net
