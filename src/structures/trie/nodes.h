// A trie's leaves and branches.
//
// A leaf has its whole field. A branch has only the position at which the fields below it first
// differ, as in Morrison's PATRICIA, so a search compares bytes once, at its leaf. As in Leis's
// adaptive radix tree, a branch's memory follows the count of its children.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <new>
#include <string_view>

#include "winnow/search.h"
#include "winnow/trie.h"

namespace winnow::trie {

using Link = Trie::Link;

// A byte plus 1, or 0 for a field's end. So a prefix comes before what extends it.
using Label = uint16_t;
inline Label label_at(std::string_view field, size_t position) {
  return position < field.size() ? static_cast<Label>(static_cast<uint8_t>(field[position]) + 1)
                                 : 0;
}

// The field's and the value's bytes follow it.
struct Leaf {
  uint32_t field_size;
  uint32_t value_size;

  char* bytes() { return reinterpret_cast<char*>(this + 1); }
  std::string_view field() { return {bytes(), field_size}; }
  std::string_view value() { return {bytes() + field_size, value_size}; }
};

// Its labels follow it in order, and its memory ends with their children. It has at least two.
struct Branch {
  PoolNode head;
  uint32_t position;
  // Below it.
  uint32_t fields;
  uint32_t size;

  static constexpr size_t kChildBytes = sizeof(Label) + sizeof(Link);

  size_t capacity() const { return (head.bytes() - sizeof(Branch)) / kChildBytes; }
  Label* labels() { return reinterpret_cast<Label*>(this + 1); }
  Link* children() {
    return reinterpret_cast<Link*>(reinterpret_cast<char*>(this) + head.bytes()) - capacity();
  }

  // The first child whose label is not below `label`, or `size`.
  size_t place_of(Label label) {
    constexpr size_t kMaxScanned = 32;
    if (size > kMaxScanned) return first_not(size, [&](size_t i) { return labels()[i] < label; });
    // Eight at a time, with no branch on each. What lies after the labels is part of the branch.
    constexpr uint64_t kEach = 0x0001000100010001;
    const auto not_below = [&](size_t first) {
      uint64_t four = 0;
      std::memcpy(&four, labels() + first, sizeof four);
      return ((four | (kEach << 15U)) - (label * kEach)) & (kEach << 15U);
    };
    for (size_t first = 0;; first += 8) {
      const uint64_t low = not_below(first);
      const int bits =
          std::countr_zero(low) + (low == 0 ? std::countr_zero(not_below(first + 4)) : 0);
      if (bits != 128 || first + 8 >= size)
        return std::min<size_t>(first + (static_cast<size_t>(bits) / 16), size);
    }
  }
  // Null if no field below could be `field`.
  Link* child_for(std::string_view field) {
    const Label label = label_at(field, position);
    const size_t place = place_of(label);
    return place < size && labels()[place] == label ? &children()[place] : nullptr;
  }

  static Branch* make(NodePool& pool, size_t room, uint32_t position, uint32_t fields) {
    PoolNode* memory = pool.allocate(sizeof(Branch) + (room * kChildBytes));
    const PoolNode given = *memory;
    return new (memory) Branch{given, position, fields, 0};
  }
  // These two give the branch, which may have moved.
  [[nodiscard]] Branch* insert(NodePool& pool, Label label, Link child) {
    Branch* own = size < capacity() ? this : move(pool, size + size_t{1});
    const size_t place = own->place_of(label);
    own->copy(place, own->size++, *own, place + 1);
    own->labels()[place] = label;
    own->children()[place] = child;
    return own;
  }
  [[nodiscard]] Branch* remove(NodePool& pool, size_t place) {
    copy(place + 1, size--, *this, place);
    return 2 * size_t{size} < capacity() ? move(pool, size) : this;
  }

 private:
  void copy(size_t first, size_t end, Branch& to, size_t place) {
    std::memmove(to.labels() + place, labels() + first, (end - first) * sizeof(Label));
    std::memmove(to.children() + place, children() + first, (end - first) * sizeof(Link));
  }
  Branch* move(NodePool& pool, size_t room) {
    Branch* moved = make(pool, room, position, fields);
    copy(0, size, *moved, 0);
    moved->size = size;
    pool.release(&head);
    return moved;
  }
};

inline bool is_leaf(Link link) { return link % 2 != 0; }
inline Link link_to(Leaf* leaf) { return reinterpret_cast<Link>(leaf) + 1; }
inline Link link_to(Branch* branch) { return reinterpret_cast<Link>(branch); }
// NOLINTBEGIN(performance-no-int-to-ptr): the tag spares a read of each child.
inline Leaf* leaf_of(Link link) { return reinterpret_cast<Leaf*>(link - 1); }
inline Branch* branch_of(Link link) { return reinterpret_cast<Branch*>(link); }
// NOLINTEND(performance-no-int-to-ptr)

inline size_t fields_below(Link link) { return is_leaf(link) ? 1 : branch_of(link)->fields; }

}  // namespace winnow::trie
