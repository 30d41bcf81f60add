#include "replication/lineage.h"

#include <algorithm>
#include <cstddef>
#include <ranges>

#include "base/random.h"

namespace winnow::replication {
namespace {

constexpr size_t kMaxBranches = 1000;

uint64_t end_of(const Place& place, const Branch& branch) {
  const Branch* next = &branch + 1;
  return &branch == &place.lineage.back() ? place.position : std::min(next->start, place.position);
}

const Branch* find(const Place& place, const Branch& branch) {
  const auto found = std::ranges::find(place.lineage, branch.id, &Branch::id);
  return found == place.lineage.end() ? nullptr : &*found;
}

}  // namespace

Lineage branched(Lineage lineage, uint64_t position) {
  std::erase_if(lineage, [&](const Branch& branch) { return branch.start > position; });
  if (lineage.size() >= kMaxBranches) lineage.erase(lineage.begin());
  lineage.push_back({random_word(), lineage.empty() ? 0 : position});
  return lineage;
}

std::optional<uint64_t> shared_position(const Place& a, const Place& b) {
  for (const Branch& branch : std::views::reverse(a.lineage)) {
    if (const Branch* same = find(b, branch)) return std::min(end_of(a, branch), end_of(b, *same));
  }
  return std::nullopt;
}

bool lacks_writes_of(const Place& primary, const Place& other) {
  const auto shared = shared_position(primary, other);
  if (!shared || other.position == *shared) return false;
  return other.acknowledged > *shared ||
         std::ranges::any_of(other.lineage, [&](const Branch& branch) {
           return branch.start >= *shared && end_of(other, branch) > branch.start &&
                  find(primary, branch) == nullptr;
         });
}

}  // namespace winnow::replication
