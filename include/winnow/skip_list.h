// An ordered set with ranks: Pugh's skip list, with many keys to a node.
//
// Level 0 has every key, and each key of a level rises to the next by chance. A node is the run of
// one level's keys from one that rose to the next that did. So a search reads one node a level, and
// a node needs no link but the one from above. Beside each link is its span: the count of keys
// below.
//
// The chances are drawn from the seed and never from a key. A node that gets too long anyway lets
// its middle key rise, so no choice of inserts and erases makes a search slow. A small set is one
// node. Const members may run beside each other. If memory runs out, the process ends.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <utility>
#include <vector>

#include "winnow/node_pool.h"
#include "winnow/result.h"
#include "winnow/skip_list_census.h"
#include "winnow/skip_node.h"

namespace winnow {

struct SkipListParams {
  // That a key rises one more level. It is clamped to [0, 0.5].
  double probability = 1.0 / 32;
  uint64_t seed = 0;
};

// Where a search ended, with a byte for each level. A list that has changed since checks it, and
// searches again if it is wrong.
using SkipListHint = uint64_t;

template <class Key, class Less = std::less<>>
class SkipList {
 public:
  static constexpr size_t kMaxSize = UINT32_MAX;
  static constexpr size_t kMaxBatch = 64;

  explicit SkipList(SkipListParams params = {}, Less less = {})
      : less_(std::move(less)),
        random_(params.seed),
        rise_below_(static_cast<uint32_t>(
            (params.probability > 0 ? std::min(params.probability, 0.5) : 0) * 0x1p32)) {}
  SkipList(SkipList&& other) noexcept
      : less_(std::move(other.less_)),
        pool_(std::move(other.pool_)),
        root_(std::exchange(other.root_, nullptr)),
        random_(other.random_),
        rise_below_(other.rise_below_),
        size_(std::exchange(other.size_, 0)) {}
  SkipList& operator=(SkipList&&) = delete;
  ~SkipList() {
    if (root_ != nullptr) Node::release_tree(pool_, root_);
  }

  // This one is empty.
  void copy_from(const SkipList& other) {
    if (other.root_ != nullptr) root_ = Node::copy_tree(pool_, *other.root_);
    size_ = other.size_;
  }

  size_t size() const { return size_; }
  const NodePool& pool() const { return pool_; }

  // False if the key is there already, or the list has kMaxSize keys.
  bool insert(Key key, SkipListHint hint = 0) noexcept {  // NOLINT(bugprone-exception-escape)
    if (size_ == kMaxSize) return false;
    if (root_ == nullptr) root_ = Node::make(pool_, 0, 1);
    const uint32_t height = draw_height();
    const Key* next = after_hint(hint, 1);
    const bool is_right = next != nullptr && less_(next[-1], key) && less_(key, *next);
    const size_t position = insert_below(root_, key, height, is_right ? hint : hint_if_last(key));
    if (position == kNowhere) return false;
    ++size_;
    // The top level is full before one is put above it, so the height follows the size.
    if (height > root_->level && root_->size > kFlatKeys) {
      add_level();
      raise(root_, 0, position);
    }
    mend_root();
    return true;
  }

  // `Less` compares a probe with a key, both ways. False if no key equals it.
  template <class Probe>
  bool erase(const Probe& probe,
             SkipListHint hint = 0) noexcept {  // NOLINT(bugprone-exception-escape)
    const Key* next = after_hint(hint, 0);
    if (next != nullptr && step_of(hint, 0) > 1 && !less_(probe, next[-1]) &&
        !less_(next[-1], probe)) {
      erase_at(hint);
    } else if (root_ == nullptr || !erase_below(root_, probe)) {
      return false;
    }
    --size_;
    mend_root();
    return true;
  }

  // The list has the ranks [first, end). They go from the back, a node's run at a time.
  void erase_ranks(size_t first, size_t end) noexcept {  // NOLINT(bugprone-exception-escape)
    while (first < end) {
      const size_t count = erase_run(root_, end - 1, end - first);
      size_ -= static_cast<uint32_t>(count);
      end -= count;
      count != 0 ? mend_root() : static_cast<void>(erase(Key(at(--end))));
    }
  }

