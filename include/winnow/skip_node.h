// One node of a SkipList: a header and its keys, and above level 0 a link and a span for each key.
// Its memory follows its size, so a change may move it, and takes the pointer to it by reference.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <new>
#include <numeric>
#include <type_traits>
#include <utility>

#include "winnow/node_pool.h"
#include "winnow/prefetch.h"
#include "winnow/search.h"

namespace winnow {

template <class Key>
struct alignas(8) SkipNode {
  static_assert(std::is_trivially_copyable_v<Key> && alignof(Key) <= 8 && sizeof(Key) <= 256);
  // Between changes. Within one, a node may have twice as many.
  static constexpr size_t kMaxKeys = 255;

  PoolNode head;
  uint16_t size;
  uint16_t level;

  size_t capacity() const {
    return level != 0 ? link_capacity() : (head.bytes() - sizeof(SkipNode)) / sizeof(Key);
  }

  // The keys come first, so a search need not know the capacity. The other two start from the end.
  Key* keys() { return reinterpret_cast<Key*>(this + 1); }
  SkipNode** children() {
    return reinterpret_cast<SkipNode**>(reinterpret_cast<char*>(this) + head.bytes()) -
           link_capacity();
  }
  uint32_t* spans() { return reinterpret_cast<uint32_t*>(children()) - link_capacity(); }
  const Key* keys() const { return const_cast<SkipNode*>(this)->keys(); }
  const SkipNode* const* children() const { return const_cast<SkipNode*>(this)->children(); }
  const uint32_t* spans() const { return const_cast<SkipNode*>(this)->spans(); }

  // The keys of level 0 under the positions [first, end).
  uint32_t span_of(size_t first, size_t end) const {
    return level == 0 ? static_cast<uint32_t>(end - first)
                      : std::reduce(spans() + first, spans() + end);
  }

  template <class IsBefore>
  size_t count_before(IsBefore is_before) const {
    return first_not(size, [&](size_t i) { return is_before(keys()[i]); });
  }
  // The last one that starts with a key that is before, or else the first.
  template <class IsBefore>
  size_t child_for(IsBefore is_before) const {
    return first_not(size - size_t{1}, [&](size_t i) { return is_before(keys()[i + 1]); });
  }
  // The one that has `rank`, which becomes a rank within it.
  size_t child_at(size_t& rank) const {
    size_t child = 0;
    for (const uint32_t* all = spans(); rank >= all[child]; ++child) rank -= all[child];
    return child;
  }
  // Gives a child, and fetches all of its keys at once where the span tells how many they are.
  const SkipNode* descend(size_t child) const {
    const SkipNode* below = children()[child];
    const size_t bytes =
        sizeof(SkipNode) + (level == 1 ? spans()[child] * sizeof(Key) : kUsualBytes);
    prefetch_lines(below, bytes);
    return below;
  }

  // Empty, with room for `room` keys.
  static SkipNode* make(NodePool& pool, size_t level, size_t room) {
    PoolNode* memory = pool.allocate(bytes_for(level, room));
    const PoolNode given = *memory;
    return new (memory) SkipNode{given, 0, static_cast<uint16_t>(level)};
  }
  static void release(NodePool& pool, SkipNode* node) { pool.release(&node->head); }
  // These two take all that is below the node too.
  static SkipNode* copy_tree(NodePool& pool, const SkipNode& node) {
    SkipNode* made = make(pool, node.level, node.size);
    made->append(node, 0);
    for (size_t child = 0; child < node.size && node.level != 0; ++child)
      made->children()[child] = copy_tree(pool, *node.children()[child]);
    return made;
  }
  static void release_tree(NodePool& pool, SkipNode* node) {
    for (size_t child = 0; child < node->size && node->level != 0; ++child)
      release_tree(pool, node->children()[child]);
    release(pool, node);
  }

  // The caller fills the position.
  static void open_gap(NodePool& pool, SkipNode*& node, size_t position) {
    fit(pool, node, node->size + size_t{1});
    copy(*node, position, node->size, *node, position + 1);
    ++node->size;
  }
  static void close_gap(NodePool& pool, SkipNode*& node, size_t position, size_t count = 1) {
    copy(*node, position + count, node->size, *node, position);
    node->size = static_cast<uint16_t>(node->size - count);
    fit(pool, node, node->size);
  }
  // Gives a new node with what it had from `position` on.
  static SkipNode* split(NodePool& pool, SkipNode*& node, size_t position) {
    SkipNode* tail = make(pool, node->level, node->size - position);
    tail->append(*node, position);
    node->size = static_cast<uint16_t>(position);
    fit(pool, node, position);
    return tail;
  }
  // Releases `tail`.
  static void join(NodePool& pool, SkipNode*& node, SkipNode* tail) {
    fit(pool, node, size_t{node->size} + tail->size);
    node->append(*tail, 0);
    release(pool, tail);
  }

 private:
  static constexpr size_t kLinkBytes = sizeof(Key) + sizeof(void*) + sizeof(uint32_t);
  static constexpr size_t kUsualBytes = 32 * sizeof(Key);

  size_t link_capacity() const { return (head.bytes() - sizeof(SkipNode)) / kLinkBytes; }
  static size_t bytes_for(size_t level, size_t room) {
    return sizeof(SkipNode) + (room * (level != 0 ? kLinkBytes : sizeof(Key)));
  }

  // The positions [first, end) of `from`. The two nodes may be the same.
  static void copy(const SkipNode& from, size_t first, size_t end, SkipNode& to, size_t position) {
    const auto move = [&]<class T>(const T* source, T* target) {
      std::memmove(static_cast<void*>(target + position), static_cast<const void*>(source + first),
                   (end - first) * sizeof(T[1]));
    };
    move(from.keys(), to.keys());
    if (from.level == 0) return;
    move(const_cast<SkipNode&>(from).children(), to.children());
    move(from.spans(), to.spans());
  }
  void append(const SkipNode& from, size_t first) {
    copy(from, first, from.size, *this, size);
    size = static_cast<uint16_t>(size + from.size - first);
  }

  // It shrinks only when well below its memory, so that a steady size does not move it to and fro.
  static void fit(NodePool& pool, SkipNode*& node, size_t room) {
    const size_t wanted = bytes_for(node->level, room);
    if (wanted <= node->head.bytes() &&
        node->head.bytes() <= wanted + (wanted / 2) + (2 * PoolNode::kUnitBytes))
      return;
    SkipNode* moved = make(pool, node->level, room);
    moved->append(*node, 0);
    release(pool, std::exchange(node, moved));
  }
};

}  // namespace winnow
