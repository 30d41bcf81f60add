#include "winnow/trie.h"

#include <algorithm>
#include <array>
#include <bit>
#include <boost/container/small_vector.hpp>
#include <boost/container/static_vector.hpp>
#include <numeric>
#include <utility>

#include "base/allocation.h"
#include "base/text.h"
#include "structures/trie/nodes.h"
#include "winnow/prefetch.h"

namespace winnow {
namespace {

using trie::Branch;
using trie::branch_of;
using trie::fields_below;
using trie::is_leaf;
using trie::label_at;
using trie::Leaf;
using trie::leaf_of;
using trie::Link;
using trie::link_to;

constexpr size_t kEqual = SIZE_MAX;

// Where their labels first differ.
size_t first_difference(std::string_view a, std::string_view b) {
  const auto [in_a, in_b] = std::ranges::mismatch(a, b);
  return in_a == a.end() && in_b == b.end() ? kEqual : static_cast<size_t>(in_a - a.begin());
}

// Of the fields below `link`, one that has the longest start in common with `field`.
std::string_view nearest_field(Link link, std::string_view field) {
  while (!is_leaf(link)) {
    const Link* child = branch_of(link)->child_for(field);
    link = child != nullptr ? *child : branch_of(link)->children()[0];
  }
  return leaf_of(link)->field();
}

// Follows `field` through the branches before `position`, all of which have a child for it.
template <class Pass>
Link* descend(Link* link, std::string_view field, size_t position, Pass pass) {
  while (!is_leaf(*link) && branch_of(*link)->position < position) {
    Link* child = branch_of(*link)->child_for(field);
    pass(link, child);
    link = child;
  }
  return link;
}

size_t leaf_bytes(std::string_view field, std::string_view value) {
  return heap_size(sizeof(Leaf) + field.size() + value.size());
}

// The links that an ordered walk has yet to visit.
class Walk {
 public:
  void push(const Link* first, const Link* end) {
    if (first != end) rest_.emplace_back(first, end);
  }
  void push_children(Branch& branch, size_t first) {
    push(branch.children() + first, branch.children() + branch.size);
  }

  // 0 at the end. A branch comes before its children.
  Link next() {
    if (rest_.empty()) return 0;
    const Link link = *rest_.back().first++;
    if (rest_.back().first == rest_.back().second) {
      rest_.pop_back();
    } else {
      prefetch_line(branch_of(*rest_.back().first));
    }
    if (!is_leaf(link)) push_children(*branch_of(link), 0);
    return link;
  }