  // Puts the key in the place of the one that equals it, which is there.
  void replace(const Key& key) {
    const auto is_not_above = [&](const Key& other) { return !less_(key, other); };
    Node* node = root_;
    for (bool has_risen = false; node->level != 0;) {
      const size_t child = node->child_for(is_not_above);
      has_risen = has_risen || (child != 0 && !less_(node->keys()[child], key));
      if (has_risen) node->keys()[child] = key;
      node = node->children()[child];
    }
    node->keys()[node->count_before(is_not_above) - 1] = key;
  }

  // Both give null if there is no such key. A pointer to a key lasts until the list changes.
  template <class Probe>
  const Key* find(const Probe& probe) const {
    const Key* last = last_not_above(probe);
    return last != nullptr && !less_(*last, probe) ? last : nullptr;
  }
  template <class Probe>
  const Key* last_not_above(const Probe& probe) const {
    if (root_ == nullptr) return nullptr;
    const auto is_not_above = [&](const Key& key) { return !less_(probe, key); };
    const Node* node = root_;
    while (node->level != 0) node = node->descend(node->child_for(is_not_above));
    const size_t after = node->count_before(is_not_above);
    return after != 0 ? &node->keys()[after - 1] : nullptr;
  }

  // How many keys `is_before` holds for. They are the lowest ones.
  template <class IsBefore>
  size_t count_before(IsBefore is_before) const {
    if (root_ == nullptr) return 0;
    size_t rank = 0;
    const Node* node = root_;
    while (node->level != 0) {
      const size_t child = node->child_for(is_before);
      const Node* next = node->descend(child);
      rank += node->span_of(0, child);
      node = next;
    }
    return rank + node->count_before(is_before);
  }
  template <class Probe>
  size_t rank_of(const Probe& probe) const {
    return count_before([&](const Key& key) { return less_(key, probe); });
  }

  // Of the keys that are not above a probe.
  struct Found {
    // Null if there is none.
    const Key* last;
    // Only with kCounts.
    size_t count;
    // For inserting or erasing the probe.
    SkipListHint hint;
  };
  // Searches for up to kMaxBatch probes in turns, so that their cache misses overlap. A comparison
  // that must wait for other memory can say so: must_wait(probe, key) prefetches, and gives true.
  template <bool kCounts, class Probe, class MustWait>
  void search(std::span<const Probe> probes, Found* found, MustWait must_wait) const {
    std::array<Search, kMaxBatch> all;
    const std::span<Search> searches = std::span(all).first(probes.size());
    std::fill_n(found, probes.size(), Found{});
    if (root_ == nullptr) return;
    for (Search& search : searches) search.node = root_;
    for (size_t level = root_->level + size_t{1}; level-- != 0;) {
      search_nodes(probes, searches, must_wait);
      for (size_t i = 0; i < searches.size(); ++i) {
        const Node* node = searches[i].node;
        const size_t passed = searches[i].first - (level != 0 ? 1U : 0U);
        if (level != 0) searches[i].node = node->descend(passed);
        if (level == 0 && passed != 0) found[i].last = &node->keys()[passed - 1];
        if (kCounts) found[i].count += node->span_of(0, passed);
        found[i].hint = (found[i].hint << 8U) | passed;
      }
    }
  }
  void prefetch_top() const {
    prefetch_lines(root_, sizeof(Node) + (std::min<size_t>(size_, kFlatKeys / 2) * sizeof(Key)));
  }

  // The list is not empty.
  const Key& back() const {
    const Node* node = root_;
    while (node->level != 0) node = node->children()[node->size - 1];
    return node->keys()[node->size - 1];
  }
  // The rank is below size().
  const Key& at(size_t rank) const {
    const Node* node = root_;
    while (node->level != 0) node = node->descend(node->child_at(rank));
    return node->keys()[rank];
  }

  // Passes the keys of the ranks [first, end) to visit(), in order, a std::span at a time.
  template <class Visit>
  void for_each_run(size_t first, size_t end, Visit visit) const {
    if (first < std::min(end, size()))
      visit_below<false>(*root_, first, std::min(end, size()), visit);
  }
  // The same, but the last run comes first. Each is still in order.
  template <class Visit>
  void for_each_run_reversed(size_t first, size_t end, Visit visit) const {
    if (first < std::min(end, size()))
      visit_below<true>(*root_, first, std::min(end, size()), visit);
  }

  // It reads no node of level 0.
  void add_to(SkipListCensus& census) const {
    census.pool_used_bytes += pool_.used_bytes();
    census.pool_bytes += pool_.memory_bytes();
    if (root_ == nullptr) return;
    count_in(census.keys_by_level, 0, size_);
    if (root_->level == 0)
      return count_in(census.keys_by_comparisons, comparisons_among(size_), size_);
    count_below(*root_, 0, census);
    // A level's first link has no key.
    for (size_t level = 1; level <= root_->level; ++level) --census.keys_by_level[level];
  }

