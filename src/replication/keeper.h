// A primary's standing work, on the role's thread: it ends leases, closes hopeless links, and keeps
// the roster.
#pragma once

#include <cstdint>
#include <map>
#include <stop_token>
#include <string>
#include <vector>

#include "replication/node.h"

namespace winnow::replication {

class Keeper {
 public:
  explicit Keeper(Node& node) : node_(node) {}

  // Until the task is ended. Throws StorageError.
  void run(const std::stop_token& task);

 private:
  using Replicas = std::vector<InSyncSet::Replica>;

  void close_hopeless_links(const Replicas& replicas);
  Addresses gone_for_good(const Replicas& replicas, const std::stop_token& task);
  bool is_down(const std::string& address, const std::stop_token& task) const;

  Node& node_;
  // When each on the roster last had a link or a lease.
  std::map<std::string, int64_t> seen_at_;
};

}  // namespace winnow::replication
