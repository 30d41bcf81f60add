#include "winnow/member_store.h"

#include <algorithm>
#include <new>
#include <utility>

#include "base/allocation.h"

namespace winnow {
namespace {

using Ref = MemberStore::Ref;

template <class T>
void store(char* bytes, T value) {
  std::memcpy(bytes, &value, sizeof value);
}

char* copy_of(const char* bytes, size_t size, size_t room) {
  return static_cast<char*>(std::memcpy(::operator new(room), bytes, size));
}

constexpr size_t kNextHoleAt = 0;
// Not kept up in the first hole of a size, which spares a cache miss when one is filled.
constexpr size_t kPreviousHoleAt = sizeof(Ref);

}  // namespace

template <class Visit>
void MemberStore::for_each_in(uint32_t page, Visit visit) const {
  const Ref end = (page * kPageBytes) + pages_[page].used;
  for (Ref ref = page * kPageBytes; ref < end; ref += static_cast<Ref>(bytes_of(at(ref))))
    visit(ref, tag_of(at(ref)) == kHole);
}

MemberStore::~MemberStore() {
  for (const Page& page : pages_) heap_bytes_ -= page.capacity;
  for (uint32_t page = 0; page < pages_.size(); ++page) {
    if (heap_bytes_ != 0 && pages_[page].bytes != nullptr)
      for_each_in(page, [&](Ref ref, bool /*is_hole*/) { release_name(at(ref)); });
    ::operator delete(pages_[page].bytes);
  }
}

void MemberStore::copy_from(const MemberStore& other) {
  pages_ = other.pages_;
  first_holes_ = other.first_holes_;
  heap_bytes_ = other.heap_bytes_;
  live_bytes_ = other.live_bytes_;
  hole_bytes_ = other.hole_bytes_;
  open_page_ = other.open_page_;
  free_page_ = other.free_page_;
  page_count_ = other.page_count_;
  size_t long_name_bytes = heap_bytes_;
  for (Page& page : pages_) {
    if (page.bytes != nullptr) page.bytes = copy_of(page.bytes, page.used, page.capacity);
    long_name_bytes -= page.capacity;
  }
  for (uint32_t page = 0; page < pages_.size() && long_name_bytes != 0; ++page) {
    if (pages_[page].bytes == nullptr) continue;
    for_each_in(page, [&](Ref ref, bool /*is_hole*/) {
      if ((tag_of(at(ref)) & kSizeBits) == kOutside) copy_name(ref);
    });
  }
}

// Gives the old one.
char* MemberStore::copy_name(Ref ref) {
  const std::string_view text = name(ref);
  store(at(ref) + kHeadBytes,
        std::string_view(copy_of(text.data(), text.size(), text.size()), text.size()));
  return const_cast<char*>(text.data());
}

bool MemberStore::renew(size_t page) {
  if (page >= pages_.size()) return false;
  Page& own = pages_[page];
  if (own.bytes == nullptr) return true;
  ::operator delete(std::exchange(own.bytes, copy_of(own.bytes, own.used, own.capacity)));
  for_each_in(static_cast<uint32_t>(page), [&](Ref ref, bool /*is_hole*/) {
    if ((tag_of(at(ref)) & kSizeBits) == kOutside && can_leave_gaps(name(ref).size()))
      ::operator delete(copy_name(ref));
  });
  return true;
}

void MemberStore::reserve(size_t members, size_t name_bytes) {
  if (page_count_ != 0 || name_bytes >= members * kOutside) return;
  open_page();
  grow(pages_[open_page_], std::min<size_t>((members * kHeadBytes) + name_bytes, kMaxUsedBytes));
}

void MemberStore::grow(Page& page, size_t bytes) {
  const size_t capacity = heap_size(bytes);
  auto* grown = static_cast<char*>(::operator new(capacity));
  std::copy_n(page.bytes, page.used, grown);
  ::operator delete(std::exchange(page.bytes, grown));
  heap_bytes_ += capacity - std::exchange(page.capacity, static_cast<uint16_t>(capacity));
}

size_t MemberStore::memory_bytes() const {
  return heap_bytes_ + heap_size(pages_.capacity() * sizeof(Page)) +
         heap_size(first_holes_.capacity() * sizeof(Ref));
}

bool MemberStore::has_room_for(size_t members) const {
  // The spare ones are for tidy().
  constexpr size_t kMaxPages = (kNoRef / kPageBytes) - 4;
  return page_count_ + (members / (kMaxUsedBytes / bytes_with(kTimed | (kOutside - 1)))) <
         kMaxPages;
}

void MemberStore::open_page() {
  if (free_page_ == kNoRef) {
    open_page_ = static_cast<uint32_t>(pages_.size());
    pages_.emplace_back();
  } else {
    open_page_ = std::exchange(free_page_, pages_[free_page_].used);
    pages_[open_page_].used = 0;
  }
  ++page_count_;
}

Ref MemberStore::allocate(size_t bytes) {
  Ref ref = bytes - kMinBytes < first_holes_.size() ? first_holes_[bytes - kMinBytes] : kNoRef;
  if (ref != kNoRef) {
    unlink_hole(ref);
  } else {
    if (open_page_ == kNoRef || pages_[open_page_].used + bytes > kMaxUsedBytes) open_page();
    Page& page = pages_[open_page_];
    // A small set's last page grows in steps.
    if (page.used + bytes > page.capacity)
      grow(page, page_count_ > 8 ? kMaxUsedBytes : page.used + bytes);
    ref = (open_page_ * kPageBytes) + page.used;
    page.used += static_cast<uint32_t>(bytes);
  }
  pages_[ref / kPageBytes].live += static_cast<uint16_t>(bytes);
  live_bytes_ += static_cast<uint32_t>(bytes);
  return ref;
}

Ref MemberStore::add(const Member& member) {
  const std::string_view name = member.name;
  const size_t tag =
      std::min(name.size(), kOutside) | (member.deadline != Member::kNoDeadline ? kTimed : 0);
  const Ref ref = allocate(bytes_with(tag));
  char* record = at(ref);
  store(record + sizeof(double), static_cast<uint8_t>(tag));
  char* text = record + kHeadBytes;
  if (name.size() >= kOutside) {
    text = static_cast<char*>(::operator new(name.size()));
    heap_bytes_ += heap_size(name.size());
    store(record + kHeadBytes, std::string_view(text, name.size()));
  }
  std::ranges::copy(name, text);
  update(ref, member.score, member.deadline);
  return ref;
}

bool MemberStore::update(Ref ref, double score, int64_t deadline) {
  char* record = at(ref);
  if ((tag_of(record) & kTimed) != 0) {
    store(record + bytes_of(record) - sizeof deadline, deadline);
  } else if (deadline != Member::kNoDeadline) {
    return false;
  }
  store(record, score);
  return true;
}

void MemberStore::release_name(const char* record) {
  if ((tag_of(record) & kSizeBits) != kOutside) return;
  const auto name = load<std::string_view>(record + kHeadBytes);
  heap_bytes_ -= heap_size(name.size());
  ::operator delete(const_cast<char*>(name.data()));
}

void MemberStore::remove(Ref ref) {
  char* record = at(ref);
  const size_t bytes = bytes_of(record);
  release_name(record);
  if (bytes - kMinBytes >= first_holes_.size()) first_holes_.resize(bytes - kMinBytes + 1, kNoRef);
  const Ref next = std::exchange(first_holes_[bytes - kMinBytes], ref);
  if (next != kNoRef) store(at(next) + kPreviousHoleAt, ref);
  store(record + kNextHoleAt, next);
  store(record + sizeof(double), uint8_t{kHole});
  store(record + kHeadBytes, static_cast<uint8_t>(bytes));
  pages_[ref / kPageBytes].live -= static_cast<uint16_t>(bytes);
  live_bytes_ -= static_cast<uint32_t>(bytes);
  hole_bytes_ += static_cast<uint32_t>(bytes);
}

void MemberStore::unlink_hole(Ref ref) {
  const size_t bytes = bytes_of(at(ref));
  const auto next = load<Ref>(at(ref) + kNextHoleAt);
  hole_bytes_ -= static_cast<uint32_t>(bytes);
  if (Ref& first = first_holes_[bytes - kMinBytes]; first == ref) {
    first = next;
    return;
  }
  const auto previous = load<Ref>(at(ref) + kPreviousHoleAt);
  store(at(previous) + kNextHoleAt, next);
  if (next != kNoRef) store(at(next) + kPreviousHoleAt, previous);
}

void MemberStore::tidy(std::span<const Ref> removed, const Moved& moved) {
  uint32_t last = kNoRef;
  for (const Ref ref : removed) {
    if (std::exchange(last, ref / kPageBytes) != ref / kPageBytes) tidy_page(last, moved);
  }
}

// It moves at most one byte for three that were removed.
void MemberStore::tidy_page(uint32_t index, const Moved& moved) {
  constexpr uint32_t kHarmlessBytes = 256;
  if (index >= pages_.size() || pages_[index].bytes == nullptr) return;
  const Page page = pages_[index];
  const bool is_sparse = 4U * page.live < page.used && hole_bytes_ > live_bytes_ + kHarmlessBytes;
  if (page.live != 0 && !is_sparse) return;

  if (open_page_ == index) open_page_ = kNoRef;
  for_each_in(index, [&](Ref ref, bool is_hole) {
    if (is_hole) unlink_hole(ref);
  });
  for_each_in(index, [&](Ref ref, bool is_hole) {
    if (is_hole) return;
    const size_t bytes = bytes_of(at(ref));
    const Ref copy = allocate(bytes);
    std::copy_n(at(ref), bytes, at(copy));
    moved(ref, copy);
  });
  ::operator delete(page.bytes);
  heap_bytes_ -= page.capacity;
  live_bytes_ -= page.live;
  pages_[index] = {.used = std::exchange(free_page_, index)};
  if (--page_count_ != 0) return;
  pages_ = std::vector<Page>();
  first_holes_ = std::vector<Ref>();
  free_page_ = kNoRef;
}

}  // namespace winnow