  // Calls visit(level, keys, spans) for each node, in order, the top level first. Level 0 has no
  // spans. Above it, a level's first link has a span but no key.
  template <class Visit>
  void for_each_node(Visit visit) const {
    for (std::vector<const Node*> nodes(root_ != nullptr ? 1 : 0, root_); !nodes.empty();) {
      std::vector<const Node*> below;
      for (const Node* node : nodes) {
        const size_t links = node->level != 0 ? node->size : 0;
        visit(node->level,
              std::span(node->keys(), node->size).subspan(links != 0 && below.empty() ? 1 : 0),
              std::span(node->spans(), links));
        below.insert(below.end(), node->children(), node->children() + links);
      }
      nodes.swap(below);
    }
  }

  // Checks the order, the links and the spans of the nodes that hold the ranks [first, end], and
  // names what is broken.
  Status validate(size_t first = 0, size_t end = kMaxSize) const {
    if (root_ == nullptr) return size_ == 0 ? Status{} : Error{"the size does not match the keys"};
    Audit audit{first, end};
    return validate_below(*root_, root_->level, nullptr, size_, audit);
  }

 private:
  using Node = SkipNode<Key>;
  static constexpr size_t kNowhere = SIZE_MAX;
  static constexpr size_t kFlatKeys = 64;

  // The steps of first_not(), over the keys [first, first + count).
  struct Search {
    const Node* node;
    uint32_t first;
    uint32_t count;
  };
  struct Audit {
    size_t first_rank;
    size_t end_rank;
    size_t rank = 0;
    const Key* last = nullptr;
  };

  // Gives false if it stopped at a comparison that must wait. It does not stop at that one again.
  template <class Probe, class MustWait>
  bool advance(Search& search, const Probe& probe, bool has_waited, MustWait& must_wait) const {
    const Key* keys = search.node->keys();
    uint32_t first = search.first;
    uint32_t count = search.count;
    for (; count != 0; has_waited = false) {
      const uint32_t half = std::max(count / 2, 1U);
      const Key& key = keys[first + half - 1];
      if (must_wait(probe, key) && !has_waited) break;
      first += half & (static_cast<uint32_t>(less_(probe, key)) - 1U);
      count -= half;
    }
    search.first = first;
    search.count = count;
    return count == 0;
  }

  template <class Probe, class MustWait>
  void search_nodes(std::span<const Probe> probes, std::span<Search> searches,
                    MustWait& must_wait) const {
    uint64_t waiting = 0;
    for (size_t i = 0; i < searches.size(); ++i) {
      Search& search = searches[i];
      search.first = search.node->level != 0 ? 1 : 0;
      search.count = search.node->size - search.first;
      if (!advance(search, probes[i], false, must_wait)) waiting |= uint64_t{1} << i;
    }
    while (waiting != 0) {
      for (uint64_t left = waiting; left != 0; left &= left - 1) {
        const auto i = static_cast<size_t>(std::countr_zero(left));
        if (advance(searches[i], probes[i], true, must_wait)) waiting ^= uint64_t{1} << i;
      }
    }
  }

  uint32_t draw_height() {
    for (uint32_t height = 0;; ++height) {
      random_ = (random_ * 0xd1342543de82ef95) + 0x9e3779b97f4a7c15;
      if (random_ >> 32U >= rise_below_) return height;
    }
  }

  static size_t step_of(SkipListHint hint, size_t level) { return (hint >> (8 * level)) & 0xffU; }
  // The place in a node of level 0 that the hint leads to. Null unless that node has a key before
  // it, and `following` more from there on.
  const Key* after_hint(SkipListHint hint, size_t following) const {
    if (step_of(hint, 0) == 0 || root_ == nullptr || root_->level >= sizeof hint) return nullptr;
    const Node* node = root_;
    for (; node->level != 0; node = node->children()[step_of(hint, node->level)]) {
      if (step_of(hint, node->level) >= node->size) return nullptr;
    }
    return step_of(hint, 0) + following <= node->size ? node->keys() + step_of(hint, 0) : nullptr;
  }
  // Keys often come in order. 0 unless this one goes after all others.
  SkipListHint hint_if_last(const Key& key) const {
    SkipListHint hint = 0;
    const Node* node = root_;
    for (; node->level != 0; node = node->children()[node->size - 1])
      hint = (hint | (node->size - 1U)) << 8U;
    const bool is_last =
        root_->level < sizeof hint && node->size != 0 && less_(node->keys()[node->size - 1], key);
    return is_last ? hint | node->size : 0;
  }
  // The key before the hint's place, which has not risen.
  void erase_at(SkipListHint hint) {
    Node** node = &root_;
    for (; (*node)->level != 0; node = &(*node)->children()[step_of(hint, (*node)->level)])
      --(*node)->spans()[step_of(hint, (*node)->level)];
    Node::close_gap(pool_, *node, step_of(hint, 0) - 1);
  }

