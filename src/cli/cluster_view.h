// A cluster as its servers describe it. A failure throws std::runtime_error.
#pragma once

#include <string>
#include <string_view>

#include "cluster/slot_map.h"
#include "link/link.h"

namespace winnow::cli {

// A field of INFO or CLUSTER INFO; empty if it has none.
std::string field_of(const Reply& info, std::string_view name);

class ClusterView {
 public:
  // `server` is any of the cluster's, and has the credentials for all.
  explicit ClusterView(Address server);

  // The newest that it has seen.
  const cluster::SlotMap& map() const { return map_; }
  // Asks one server for its map, and gives that map's version.
  uint64_t consult(const std::string& address);
  // Asks every server that answers. Gives whether all of those have the newest.
  bool consult_all();
  // On a connection of its own, so that a server may restart between two calls.
  Reply call(const std::string& address, Words command) const;
  Reply call(const std::string& address, std::initializer_list<std::string_view> command) const {
    return call(address, Words(command));
  }

 private:
  uint64_t take_map(const Reply& reply, const std::string& from);

  Address server_;
  cluster::SlotMap map_;
};

}  // namespace winnow::cli
