#include "replication/inquiry.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <functional>
#include <ranges>
#include <tuple>
#include <utility>

namespace winnow::replication {
namespace {

// By address. This server is among them under its own, which may be empty.
using Holders = std::map<std::string, const Standing*>;

// False for a server whose data is not of this group, or is a primary's that has lost some.
bool is_holder(const Standing& other, const Standing& own) {
  if (other.place.lineage.empty()) return false;
  if (own.place.lineage.empty()) return true;
  return shared_position(other.place, own.place) &&
         !(other.role.is_author() && lacks_writes_of(other.place, own.place));
}

Holders holders_among(const Standing& own, const Answers& answers) {
  Holders holders;
  if (is_holder(own, own)) holders.emplace(own.role.address, &own);
  for (const auto& [address, answer] : answers) {
    if (is_holder(answer, own)) holders.emplace(address, &answer);
  }
  return holders;
}

// Those that may have led since the roster was made, and must speak for themselves.
Addresses possible_leaders(const Standing& own, const Holders& holders, const Roster& roster) {
  Addresses leaders;
  const auto add_claimants = [&](const Standing& standing) {
    for (const auto& [claimant, term] : standing.role.claimants) {
      if (term > roster.term) leaders.insert(claimant);
    }
  };
  add_claimants(own);
  for (const Standing* holder : std::views::values(holders)) add_claimants(*holder);
  // It has had no replica in sync, so nothing fences it.
  if (roster.replicas.empty()) leaders.insert(roster.primary);
  return leaders;
}

// Its lineage is the newest too. The author's own copy wins a tie.
Holders::value_type newest_of(const Holders& holders, const Standing& own) {
  if (holders.empty()) return {own.role.address, &own};
  return *std::ranges::max_element(holders, {}, [](const auto& holder) {
    const Role& role = holder.second->role;
    return std::tuple(role.roster.term, role.roster.version, role.is_author());
  });
}

std::pair<std::string, uint64_t> furthest_of(const Holders& holders, const Standing& own,
                                             Place newest) {
  newest.position = UINT64_MAX;
  const auto is_on_it = [&](const Standing& standing) {
    return shared_position(newest, standing.place) == standing.place.position;
  };
  std::pair<std::string, uint64_t> furthest{{}, is_on_it(own) ? own.place.position : 0};
  for (const auto& [address, holder] : holders) {
    if (is_on_it(*holder) && holder->place.position > furthest.second)
      furthest = {address, holder->place.position};
  }
  return furthest;
}

}  // namespace

Inquiry::Inquiry(const Standing& own, const Answers& answers) {
  const Holders holders = holders_among(own, answers);
  const auto [newest_address, newest] = newest_of(holders, own);
  roster = newest->role.roster;
  const bool has_author = newest->role.is_author() && !holders.empty();
  if (newest->role.is_author()) roster.primary = newest_address;
  std::tie(source, position) = furthest_of(holders, own, newest->place);

  const auto is_silent = [&](const std::string& address) {
    return address != own.role.address && !answers.contains(address);
  };
  const auto is_witness = [&](const std::string& address) {
    return holders.contains(address) && holders.at(address)->role.is_witness;
  };
  former = roster;
  std::erase_if(former.replicas, std::not_fn(is_silent));
  const auto witnesses = static_cast<uint64_t>(std::ranges::count_if(roster.replicas, is_witness));
  rivals = possible_leaders(own, holders, roster);
  // With so few here, one of the others may have taken over unknown to the primary.
  const bool has_quorum = witnesses >= roster.quorum;
  if (has_author && (!has_quorum || witnesses == 0)) rivals.insert_range(roster.replicas);
  std::erase_if(rivals, std::not_fn(is_silent));
  silent = former.replicas;
  silent.insert_range(rivals);
  const bool is_primary_silent = !newest->role.is_author() && is_silent(roster.primary);
  if (is_primary_silent) silent.insert(roster.primary);
  if (!is_primary_silent) former.quorum = 0;

  const bool has_primary_yielded = has_author && (newest->yields || newest == &own) && has_quorum;
  const auto impostor = answers.find(roster.primary);
  if (!rivals.empty()) {
    doubt = fmt::format("{} may have led since, and did not answer", fmt::join(rivals, " and "));
  } else if (holders.empty()) {
    doubt = "no server that answered has the primary's data";
  } else if (impostor != answers.end() && !has_author && impostor->second.role.is_primary() &&
             impostor->second.role.roster.quorum == 0 && impostor->second.place.position != 0) {
    doubt = "the primary has lost its data, and may have taken writes since";
  } else if (!has_primary_yielded && roster.quorum == 0) {
    doubt = "the primary acknowledged writes without waiting for a replica";
  } else if (!has_primary_yielded && roster.replicas.size() - witnesses >= roster.quorum) {
    doubt = fmt::format("only {} of {} replicas could answer for their data", witnesses,
                        roster.replicas.size());
  }

  if (is_primary_silent) {
    wait_millis = own.promise_millis;
    for (const Standing& answer : std::views::values(answers))
      wait_millis = std::max(wait_millis, answer.promise_millis);
  }
  if (!former.replicas.empty()) wait_millis += roster.lease_millis;
}

}  // namespace winnow::replication
