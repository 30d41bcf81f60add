#include "winnow/node_pool.h"

#include <algorithm>
#include <array>
#include <bit>
#include <new>
#include <utility>

#include "base/allocation.h"

namespace winnow {
namespace {

constexpr size_t kUnitBytes = PoolNode::kUnitBytes;
// Below this, a slab for each size would be mostly empty.
constexpr size_t kMinPooledBytes = size_t{256} << 10U;
constexpr size_t kMaxSlabBytes = size_t{64} << 10U;
constexpr size_t kMaxPooledNodeBytes = kMaxSlabBytes / 8;

// Numbers the values of heap_size().
constexpr size_t class_of(size_t bytes) {
  if (bytes <= 128) return bytes / kUnitBytes;
  const auto doublings = static_cast<size_t>(std::bit_width(bytes - 1)) - 8;
  return 4 + (4 * doublings) + (bytes >> (5 + doublings));
}

struct FreeNode {
  PoolNode head;
  FreeNode* next;
};

}  // namespace

struct alignas(kUnitBytes) NodePool::Slab {
  // Among those of its size that have room.
  Slab* previous = nullptr;
  Slab* next = nullptr;
  FreeNode* free_nodes = nullptr;
  uint32_t bytes = 0;
  uint32_t used_nodes = 0;
};

struct NodePool::Slabs {
  struct Class {
    // The one that was full last comes first, so the emptier ones drain.
    Slab* open = nullptr;
    size_t used_bytes = 0;

    void push(Slab* slab) {
      slab->previous = nullptr;
      slab->next = std::exchange(open, slab);
      if (slab->next != nullptr) slab->next->previous = slab;
    }
    void remove(const Slab* slab) {
      (slab->previous != nullptr ? slab->previous->next : open) = slab->next;
      if (slab->next != nullptr) slab->next->previous = slab->previous;
    }
  };

  // Its size follows what the class holds, so that its empty part is a small share of that.
  void add_slab(Class& own, size_t node_bytes) {
    const size_t bytes =
        heap_size(std::clamp(own.used_bytes / 8, sizeof(Slab) + (2 * node_bytes), kMaxSlabBytes));
    auto* memory = static_cast<char*>(::operator new(bytes));
    Slab* slab = new (memory) Slab{.bytes = static_cast<uint32_t>(bytes)};
    for (size_t at = sizeof(Slab); at + node_bytes <= bytes; at += node_bytes) {
      const PoolNode head{static_cast<uint16_t>(node_bytes / kUnitBytes),
                          static_cast<uint16_t>(at / kUnitBytes)};
      slab->free_nodes = new (memory + at) FreeNode{head, slab->free_nodes};
    }
    own.push(slab);
    spare_bytes += bytes;
  }

  PoolNode* take(size_t node_bytes) {
    Class& own = classes[class_of(node_bytes)];
    if (own.open == nullptr) add_slab(own, node_bytes);
    Slab* slab = own.open;
    FreeNode* node = std::exchange(slab->free_nodes, slab->free_nodes->next);
    ++slab->used_nodes;
    if (slab->free_nodes == nullptr) own.remove(slab);
    own.used_bytes += node_bytes;
    spare_bytes -= node_bytes;
    return &node->head;
  }

  void give_back(PoolNode* node) {
    const PoolNode head = *node;
    Class& own = classes[class_of(head.bytes())];
    auto* slab =
        reinterpret_cast<Slab*>(reinterpret_cast<char*>(node) - (head.offset_units * kUnitBytes));
    if (slab->free_nodes == nullptr) own.push(slab);
    slab->free_nodes = new (node) FreeNode{head, slab->free_nodes};
    own.used_bytes -= head.bytes();
    spare_bytes += head.bytes();
    if (--slab->used_nodes != 0) return;
    own.remove(slab);
    spare_bytes -= slab->bytes;
    ::operator delete(slab);
  }

  std::array<Class, class_of(kMaxPooledNodeBytes) + 1> classes;
  size_t spare_bytes = 0;
};

NodePool::NodePool() = default;
NodePool::~NodePool() = default;

NodePool::NodePool(NodePool&& other) noexcept { *this = std::move(other); }

NodePool& NodePool::operator=(NodePool&& other) noexcept {
  std::swap(slabs_, other.slabs_);
  std::swap(used_bytes_, other.used_bytes_);
  return *this;
}

size_t NodePool::spare_bytes() const {
  return slabs_ ? heap_size(sizeof(Slabs)) + slabs_->spare_bytes : 0;
}

PoolNode* NodePool::allocate(size_t bytes) {
  bytes = heap_size(bytes);
  PoolNode* node = nullptr;
  if (used_bytes_ < kMinPooledBytes || bytes > kMaxPooledNodeBytes) {
    // NOLINTNEXTLINE(clang-analyzer-cplusplus.PlacementNew): it supposes that the size can wrap.
    node = new (::operator new(bytes)) PoolNode{static_cast<uint16_t>(bytes / kUnitBytes), 0};
  } else {
    if (!slabs_) slabs_ = std::make_unique<Slabs>();
    node = slabs_->take(bytes);
  }
  used_bytes_ += bytes;
  return node;
}

void NodePool::release(PoolNode* node) {
  used_bytes_ -= node->bytes();
  if (node->offset_units == 0) return ::operator delete(node);
  slabs_->give_back(node);
  // Every slab has spare bytes, if only its header.
  if (slabs_->spare_bytes == 0) slabs_.reset();
}

}  // namespace winnow