 private:
  boost::container::small_vector<std::pair<const Link*, const Link*>, 16> rest_;
};

// What comes after `start`, and `start` itself unless `skips_start`.
Walk walk_from(const Link& root, std::string_view start, bool skips_start) {
  Walk walk;
  const std::string_view nearest = nearest_field(root, start);
  const size_t position = first_difference(nearest, start);
  const Link* link = descend(
      const_cast<Link*>(&root), start, position, [&](const Link* passed, const Link* child) {
        walk.push(child + 1, branch_of(*passed)->children() + branch_of(*passed)->size);
      });
  if (!is_leaf(*link) && branch_of(*link)->position == position) {
    walk.push_children(*branch_of(*link), branch_of(*link)->place_of(label_at(start, position)));
  } else if (position == kEqual ? !skips_start : nearest > start) {
    walk.push(link, link + 1);
  }
  return walk;
}

// Most nodes lie within two cache lines.
void prefetch_node(Link link) {
  prefetch_line(branch_of(link));
  prefetch_line(branch_of(link + (is_leaf(link) ? 31 : 63)));
}

// For each field, the leaf that is nearest, or with `are_prefixes` the link that has all under it.
std::array<Link, Trie::kMaxBatch> descend_in_turns(Link root,
                                                   std::span<const std::string_view> fields,
                                                   bool are_prefixes) {
  std::array<Link, Trie::kMaxBatch> links;
  std::array<uint8_t, Trie::kMaxBatch> active;
  std::fill_n(links.begin(), fields.size(), root);
  std::iota(active.begin(), active.begin() + fields.size(), 0);
  for (size_t count = is_leaf(root) ? 0 : fields.size(); count != 0;) {
    for (const uint8_t i : std::span(active).first(std::exchange(count, 0))) {
      Branch& branch = *branch_of(links[i]);
      if (are_prefixes && branch.position >= fields[i].size()) continue;
      const size_t place = branch.place_of(label_at(fields[i], branch.position));
      links[i] = branch.children()[std::min<size_t>(place, branch.size - 1)];
      prefetch_node(links[i]);
      active[count] = i;
      count += is_leaf(links[i]) ? 0U : 1U;
    }
  }
  return links;
}

// A level at a time, the first fields below branches that are in the cache.
void prefetch_below(std::span<const Link> links, size_t fields) {
  constexpr size_t kMaxBranches = 8 * Trie::kMaxBatch;
  boost::container::static_vector<std::pair<Branch*, size_t>, kMaxBranches> queue;
  const auto open = [&](Link link, size_t wanted) {
    if (is_leaf(link) || queue.size() == kMaxBranches) return;
    Branch* branch = queue.emplace_back(branch_of(link), wanted).first;
    for (size_t i = 0; i < std::min<size_t>(wanted, branch->size); ++i)
      prefetch_node(branch->children()[i]);
  };
  for (const Link link : links) open(link, fields);
  for (size_t next = 0; next < queue.size();) {
    auto [branch, wanted] = queue[next++];
    for (size_t i = 0; i < branch->size && wanted != 0; ++i) {
      open(branch->children()[i], wanted);
      wanted -= std::min(wanted, fields_below(branch->children()[i]));
    }
  }
}

Status validate_branch(Branch& branch) {
  if (branch.size < 2 || branch.size > branch.capacity())
    return Error{"a branch has too few children or too many"};
  const std::string_view first = nearest_field(branch.children()[0], {});
  size_t fields = 0;
  for (size_t i = 0; i < branch.size; ++i) {
    const Link child = branch.children()[i];
    const std::string_view field = nearest_field(child, {});
    if (i != 0 && branch.labels()[i - 1] >= branch.labels()[i])
      return Error{"the labels are out of order"};
    if (label_at(field, branch.position) != branch.labels()[i] ||
        first_difference(first, field) < branch.position)
      return Error{"a field lies under the wrong label"};
    if (!is_leaf(child) && branch_of(child)->position <= branch.position)
      return Error{"a branch is no deeper than its parent"};
    fields += fields_below(child);
  }
  return fields == branch.fields ? Status{} : Error{"a count does not match the fields below it"};
}

}  // namespace

Trie::Trie(Trie&& other) noexcept
    : pool_(std::move(other.pool_)),
      root_(std::exchange(other.root_, 0)),
      leaf_bytes_(std::exchange(other.leaf_bytes_, 0)) {}

// It takes each branch apart from its last child, and keeps the way back in that child's place.
Trie::~Trie() {
  Link parent = 0;
  for (Link link = root_; link != 0;) {
    if (!is_leaf(link) && branch_of(link)->size != 0) {
      Link& child = branch_of(link)->children()[--branch_of(link)->size];
      link = std::exchange(child, std::exchange(parent, link));
      continue;
    }
    is_leaf(link) ? release_leaf(link) : pool_.release(&branch_of(link)->head);
    link = parent;
    if (link != 0) parent = branch_of(link)->children()[branch_of(link)->size];
  }
}

size_t Trie::size() const { return root_ != 0 ? fields_below(root_) : 0; }

Link Trie::make_leaf(std::string_view field, std::string_view value) {
  const size_t bytes = leaf_bytes(field, value);
  const Leaf sizes{static_cast<uint32_t>(field.size()), static_cast<uint32_t>(value.size())};
  // NOLINTNEXTLINE(clang-analyzer-cplusplus.PlacementNew): it supposes that the size can wrap.
  auto* leaf = new (::operator new(bytes)) Leaf(sizes);
  std::ranges::copy(value, std::ranges::copy(field, leaf->bytes()).out);
  leaf_bytes_ += bytes;
  return link_to(leaf);
}

void Trie::release_leaf(Link leaf) {
  leaf_bytes_ -= leaf_bytes(leaf_of(leaf)->field(), leaf_of(leaf)->value());
  ::operator delete(leaf_of(leaf));
}

// NOLINTNEXTLINE(bugprone-exception-escape)
Result<bool> Trie::set(std::string_view field, std::string_view value) noexcept {
  if (std::max({field.size(), value.size(), size() + 1}) > kMaxSize)
    return Error{"a trie's sizes must be below 2^32 - 1"};
  const Link leaf = make_leaf(field, value);
  if (root_ == 0) {
    root_ = leaf;
    return true;
  }
  const std::string_view nearest = nearest_field(root_, field);
  const size_t position = first_difference(nearest, field);
  const uint32_t added = position == kEqual ? 0 : 1;
  Link& link = *descend(&root_, field, position, [&](const Link* passed, const Link*) {
    branch_of(*passed)->fields += added;
  });
  if (position == kEqual) {
    release_leaf(std::exchange(link, leaf));
    return false;
  }
  Branch* branch = is_leaf(link) ? nullptr : branch_of(link);
  if (branch == nullptr || branch->position != position) {
    branch = Branch::make(pool_, 2, static_cast<uint32_t>(position),
                          static_cast<uint32_t>(fields_below(link)))
                 ->insert(pool_, label_at(nearest, position), link);
  }
  ++branch->fields;
  link = link_to(branch->insert(pool_, label_at(field, position), leaf));
  return true;
}

// NOLINTNEXTLINE(bugprone-exception-escape)
bool Trie::erase(std::string_view field) noexcept {
  if (!get(field)) return false;
  Link* parent = nullptr;
  Link* link = descend(&root_, field, kEqual, [&](Link* passed, const Link*) {
    --branch_of(*passed)->fields;
    parent = passed;
  });
  release_leaf(std::exchange(*link, 0));
  if (parent == nullptr) return true;
  Branch* branch = branch_of(*parent);
  const auto place = static_cast<size_t>(link - branch->children());
  if (branch->size > 2) {
    *parent = link_to(branch->remove(pool_, place));
  } else {
    *parent = branch->children()[1 - place];
    pool_.release(&branch->head);
  }
  return true;
}

// NOLINTNEXTLINE(bugprone-exception-escape)
std::optional<std::string_view> Trie::renew(std::optional<std::string_view> after) noexcept {
  boost::container::static_vector<Entry, kRenewedPerStep> entries;
  for_each("", after, [&](const Entry& entry) {
    entries.push_back(entry);
    return entries.size() < kRenewedPerStep;
  });
  std::optional<std::string_view> last;
  for (const Entry& entry : entries) {
    Link& link = *descend(&root_, entry.field, kEqual, [](const Link*, const Link*) {});
    if (can_leave_gaps(leaf_bytes(entry.field, entry.value)))
      release_leaf(std::exchange(link, make_leaf(entry.field, entry.value)));
    last = leaf_of(link)->field();
  }
  return last;
}

std::optional<std::string_view> Trie::get(std::string_view field) const {
  const Link* link = root_ != 0 ? &root_ : nullptr;
  while (link != nullptr && !is_leaf(*link)) link = branch_of(*link)->child_for(field);
  return link != nullptr && leaf_of(*link)->field() == field
             ? std::optional(leaf_of(*link)->value())
             : std::nullopt;
}

std::optional<Trie::Entry> Trie::longest_prefix_of(std::string_view text) const {
  if (root_ == 0) return std::nullopt;
  const size_t common = std::min(first_difference(nearest_field(root_, text), text), text.size());
  // A field that ends at a branch is its first child.
  Leaf* longest = nullptr;
  const auto consider = [&](Link link) {
    if (!is_leaf(link) && branch_of(link)->labels()[0] == 0) link = branch_of(link)->children()[0];
    if (is_leaf(link) && leaf_of(link)->field_size <= common) longest = leaf_of(link);
  };
  Link root = root_;
  consider(
      *descend(&root, text, common, [&](const Link* passed, const Link*) { consider(*passed); }));
  return longest != nullptr ? std::optional(Entry{longest->field(), longest->value()})
                            : std::nullopt;
}

size_t Trie::count(std::string_view prefix) const {
  if (root_ == 0 || !nearest_field(root_, prefix).starts_with(prefix)) return 0;
  Link root = root_;
  return fields_below(*descend(&root, prefix, prefix.size(), [](const Link*, const Link*) {}));
}

void Trie::for_each(std::string_view prefix, std::optional<std::string_view> after,
                    const std::function<bool(const Entry&)>& visit) const {
  if (root_ == 0) return;
  const bool skips_start = after && *after >= prefix;
  // Below `top` the fields are alike up to the prefix's length, so the first one tells for all.
  const Link* top = &root_;
  while (top != nullptr && !is_leaf(*top) && branch_of(*top)->position < prefix.size())
    top = branch_of(*top)->child_for(prefix);
  if (top == nullptr) return;
  Walk walk = skips_start ? walk_from(*top, *after, true) : Walk();
  if (!skips_start) walk.push(top, top + 1);
  bool is_first = true;
  for (Link next = walk.next(); next != 0; next = walk.next()) {
    if (!is_leaf(next)) continue;
    const Entry entry{leaf_of(next)->field(), leaf_of(next)->value()};
    if ((std::exchange(is_first, false) && !entry.field.starts_with(prefix)) || !visit(entry))
      return;
  }
}

void Trie::prefetch(std::span<const std::string_view> fields, size_t following) const {
  if (root_ == 0) return;
  const auto links = descend_in_turns(root_, fields, following > 1);
  if (following > 1) prefetch_below(std::span(links).first(fields.size()), following);
}

void Trie::get(std::span<const std::string_view> fields,
               std::optional<std::string_view>* values) const {
  std::fill_n(values, fields.size(), std::nullopt);
  if (root_ == 0) return;
  const auto links = descend_in_turns(root_, fields, false);
  for (size_t i = 0; i < fields.size(); ++i) {
    if (same_bytes(leaf_of(links[i])->field(), fields[i])) values[i] = leaf_of(links[i])->value();
  }
}

Status Trie::validate() const {
  const auto last = validate(std::nullopt, SIZE_MAX);
  return last ? Status{} : last.error();
}

Result<std::optional<std::string_view>> Trie::validate(std::optional<std::string_view> after,
                                                       size_t most) const {
  Walk walk = after && root_ != 0 ? walk_from(root_, *after, true) : Walk();
  if (!after && root_ != 0) walk.push(&root_, &root_ + 1);
  for (Link next = walk.next(); next != 0; next = walk.next()) {
    if (is_leaf(next) && --most == 0) return std::optional(leaf_of(next)->field());
    if (const Status valid = is_leaf(next) ? Status{} : validate_branch(*branch_of(next)); !valid)
      return valid.error();
  }
  return std::optional<std::string_view>();
}

}  // namespace winnow
