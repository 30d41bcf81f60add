#include "metrics/survey.h"

#include <algorithm>
#include <map>
#include <memory>
#include <tuple>
#include <utility>

#include "base/xxh3.h"
#include "keyspace/key_access.h"

namespace winnow {
namespace {

struct Rank {
  Concern concern;
  double bytes;
  // Equal instances keep their order from one survey to the next, and so their series.
  uint64_t name_hash;
};

bool is_larger(const Rank& a, const Rank& b) {
  return std::tie(a.bytes, a.name_hash) > std::tie(b.bytes, b.name_hash);
}

bool is_graver(const Rank& a, const Rank& b) {
  return a.concern != b.concern ? a.concern < b.concern : is_larger(a, b);
}

// The first few by some order.
class Shortlist {
 public:
  using Order = bool (*)(const Rank&, const Rank&);
  using Members = std::multimap<Rank, Instance, Order>;

  Shortlist(size_t places, Order order) : places_(places), members_(order) {}

  bool wants(const Rank& rank) const {
    return members_.size() < places_ ||
           (places_ != 0 && members_.key_comp()(rank, members_.rbegin()->first));
  }
  // Gives the one that has no place now, if there is one.
  Members::node_type offer(Members::node_type member) {
    if (member) members_.insert(std::move(member));
    return members_.size() > places_ ? members_.extract(std::prev(members_.end()))
                                     : Members::node_type();
  }
  Members& members() { return members_; }

 private:
  size_t places_;
  Members members_;
};

}  // namespace

Concern urgency_of(const Instance& instance) {
  const Concern gravest = instance.gravest_concern();
  return instance.has(Concern::kRebuilding) ? std::min(gravest, Concern::kRebuildStalled) : gravest;
}

Survey take_survey(Keyspace& keyspace, size_t max_listed, std::string_view part_of_name) {
  Survey survey;
  Shortlist largest(max_listed / 2, is_larger);
  Shortlist gravest(max_listed - (max_listed / 2), is_graver);
  std::map<uint8_t, Instance> sums;
  const auto add_to_sum = [&](const Instance& instance) {
    Instance& sum = sums[instance.type->id];
    sum.type = instance.type;
    sum.add(instance);
  };
  InstanceReader reader;
  KeyAccess(keyspace, unix_millis()).for_each_value([&](const Entry& entry) {
    if (!entry.key().contains(part_of_name) || !keyspace.slots().shows(entry.key())) return;
    Instance instance = reader.read(entry);
    const Rank rank{urgency_of(instance), instance[Figure::kMemoryBytes], xxh3_64(entry.key())};
    for (auto i = static_cast<size_t>(rank.concern); i < kConcerns; ++i)
      survey.concerns[i] += instance.has(static_cast<Concern>(i)) ? 1U : 0U;
    if (!largest.wants(rank) && !gravest.wants(rank)) return add_to_sum(instance);
    instance.label = key_label(entry.key());
    largest.members().emplace(rank, std::move(instance));
    if (const auto dropped = gravest.offer(largest.offer({}))) add_to_sum(dropped.mapped());
  });
  gravest.members().merge(largest.members());
  survey.listed.reserve(gravest.members().size());
  for (auto& [rank, instance] : gravest.members()) survey.listed.push_back(std::move(instance));
  for (auto& [id, sum] : sums) survey.rest.emplace_back(std::move(sum)).label = kRestLabel;
  return survey;
}

}  // namespace winnow