  // Gives the key's position in `node`, if it rose that far, or kNowhere if it was there already.
  // A hint other than 0 is right.
  size_t insert_below(Node*& node, const Key& key, uint32_t height, SkipListHint hint) {
    const auto is_not_above = [&](const Key& other) { return !less_(key, other); };
    if (node->level == 0) {
      const size_t position = hint != 0 ? step_of(hint, 0) : node->count_before(is_not_above);
      if (hint == 0 && position != 0 && !less_(node->keys()[position - 1], key)) return kNowhere;
      Node::open_gap(pool_, node, position);
      node->keys()[position] = key;
      return position;
    }
    const size_t child = hint != 0 ? step_of(hint, node->level) : node->child_for(is_not_above);
    if (hint == 0) node->descend(child);
    const size_t position = insert_below(node->children()[child], key, height, hint);
    if (position == kNowhere) return kNowhere;
    ++node->spans()[child];
    if (height < node->level) {
      split_if_long(node, child);
      return child;
    }
    return raise(node, child, position);
  }

  // Lets a new key rise into `node`, and gives its position there.
  size_t raise(Node*& node, size_t child, size_t position) {
    split_child(node, child, position);
    split_if_long(node, child + 1);
    return split_if_long(node, child) ? child + 2 : child + 1;
  }

  // A key that rose comes down a level at a time, and joins the two nodes that it parted.
  template <class Probe>
  bool erase_below(Node*& node, const Probe& probe) {
    const auto is_not_above = [&](const Key& key) { return !less_(probe, key); };
    if (node->level == 0) {
      const size_t after = node->count_before(is_not_above);
      if (after == 0 || less_(node->keys()[after - 1], probe)) return false;
      Node::close_gap(pool_, node, after - 1);
      return true;
    }
    size_t child = node->child_for(is_not_above);
    node->descend(child);
    if (child != 0 && !less_(node->keys()[child], probe)) join_children(node, --child);
    if (!erase_below(node->children()[child], probe)) return false;
    --node->spans()[child];
    split_if_long(node, child);
    return true;
  }

  // Up to `most` keys of one node that end at the rank `last`, but not its first, which may have
  // risen. Gives how many.
  size_t erase_run(Node*& node, size_t last, size_t most) {
    if (node->level == 0) {
      const size_t count = std::min(last, most);
      Node::close_gap(pool_, node, last + 1 - count, count);
      return count;
    }
    const size_t child = node->child_at(last);
    const size_t count = erase_run(node->children()[child], last, most);
    node->spans()[child] -= static_cast<uint32_t>(count);
    return count;
  }

  // The child's key at `position` rises into `node`.
  void split_child(Node*& node, size_t child, size_t position) {
    Node* tail = Node::split(pool_, node->children()[child], position);
    const uint32_t span = tail->span_of(0, tail->size);
    Node::open_gap(pool_, node, child + 1);
    node->keys()[child + 1] = tail->keys()[0];
    node->children()[child + 1] = tail;
    node->spans()[child + 1] = span;
    node->spans()[child] -= span;
  }

  bool split_if_long(Node*& node, size_t child) {
    const size_t size = node->children()[child]->size;
    if (size > Node::kMaxKeys) split_child(node, child, size / 2);
    return size > Node::kMaxKeys;
  }

  // The child and the next one.
  void join_children(Node*& node, size_t child) {
    Node::join(pool_, node->children()[child], node->children()[child + 1]);
    node->spans()[child] += node->spans()[child + 1];
    Node::close_gap(pool_, node, child + 1);
  }

