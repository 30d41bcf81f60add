// An exact map of byte strings in byte order, as a path-compressed radix tree.
//
// A field may hold any bytes, and may be a prefix of another. Nothing recurses, so no depth can
// overflow the stack. Const members may run beside each other. If memory runs out, the process
// ends.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string_view>

#include "winnow/node_pool.h"
#include "winnow/result.h"

namespace winnow {

class Trie {
 public:
  // Of the fields' count, and of each field's and value's bytes.
  static constexpr size_t kMaxSize = UINT32_MAX - 1;

  // The views last until the trie changes.
  struct Entry {
    std::string_view field;
    std::string_view value;
  };

  Trie() = default;
  Trie(Trie&& other) noexcept;
  Trie& operator=(Trie&&) = delete;
  ~Trie();

  size_t size() const;
  size_t memory_bytes() const { return pool_.memory_bytes() + leaf_bytes_; }

  // Gives whether the field is new. Refused beyond kMaxSize.
  Result<bool> set(std::string_view field, std::string_view value) noexcept;
  bool erase(std::string_view field) noexcept;
  // Moves some of the fields that follow `after` to newly allocated memory, which lets the heap
  // close its gaps. Gives the last of them, unless there was none.
  std::optional<std::string_view> renew(std::optional<std::string_view> after) noexcept;

  std::optional<std::string_view> get(std::string_view field) const;
  // The longest field that `text` starts with.
  std::optional<Entry> longest_prefix_of(std::string_view text) const;
  size_t count(std::string_view prefix) const;
  // Visits the fields that start with `prefix` and come after `after`, in order, until visit()
  // gives false.
  void for_each(std::string_view prefix, std::optional<std::string_view> after,
                const std::function<bool(const Entry&)>& visit) const;

  // Starts loading what is read to find each of up to kMaxBatch fields, or the first `following`
  // fields under each as a prefix. The searches take turns, so that their cache misses overlap.
  static constexpr size_t kMaxBatch = 64;
  void prefetch(std::span<const std::string_view> fields, size_t following = 1) const;
  // As get(), in the same way.
  void get(std::span<const std::string_view> fields, std::optional<std::string_view>* values) const;

  // Checks the order, the branches and the counts, and names what is broken.
  Status validate() const;
  // The same, up to the `most`-th field after `after`. Gives that field, unless it met the end.
  Result<std::optional<std::string_view>> validate(std::optional<std::string_view> after,
                                                   size_t most) const;
  const NodePool& pool() const { return pool_; }

  // A tagged pointer to a leaf or a branch; 0 for none.
  using Link = uintptr_t;

 private:
  Link make_leaf(std::string_view field, std::string_view value);
  void release_leaf(Link leaf);

  NodePool pool_;
  Link root_ = 0;
  size_t leaf_bytes_ = 0;
};

}  // namespace winnow
