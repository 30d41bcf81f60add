#include "keyspace/journal.h"

#include <algorithm>
#include <iterator>
#include <mutex>
#include <utility>

namespace winnow {
namespace {

// Bounds what is copied under the lock. A larger unit is a block by itself, which readers share.
constexpr size_t kBlockBytes = size_t{128} << 10U;

}  // namespace

Journal::Reader::Reader(Journal& journal, Use use) : journal_(journal), use_(use) {
  const std::scoped_lock lock(journal_.lock_);
  journal_.readers_.push_back(this);
  journal_.note_readers();
}

Journal::Reader::~Reader() {
  const std::scoped_lock lock(journal_.lock_);
  std::erase(journal_.readers_, this);
  journal_.note_readers();
}

void Journal::Reader::close_block() {
  if (open_.empty()) return;
  // The next block is likely to be as large.
  const size_t size = open_.size();
  closed_.push_back(std::make_shared<const std::string>(std::exchange(open_, {})));
  open_.reserve(size);
}

void Journal::Reader::note_added(size_t bytes) {
  backlog_bytes_ += bytes;
  if (backlog_bytes_ > kMaxBacklogBytes) journal_.is_congested_ = true;
}

Journal::Blocks Journal::Reader::take(size_t enough_bytes) {
  const std::scoped_lock lock(journal_.lock_);
  close_block();
  size_t bytes = 0;
  auto end = closed_.begin();
  for (; end != closed_.end() && bytes < enough_bytes; ++end) bytes += *end ? (*end)->size() : 0;
  Blocks taken(std::move_iterator(closed_.begin()), std::move_iterator(end));
  closed_.erase(closed_.begin(), end);
  backlog_bytes_ -= bytes;
  if (journal_.is_congested()) journal_.note_readers();
  return taken;
}

uint64_t Journal::Reader::finish_with_cut() {
  const std::scoped_lock lock(journal_.lock_);
  std::erase(journal_.readers_, this);
  journal_.note_readers();
  for (Reader* other : journal_.readers_) {
    other->close_block();
    other->closed_.emplace_back();
  }
  return journal_.position();
}

void Journal::note_readers() {
  is_recording_ = !readers_.empty() && !is_mirroring_;
  is_congested_ = std::ranges::any_of(
      readers_, [](const Reader* reader) { return reader->backlog_bytes_ > kMaxBacklogBytes; });
}

void Journal::set_mirroring(bool is_mirroring) {
  const std::scoped_lock lock(lock_);
  is_mirroring_ = is_mirroring;
  note_readers();
}

void Journal::advance(uint64_t bytes) {
  const std::scoped_lock lock(lock_);
  position_ += bytes;
}

void Journal::commit(std::string& unit) {
  const size_t size = unit.size();
  Block shared;
  if (size > kBlockBytes || unit.capacity() > 2 * kBlockBytes) {
    shared = std::make_shared<const std::string>(std::exchange(unit, {}));
  }
  const std::scoped_lock lock(lock_);
  for (Reader* reader : readers_) {
    if (shared || reader->open_.size() + size > kBlockBytes) reader->close_block();
    if (shared) {
      reader->closed_.push_back(shared);
    } else {
      reader->open_ += unit;
    }
    reader->note_added(size);
  }
  position_.store(position() + size, std::memory_order_release);
  unit.clear();
}

void Journal::mirror(const Block& units, const Block& for_walk) {
  const std::scoped_lock lock(lock_);
  for (Reader* reader : readers_) {
    reader->close_block();
    reader->closed_.push_back(reader->use_ == Reader::Use::kWalk ? for_walk : units);
    reader->note_added(reader->closed_.back()->size());
  }
  position_.store(position() + units->size(), std::memory_order_release);
}

}  // namespace winnow
