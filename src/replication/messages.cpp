#include "replication/messages.h"

#include <fmt/format.h>

#include <array>
#include <nlohmann/json.hpp>
#include <ranges>
#include <utility>

#include "base/host_port.h"
#include "base/text.h"

namespace winnow::replication {

// NOLINTBEGIN(modernize-use-constraints,modernize-type-traits): the macro's own code.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Branch, id, start)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Place, lineage, position, acknowledged)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Roster, term, version, primary, replicas, quorum, lease_millis)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Role, primary, is_taking_over, configured, is_bound, address,
                                   roster, newcomers, is_witness, seen_term, claimants, withdrawn,
                                   doubt, rivals, former)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Standing, protocol, run_id, host, port, role, place,
                                   promise_millis, yields, has_accepted)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Welcome, address, roster, lineage, sends_snapshot)
// NOLINTEND(modernize-use-constraints,modernize-type-traits)

namespace {

constexpr size_t kMaxMessageBytes = size_t{1} << 20U;
constexpr int64_t kMaxMillis = 600'000;
constexpr size_t kDeliveryFields = 11;

void require(bool is_sound, const char* complaint) {
  if (!is_sound) throw std::runtime_error(complaint);
}

void check_address(const std::string& address) {
  require(address.empty() || HostPort::parse(address).has_value(), "an address is not HOST:PORT");
}

void check_millis(int64_t millis) {
  require(millis >= 0 && millis <= kMaxMillis, "a time is out of range");
}

void check(const Lineage& lineage) {
  require(std::ranges::is_sorted(lineage, {}, &Branch::start), "the branches are out of order");
}

void check(const Roster& roster) {
  check_address(roster.primary);
  std::ranges::for_each(roster.replicas, check_address);
  check_millis(roster.lease_millis);
}

void check(const Role& role) {
  std::ranges::for_each(std::array{role.primary, role.address}, check_address);
  std::ranges::for_each(std::views::keys(role.claimants), check_address);
  std::ranges::for_each(role.rivals, check_address);
  check(role.roster);
  check(role.former);
}

void check(const Standing& standing) {
  check(standing.role);
  check(standing.place.lineage);
  check_millis(standing.promise_millis);
}

void check(const Welcome& welcome) {
  check_address(welcome.address);
  check(welcome.roster);
  check(welcome.lineage);
}

}  // namespace

template <class Message>
std::string encode(const Message& message) {
  return nlohmann::json(message).dump();
}

template <class Message>
Message decode(std::string_view text) try {
  require(text.size() <= kMaxMessageBytes, "the message is too long");
  const auto json = nlohmann::json::parse(text);
  if (json.contains("protocol") && json["protocol"].get<int>() != Standing::kProtocol) {
    throw std::runtime_error(fmt::format("replication protocol {} meets protocol {}",
                                         json["protocol"].get<int>(), Standing::kProtocol));
  }
  auto message = json.get<Message>();
  check(message);
  return message;
} catch (const nlohmann::json::exception& error) {
  throw std::runtime_error(printable(error.what()));
}

template std::string encode(const Lineage&);
template std::string encode(const Roster&);
template std::string encode(const Role&);
template std::string encode(const Standing&);
template std::string encode(const Welcome&);
template Lineage decode(std::string_view);
template Roster decode(std::string_view);
template Role decode(std::string_view);
template Standing decode(std::string_view);
template Welcome decode(std::string_view);

void Delivery::write(resp::ReplyWriter& reply) const {
  reply.array(kDeliveryFields);
  reply.counts(std::array<uint64_t, kDeliveryFields - 2>{
      snapshot_bytes, origin, slice.file_position, slice.offset, has_more ? 1U : 0U, acknowledged,
      is_caught_up ? 1U : 0U, is_in_sync ? 1U : 0U, lease_millis});
  reply.bulk(roster);
  reply.bulk(slice.bytes);
}

Delivery Delivery::from(Reply reply) {
  std::vector<Reply>& fields = reply.elements;
  require(fields.size() == kDeliveryFields, "the answer to PULL has other fields");
  const auto number = [&](size_t i) { return static_cast<uint64_t>(fields[i].integer()); };
  check_millis(fields[8].integer());
  return {.snapshot_bytes = number(0),
          .origin = number(1),
          .slice = {number(2), number(3), std::move(fields[10].text)},
          .has_more = number(4) != 0,
          .acknowledged = number(5),
          .is_caught_up = number(6) != 0,
          .is_in_sync = number(7) != 0,
          .lease_millis = number(8),
          .roster = std::move(fields[9].text)};
}

}  // namespace winnow::replication
