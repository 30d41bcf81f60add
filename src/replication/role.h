// What a server knows of its group, and keeps on disk. Servers are known by their addresses, as
// HostPort::text() gives them.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>

namespace winnow::replication {

using Addresses = std::set<std::string>;

// A primary's account of who may hold acknowledged writes. Its replicas keep a copy.
struct Roster {
  bool operator==(const Roster&) const = default;

  // Each promotion takes a higher one. 0 for a server that has never had a link.
  uint64_t term = 0;
  uint64_t version = 0;
  // Empty in the primary's own.
  std::string primary = {};
  // All that have been in sync in this term, and are not forgotten.
  Addresses replicas = {};
  // Each acknowledged write is on so many of them. With 0 the primary goes on alone.
  uint64_t quorum = 0;
  int64_t lease_millis = 0;
};

struct Role {
  bool operator==(const Role&) const = default;

  bool is_primary() const { return primary.empty(); }
  bool is_replica() const { return !is_primary() && !is_taking_over; }
  bool is_author() const { return roster.term != 0 && roster.primary.empty(); }
  bool is_superseded() const { return seen_term > roster.term; }
  // Whether another primary may still be acknowledging writes.
  bool has_rivals() const {
    return !rivals.empty() || (former.quorum != 0 && former.replicas.size() >= former.quorum);
  }

  void drop_spent_claims() {
    std::erase_if(claimants, [&](const auto& claim) {
      const auto given_up = withdrawn.find(claim.first);
      return claim.second <= roster.term ||
             (given_up != withdrawn.end() && claim.second <= given_up->second);
    });
    std::erase_if(withdrawn, [&](const auto& claim) { return claim.second <= roster.term; });
  }

  // Whom it follows, or did before it was told to take over.
  std::string primary;
  bool is_taking_over = false;
  // The replicaof setting at the last start. Only a change of it overrides `primary`.
  std::string configured;
  // It has followed `primary` since it was told to, so it expects the same data there.
  bool is_bound = false;
  // Its own, as its primary saw it.
  std::string address;
  Roster roster;
  // Those on a primary's roster that do not count yet. The others must learn of them first, or one
  // could take over in the belief that it has everything.
  Addresses newcomers;
  // It has been in sync, and still has all that it has confirmed since.
  bool is_witness = false;

  // It helps no primary of a lower term.
  uint64_t seen_term = 0;
  // Those that have set out to take over, with their terms.
  std::map<std::string, uint64_t> claimants;
  // Those that have since followed this server, with the terms that they have so given up.
  std::map<std::string, uint64_t> withdrawn;
  // It has begun to take over without being sure of every acknowledged write, for this reason.
  std::string doubt;

  // After a promotion, those that did not answer: servers that may lead by themselves, and the
  // replicas with which the former primary could.
  Addresses rivals;
  Roster former;
};

}  // namespace winnow::replication
