#include "replication/admission.h"

#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <mutex>

namespace winnow::replication {
namespace {

void require_primary(const Role& role) {
  if (role.is_taking_over) throw std::runtime_error("this server is still taking over");
  if (!role.is_primary())
    throw std::runtime_error(fmt::format("this server is a replica: follow {}", role.primary));
}

void found_group(Node& node) {
  static std::mutex founding;
  const std::scoped_lock lock(founding);
  node.storage.keep_backlog();
  if (node.place().lineage.empty()) node.set_lineage(branched({}, 0));
  node.update([](Role& role) {
    require_primary(role);
    if (role.roster.term == 0) role.roster.term = ++role.seen_term;
  });
}

// A replica that comes back by itself may hold the only copy: this server may have started on an
// empty disk, or an old one.
void refuse_if_data_is_lost(Node& node, const Standing& theirs, const std::string& address) {
  const Place ours = node.place();
  const bool is_lost = shared_position(ours, theirs.place)
                           ? theirs.role.roster.term >= node.role().roster.term &&
                                 lacks_writes_of(ours, theirs.place)
                           : !theirs.place.lineage.empty();
  const std::string accuser = node.accuser();
  if (!theirs.role.is_bound || !is_lost) return accuser == address ? node.set_accuser({}) : void();
  if (accuser.empty())
    spdlog::error("Serving nothing: replica {} has writes that this server has lost", address);
  node.set_accuser(accuser.empty() ? address : accuser);
  throw std::runtime_error(
      "the primary has lost writes that this replica has. Promote a replica, or repeat REPLICAOF "
      "here to discard them");
}

// A server that follows this one leads nobody, though others may still tell of its claim.
void take_in(Role& role, const Role& theirs, const std::string& address) {
  role.seen_term = std::max(role.seen_term, theirs.seen_term);
  for (const auto& [claimant, term] : theirs.claimants)
    role.claimants[claimant] = std::max(role.claimants[claimant], term);
  if (!theirs.is_author() && theirs.roster.primary != theirs.primary)
    role.claimants.emplace(theirs.roster.primary, theirs.roster.term);
  role.withdrawn[address] = std::max(role.withdrawn[address], theirs.seen_term);
  role.drop_spent_claims();
}

void cross_off(Node& node, Role& role, const Role& theirs, const std::string& address) {
  // Its replicas may have known the former primary by another name.
  const bool was_primary = theirs.is_author() && theirs.roster.term == role.former.term;
  for (const std::string& name : {address, was_primary ? role.former.primary : theirs.address}) {
    role.rivals.erase(name);
    role.former.replicas.erase(name);
    if (role.former.primary == name) role.former.quorum = 0;
  }
  // The rival's own lease, and one that it gave at the end of that.
  node.serve_no_sooner_than(lease_nanos() + (2 * role.former.lease_millis * kNanosPerMilli));
}

// If the old address still has a link, this one runs on a copy of that one's directory.
void note_move(Node& node, Role& role, const std::string& from, const std::string& to) {
  const auto is_linked = [&](const InSyncSet::Replica& one) {
    return one.address == from && one.link != 0;
  };
  if (std::ranges::any_of(node.replicas.replicas(), is_linked)) return;
  for (Addresses* addresses : {&role.roster.replicas, &role.newcomers}) {
    if (addresses->erase(from) != 0) addresses->insert(to);
  }
}

}  // namespace

void admit_replica(Node& node, const Standing& theirs, const std::string& address) {
  require_primary(node.role());
  found_group(node);
  refuse_if_data_is_lost(node, theirs, address);
  const bool is_of_group = theirs.role.is_bound || shared_position(node.place(), theirs.place);
  // The degradation comes first, since taking the replica in may open the gate.
  Role prospect = node.role();
  if (is_of_group) take_in(prospect, theirs.role, address);
  const bool goes_on = prospect.claimants.empty() || node.min_replicas() == 0;
  if (goes_on && lacks_writes_of(node.place(), theirs.place)) {
    spdlog::warn("{} has acknowledged writes that this server lacks: {} filters are degraded",
                 address, node.degrade_filters());
  }
  node.update([&](Role& role) {
    require_primary(role);
    if (is_of_group) take_in(role, theirs.role, address);
  });
  if (!goes_on || node.role().is_superseded())
    throw std::runtime_error("another server has taken over from this one");
}

void settle_in(Node& node, const Role& theirs, const std::string& address) {
  node.update([&](Role& role) {
    if (!role.is_primary()) return;
    if (role.has_rivals()) cross_off(node, role, theirs, address);
    if (theirs.is_bound && theirs.address != address)
      note_move(node, role, theirs.address, address);
  });
}

Standing answer_claim(Node& node, const Standing& theirs, const std::string& address) {
  if (theirs.run_id == node.run_id) throw std::runtime_error("this server is the claimant");
  // One of the two may have lost its data, and with it the proof that they belong together.
  const Place place = node.place();
  const bool may_be_of_group =
      node.role().roster.term != 0 &&
      (place.lineage.empty() || theirs.place.lineage.empty() || !node.accuser().empty());
  if (!may_be_of_group && !shared_position(place, theirs.place) &&
      !node.role().claimants.contains(address))
    throw std::runtime_error("this server is not of the claimant's group");
  const uint64_t term = theirs.role.seen_term;
  bool is_accepted = false;
  node.update([&](Role& role) {
    const auto earlier = role.claimants.find(address);
    is_accepted =
        term > role.seen_term ||
        (term == role.seen_term && earlier != role.claimants.end() && earlier->second == term);
    if (is_accepted) role.claimants[address] = role.seen_term = term;
  });
  if (is_accepted) {
    spdlog::warn("{} is taking over as primary", address);
    node.set_accuser({});
    node.interrupt();
    node.await_link();
    if (node.role().is_primary()) node.await_commands();
  }
  Standing ours = node.standing();
  ours.has_accepted = is_accepted;
  ours.role.claimants.erase(address);
  return ours;
}

}  // namespace winnow::replication
