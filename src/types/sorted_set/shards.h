// A sorted set's members: in one SortedSet, or spread over several by their hashes, each with a
// lock.
//
// Under the key's exclusive lock no shard is locked. Under its shared lock a writer holds one shard
// at a time, and whoever needs ranks holds all of them, in ascending order.
#pragma once

#include <algorithm>
#include <array>
#include <boost/container/small_vector.hpp>
#include <boost/container/static_vector.hpp>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <utility>

#include "base/rw_lock.h"
#include "structures/by_shard.h"
#include "types/ordered/ordered_value.h"
#include "winnow/sorted_set.h"

namespace winnow {

// The ranks [first, end).
struct Ranks {
  size_t first = 0;
  size_t end = 0;

  size_t size() const { return end - first; }
};

using Members = std::span<const Member>;

class Shards {
 public:
  using Name = SortedSet::Name;
  // Up to SortedSet::kMaxBatch names of one shard, in their order, and where each stood.
  struct Group {
    SortedSet& set;
    SortedSet::Names names;
    const uint32_t* indexes;
  };
  // Which shard locks an operation takes. kInOrder is kNone, with no name passing another.
  enum class Locking : uint8_t { kNone, kInOrder, kToRead, kToWrite };

  // With a count of 0 it is one set that has no lock.
  Shards(uint32_t count, SkipListParams params);
  static size_t bytes_of(uint32_t count) { return count * sizeof(Locked); }

  bool has_locks() const { return locked_ != nullptr; }
  uint32_t count() const { return count_; }
  SortedSet& operator[](uint32_t shard) { return locked_ ? *locked_[shard].set : only_; }
  const SortedSet& operator[](uint32_t shard) const {
    return locked_ ? *locked_[shard].set : only_;
  }
  const SortedSet& of(const Name& name) const { return (*this)[name.shard_among(count_)]; }
  template <class Of>
  size_t sum(Of of) const {
    size_t total = 0;
    for (uint32_t shard = 0; shard < count_; ++shard) total += of((*this)[shard]);
    return total;
  }

  // Holds some shards for reading, if it is told to and they have locks.
  class ReadLock {
   public:
    ReadLock(const Shards& shards, const OrderedValue& owner, bool locks, uint32_t first = 0,
             uint32_t end = kMaxShards);
    ReadLock(const ReadLock&) = delete;
    ReadLock& operator=(const ReadLock&) = delete;
    ~ReadLock() {
      for (uint32_t shard = first_; shard < end_; ++shard)
        shards_.locked_[shard].lock.unlock_shared();
    }

   private:
    const Shards& shards_;
    uint32_t first_;
    uint32_t end_;
  };

  // Calls work(group) until it has had each of the names name_of(0 ... count - 1).
  template <class NameOf, class Work>
  void for_each_group(size_t count, NameOf name_of, Locking locking, const OrderedValue& owner,
                      Work work) const;

  // The rest takes the members of all shards as one sequence.

  size_t size() const {
    return sum([](const SortedSet& set) { return set.size(); });
  }
  template <class Bound>
  size_t count_below(const Bound& bound, bool or_equal) const {
    return sum([&](const SortedSet& set) { return set.count_below(bound, or_equal); });
  }
  // Each index below size() gives another member, in no particular order.
  Member pick(size_t index) const;
  Member at(size_t rank) const;
  // Passes them to visit() in order, some at a time, until it gives false.
  template <class Visit>
  void for_each(Ranks ranks, bool is_reversed, Visit visit) const {
    count_ == 1 ? (*this)[0].for_each(ranks.first, ranks.end, is_reversed, std::ref(visit))
                : for_each_many(ranks, is_reversed, visit);
  }
  // The same, hundreds at a time.
  template <class Visit>
  void for_each_many(Ranks ranks, bool is_reversed, Visit visit) const {
    constexpr size_t kStep = 256;
    alignas(Member) std::array<std::byte, kStep * sizeof(Member)> storage;
    while (ranks.size() != 0) {
      const std::span members(reinterpret_cast<Member*>(storage.data()),
                              std::min(ranks.size(), kStep));
      read(is_reversed ? ranks.end -= members.size()
                       : std::exchange(ranks.first, ranks.first + members.size()),
           members);
      if (is_reversed) std::ranges::reverse(members);
      if (!visit(Members(members))) return;
    }
  }
  void erase(Ranks ranks);

 private:
  struct alignas(kCacheLineBytes) Locked {
    RwLock lock;
    std::optional<SortedSet> set;
  };
  struct Item {
    Name name;
    uint32_t index;
    uint32_t shard;
  };
  // For each shard, how many of its members lie before a rank.
  using Cut = boost::container::static_vector<size_t, kMaxShards>;

  Cut cut_at(size_t rank) const;
  void read(size_t first, std::span<Member> members) const;
  // With `gives_up`, false if the shard is busy.
  bool lock(uint32_t shard, Locking locking, const OrderedValue& owner, bool gives_up) const;
  void unlock(uint32_t shard, Locking locking) const;
  template <class Work>
  void work_through(std::span<const Item> items, Work& work) const;

  SortedSet only_;
  std::unique_ptr<Locked[]> locked_;
  uint32_t count_;
};

template <class Work>
void Shards::work_through(std::span<const Item> items, Work& work) const {
  std::array<Name, SortedSet::kMaxBatch> names;
  std::array<uint32_t, SortedSet::kMaxBatch> indexes;
  auto& set = const_cast<SortedSet&>((*this)[items.front().shard]);
  while (!items.empty()) {
    const size_t count = std::min(items.size(), names.size());
    for (size_t i = 0; i < count; ++i) {
      names[i] = items[i].name;
      indexes[i] = items[i].index;
    }
    work(Group{set, std::span(names).first(count), indexes.data()});
    items = items.subspan(count);
  }
}

template <class NameOf, class Work>
void Shards::for_each_group(size_t count, NameOf name_of, Locking locking,
                            const OrderedValue& owner, Work work) const {
  const size_t step = locking == Locking::kInOrder && count_ > 1 ? 1 : kMaxProbes;
  std::array<Item, kMaxProbes> all;
  for (size_t first = 0; first < count; first += step) {
    const auto items = std::span(all).first(std::min(step, count - first));
    for (size_t i = 0; i < items.size(); ++i) {
      const Name name(name_of(first + i));
      items[i] = {name, static_cast<uint32_t>(first + i), name.shard_among(count_)};
    }
    if (!has_locks()) {
      work_through(items, work);
      continue;
    }
    // A busy shard comes last, and is most likely free by then.
    boost::container::small_vector<std::span<const Item>, 8> busy;
    const auto try_shard = [&](std::span<const Item> own, bool gives_up) {
      if (!lock(own.front().shard, locking, owner, gives_up)) return busy.push_back(own);
      [&]() noexcept { work_through(own, work); }();  // NOLINT(bugprone-exception-escape)
      unlock(own.front().shard, locking);
    };
    for_each_shard(
        items, count_, [](const Item& item) { return item.shard; },
        [&](uint32_t, std::span<const Item> own) { try_shard(own, true); });
    for (const std::span<const Item> own : busy) try_shard(own, false);
  }
}

}  // namespace winnow
