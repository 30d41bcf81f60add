// Byte strings in the order of their scores, each perhaps with a deadline.
//
// A member is stored once. A hash index finds it by name, one skip list has the order and the
// ranks, and another the deadlines. It has no clock: a member stays until erase_due() takes it.
// Views of names last until the set changes. Const members may run beside each other. If memory
// runs out, the process ends.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include "winnow/member_store.h"
#include "winnow/result.h"
#include "winnow/skip_list.h"

namespace winnow {

class SortedSet {
 public:
  // Of the forms that take spans. They overlap their cache misses.
  static constexpr size_t kMaxBatch = 32;

  // The hash has a random seed for each process, so that nobody can choose names that collide.
  struct Name {
    Name() = default;
    Name(std::string_view text);
    Name(const char* text) : Name(std::string_view(text)) {}

    // Its place in a scan.
    uint32_t position() const { return static_cast<uint32_t>(hash >> 32U); }
    // From bits that the set does not use.
    uint32_t shard_among(uint32_t shards) const {
      return ((static_cast<uint32_t>(hash) >> 16U) * shards) >> 16U;
    }

    std::string_view bytes;
    uint64_t hash;
  };
  using Names = std::span<const Name>;

  explicit SortedSet(SkipListParams params = {});
  SortedSet(const SortedSet&) = delete;
  SortedSet& operator=(const SortedSet&) = delete;
  ~SortedSet();

  // This one is empty.
  void copy_from(const SortedSet& other) noexcept;
  // So many new members are about to come, with names of so many bytes in all.
  void reserve(size_t members, size_t name_bytes) noexcept;
  // Moves one page of members to newly allocated memory, which lets the heap close its gaps. False
  // if there is no such page.
  bool renew(size_t page) { return store_.renew(page); }

  size_t size() const { return list_.size(); }
  size_t memory_bytes() const;
  // Members and their names of up to 125 bytes take at most 3.5 GiB.
  bool has_room_for(size_t members) const { return store_.has_room_for(members); }

  std::optional<Member> find(const Name& name) const;
  void find(Names names, std::optional<Member>* found) const;
  // With each one's rank, where it is found.
  void find(Names names, std::optional<Member>* found, size_t* ranks) const;

  // What prefetch() has found out. One that no longer holds does no harm.
  struct Hint {
    SkipListHint from = 0;
    SkipListHint to = 0;
  };
  using Hints = std::array<Hint, kMaxBatch>;

  // Adds the member, if it has room for one, or changes it. Gives whether it is new. The name is no
  // view of this set.
  bool put(const Name& name, double score, int64_t deadline = Member::kNoDeadline) noexcept {
    return put(name, score, deadline, {});
  }
  bool put(const Name& name, double score, int64_t deadline, Hint hint) noexcept;
  bool erase(const Name& name) noexcept { return erase(name, Hint{}); }
  bool erase(const Name& name, Hint hint) noexcept;
  // Those of the ranks [first, end).
  void erase(size_t first, size_t end) noexcept;
  // Loads what put() reads for these scores, or what erase() does for NaN or no scores.
  Hints prefetch(Names names, std::span<const double> scores = {},
                 bool are_increments = false) const;
  // The same for find().
  void prefetch_names(Names names) const;
  // The same for one name, a pointer further with each step from 0. Gives whether there is more.
  bool prefetch_step(std::string_view name, size_t step) const;
  // The same for count_below() of these. A NaN score stands for the set's first.
  void prefetch_bounds(std::span<const Member> bounds) const;

  // How many members lie below a bound, or with `or_equal` not above it.
  size_t count_below(double score, bool or_equal) const;
  size_t count_below(const Member& member, bool or_equal) const;
  // Adds to the count of each member that there is how many are not above it.
  void add_counts_not_above(std::span<const std::optional<Member>> members, size_t* counts) const;
  // Meaningful where all scores are equal.
  size_t count_below(std::string_view name, bool or_equal) const;
  // Fills `members` with those from the rank `first` on. The set has that many.
  void read(size_t first, std::span<Member> members) const;
  // Passes those of the ranks [first, end) to visit(), a few at a time, until it gives false. The
  // next few are fetched meanwhile.
  void for_each(size_t first, size_t end, bool is_reversed,
                const std::function<bool(std::span<const Member>)>& visit) const;
  // Visits the members whose Name::position() lies in [first, last].
  void scan(uint32_t first, uint32_t last, const std::function<void(const Member&)>& visit) const;

  size_t timed_count() const;
  // Both are Member::kNoDeadline if no member has a deadline.
  int64_t first_deadline() const;
  int64_t last_deadline() const;
  // Of the members whose deadlines lie before `time`. The second takes the earliest.
  size_t count_due(int64_t time) const;
  size_t erase_due(int64_t time, size_t most) noexcept;

  void add_to(SkipListCensus& census) const { list_.add_to(census); }
  // As SkipList::for_each_node.
  void for_each_node(const std::function<void(size_t level, std::span<const Member>,
                                              std::span<const uint32_t> spans)>& visit) const;
  // Checks both lists and the index at the ranks [first, end), and names what is broken.
  Status validate(size_t first = 0, size_t end = SIZE_MAX) const;

 private:
  using Ref = MemberStore::Ref;
  class Index;
  struct Deadlines;
  struct Probe;
  // A reference, below 32 bits that never order two scores wrongly. Only where those are equal does
  // a comparison read the members.
  using Key = uint64_t;
  struct Order {
    bool operator()(Key a, Key b) const;
    bool operator()(const Probe& probe, Key key) const;

    const MemberStore* store;
  };

  Key key_of(double score, Ref ref) const;
  Probe probe_of(const Member& member, Ref ref) const;
  Ref find_ref(const Name& name) const;
  void find_refs(Names names, Ref* refs) const;
  using Found = SkipList<Key, Order>::Found;
  template <bool kCounts>
  void search(std::span<const Probe> probes, Found* found) const;
  size_t read_refs(size_t first, size_t end, Ref* refs) const;
  bool is_large() const;
  // Null if its member is sound.
  const char* fault_of(Key key) const;
  void insert(const Name& name, double score, int64_t deadline, SkipListHint hint);
  void move_deadline(Ref ref, int64_t from, int64_t to);
  void unlink(Ref ref, uint64_t hash, SkipListHint hint);
  void build_index(size_t room);
  void tidy(std::span<const Ref> removed);
  void erase_all(std::span<const Ref> refs);

  SkipList<Key, Order> list_;
  // Null while it has a few members.
  std::unique_ptr<Index> index_;
  // Keys tell how far a score is from this one, the set's first. So timestamps differ in them too.
  double origin_ = 0;
  // Null while no member has one.
  std::unique_ptr<Deadlines> deadlines_;
  MemberStore store_;
};

}  // namespace winnow
