#include "cli/router.h"

#include <fmt/format.h>

#include <chrono>
#include <set>
#include <thread>
#include <utility>

#include "base/host_port.h"
#include "base/text.h"

namespace winnow::cli {
namespace {

constexpr std::string_view kMoved = "MOVED ";

Slot slot_in(std::string_view text) {
  return static_cast<Slot>(parse_integer<uint64_t>(text).value_or(0) % kSlotCount);
}

}  // namespace

// Redis puts no brackets around an IPv6 host.
Address with_endpoint(Address address, std::string_view endpoint) {
  const size_t colon = endpoint.rfind(':');
  const auto parts = endpoint.starts_with('[') || colon == std::string_view::npos
                         ? HostPort::parse(endpoint)
                         : HostPort::from(endpoint.substr(0, colon), endpoint.substr(colon + 1));
  if (!parts) throw std::runtime_error(fmt::format("'{}' is not HOST:PORT", printable(endpoint)));
  address.host = parts->host;
  address.port = parts->port;
  address.socket_path.clear();
  return address;
}

bool is_redirection(const Reply& reply) {
  return reply.is_error() && (reply.text.starts_with(kMoved) || reply.text.starts_with("TRYAGAIN"));
}

Router::Router(const Address& first) : address_(first), first_(first) {
  first_.send({"INFO", "cluster"});
  if (!first_.read().text.contains("cluster_enabled:1")) return;
  routes_.resize(kSlotCount);
  for (const Reply& range : first_.call({"CLUSTER", "SLOTS"}).elements) {
    const std::vector<Reply>& primary = range.elements.at(2).elements;
    const std::string endpoint = primary.at(0).text + ':' + primary.at(1).text;
    const std::string* name = &others_.try_emplace(endpoint).first->first;
    for (Slot slot = slot_in(range.elements[0].text); slot <= slot_in(range.elements[1].text);
         ++slot)
      routes_[slot] = name;
  }
}

Link& Router::link_to(const std::string& endpoint) {
  std::unique_ptr<Link>& link = others_[endpoint];
  if (!link) link = std::make_unique<Link>(with_endpoint(address_, endpoint));
  return *link;
}

void Router::send(Words head, Words rest) {
  if (routes_.empty()) return first_.send(head, rest);
  Sent sent{&link_for(slot_of(head[1])), {}};
  encode_command(head, rest, sent.command);
  sent.link->send_encoded(sent.command);
  sent_.push_back(std::move(sent));
}

// After a redirection, all that is under way is settled in its order before anything else is sent.
Reply Router::read(Flags flags) {
  if (routes_.empty()) return first_.read(flags);
  if (answered_.empty()) {
    answered_.push_back(sent_.front().link->read(flags));
    const size_t count = is_redirection(answered_.front()) ? sent_.size() : 1;
    for (size_t i = 1; i < count; ++i) answered_.push_back(sent_[i].link->read(flags));
    for (Reply& reply : answered_) {
      reply = follow(std::move(reply), std::move(sent_.front()));
      sent_.pop_front();
    }
  }
  Reply reply = std::move(answered_.front());
  answered_.pop_front();
  return reply;
}

Reply Router::follow(Reply reply, Words command) {
  Sent sent{&first_, {}};
  encode_command(command, {}, sent.command);
  return follow(std::move(reply), std::move(sent));
}

Reply Router::follow(Reply reply, Sent sent) {
  constexpr std::chrono::milliseconds kDelay{20};
  constexpr int kMaxAttempts = 500;
  for (int attempt = 0; is_redirection(reply) && attempt < kMaxAttempts; ++attempt) {
    if (attempt > 1) std::this_thread::sleep_for(kDelay);
    if (reply.text.starts_with(kMoved)) {
      const std::string where = reply.text.substr(kMoved.size());
      const std::string endpoint = where.substr(where.find(' ') + 1);
      sent.link = &link_to(endpoint);
      if (!routes_.empty())
        routes_[slot_in(where.substr(0, where.find(' ')))] = &others_.find(endpoint)->first;
    }
    sent.link->send_encoded(sent.command);
    reply = sent.link->read();
  }
  return reply;
}

std::vector<Link*> Router::links() {
  if (routes_.empty()) return {&first_};
  std::set<Link*> all;
  for (Slot slot = 0; slot < kSlotCount; ++slot) all.insert(&link_for(slot));
  return {all.begin(), all.end()};
}

}  // namespace winnow::cli
