// Memory for the nodes of one structure, which come in many sizes and often change theirs.
//
// Nodes of one size share slabs, and a slab goes back to the heap when its last node does. A small
// pool has no slabs, and costs nothing beyond its nodes. Not thread-safe.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace winnow {

// How every node starts. The pool owns these fields.
struct PoolNode {
  static constexpr size_t kUnitBytes = 16;
  static constexpr size_t kMaxBytes = size_t{512} << 10U;

  size_t bytes() const { return units * kUnitBytes; }

  uint16_t units;
  // From the start of its slab; 0 if it has none.
  uint16_t offset_units;
};

class NodePool {
 public:
  NodePool();
  NodePool(NodePool&& other) noexcept;
  NodePool& operator=(NodePool&& other) noexcept;
  // All nodes have been released.
  ~NodePool();

  // Of at least `bytes`, which is at most PoolNode::kMaxBytes, and aligned to its unit.
  PoolNode* allocate(size_t bytes);
  void release(PoolNode* node);

  size_t used_bytes() const { return used_bytes_; }
  size_t memory_bytes() const { return used_bytes_ + spare_bytes(); }

 private:
  struct Slab;
  struct Slabs;

  size_t spare_bytes() const;

  std::unique_ptr<Slabs> slabs_;
  size_t used_bytes_ = 0;
};

}  // namespace winnow