  void add_level() {
    Node* above = Node::make(pool_, root_->level + 1U, 2);
    above->size = 1;
    // Never compared. It only gives the bytes a value.
    above->keys()[0] = root_->keys()[0];
    above->children()[0] = root_;
    above->spans()[0] = size_;
    root_ = above;
  }

  bool has_few_below_root() const {
    size_t keys = 0;
    for (size_t child = 0; child < root_->size && keys <= kFlatKeys / 2; ++child)
      keys += root_->children()[child]->size;
    return keys <= kFlatKeys / 2;
  }

  void mend_root() {
    if (root_->size > Node::kMaxKeys) {
      add_level();
      split_if_long(root_, 0);
    }
    while (root_->level != 0 && (root_->size == 1 || has_few_below_root())) {
      while (root_->size > 1) join_children(root_, 0);
      Node::release(pool_, std::exchange(root_, root_->children()[0]));
    }
    if (size_ == 0) Node::release(pool_, std::exchange(root_, nullptr));
  }

  template <bool kIsReversed, class Visit>
  static void visit_below(const Node& node, size_t first, size_t end, Visit& visit) {
    if (node.level == 0) return visit(std::span<const Key>(node.keys() + first, end - first));
    // Both become ranks within their children.
    size_t last = end - 1;
    const size_t first_child = node.child_at(first);
    const size_t last_child = node.child_at(last);
    const auto nth = [&](size_t n) { return kIsReversed ? last_child - n : first_child + n; };
    const size_t count = last_child - first_child + 1;
    constexpr size_t kAhead = 3;
    for (size_t n = 0; n < std::min(count, kAhead); ++n) node.descend(nth(n));
    for (size_t n = 0; n < count; ++n) {
      if (n + kAhead < count) node.descend(nth(n + kAhead));
      const size_t child = nth(n);
      visit_below<kIsReversed>(*node.children()[child], child == first_child ? first : 0,
                               child == last_child ? last + 1 : node.spans()[child], visit);
    }
  }

  static void count_in(std::vector<uint64_t>& counts, size_t index, uint64_t amount) {
    if (index >= counts.size()) counts.resize(index + 1);
    counts[index] += amount;
  }
  static size_t comparisons_among(size_t keys) {
    return keys == 0 ? 0 : static_cast<size_t>(std::bit_width(keys - 1)) + 1;
  }
  static void count_below(const Node& node, size_t comparisons, SkipListCensus& census) {
    comparisons += comparisons_among(node.size - size_t{1});
    count_in(census.keys_by_level, node.level, node.size);
    for (size_t child = 0; child < node.size; ++child) {
      if (node.level > 1) {
        count_below(*node.children()[child], comparisons, census);
      } else if (const uint32_t span = node.spans()[child]; span != 0) {
        count_in(census.keys_by_comparisons, comparisons + comparisons_among(span), span);
      }
    }
  }

  // `head` is the key that the node must start with, and null in a level's first node.
  Status validate_below(const Node& node, size_t level, const Key* head, size_t span,
                        Audit& audit) const {
    if (audit.rank + span < audit.first_rank || audit.rank > audit.end_rank) {
      audit.rank += span;
      return {};
    }
    if (node.level != level) return Error{"a link skips a level"};
    if (node.size > std::min(Node::kMaxKeys, node.capacity())) return Error{"a node is too long"};
    if (node.span_of(0, node.size) != span) return Error{"a span does not match the keys below it"};
    if (head != nullptr &&
        (node.size == 0 || less_(*head, node.keys()[0]) || less_(node.keys()[0], *head)))
      return Error{"a link leads to a node that starts with another key"};
    if (level == 0) return validate_order(node, audit);
    for (size_t i = 0; i < node.size; ++i) {
      Status below = validate_below(*node.children()[i], level - 1, i == 0 ? head : &node.keys()[i],
                                    node.spans()[i], audit);
      if (!below) return below;
    }
    return {};
  }

  Status validate_order(const Node& node, Audit& audit) const {
    for (const Key& key : std::span(node.keys(), node.size)) {
      const Key* before = std::exchange(audit.last, &key);
      if (before != nullptr && !less_(*before, key)) return Error{"the keys are out of order"};
    }
    audit.rank += node.size;
    return {};
  }

  [[no_unique_address]] Less less_;
  NodePool pool_;
  // Null while it is empty. Only the first node of level 0 may have no key.
  Node* root_ = nullptr;
  uint64_t random_;
  uint32_t rise_below_;
  uint32_t size_ = 0;
};

}  // namespace winnow
