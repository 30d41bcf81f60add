#include "winnow/versioned_map.h"

#include <algorithm>
#include <array>
#include <boost/container/static_vector.hpp>
#include <boost/endian/conversion.hpp>
#include <new>
#include <tuple>
#include <vector>

#include "base/allocation.h"

namespace winnow {

// The field's and the value's bytes follow it.
struct VersionedMap::Stored {
  static constexpr uint32_t kDeleted = UINT32_MAX;

  uint64_t version;
  uint32_t field_size;
  uint32_t value_size;

  char* bytes() { return reinterpret_cast<char*>(this + 1); }
  size_t memory_bytes() const {
    return heap_size(sizeof(Stored) + field_size + (value_size != kDeleted ? value_size : 0));
  }
  std::pair<std::string_view, uint64_t> place() { return {{bytes(), field_size}, version}; }
  Row view() {
    Row row{{bytes(), field_size}, version};
    if (value_size != kDeleted) row.value = {bytes() + field_size, value_size};
    return row;
  }
};

struct VersionedMap::Probe {
  Probe(std::string_view field, uint64_t version) : place(field, version) {
    std::array<unsigned char, sizeof start> bytes{};
    std::ranges::copy(field.substr(0, sizeof start), bytes.begin());
    start = boost::endian::load_big_u64(bytes.data());
  }

  uint64_t start;
  std::pair<std::string_view, uint64_t> place;
};

template <class A, class B>
bool VersionedMap::Order::operator()(const A& a, const B& b) const {
  const auto place_of = [](const auto& one) {
    if constexpr (requires { one.row; }) {
      return one.row->place();
    } else {
      return one.place;
    }
  };
  return a.start != b.start ? a.start < b.start : place_of(a) < place_of(b);
}

VersionedMap::~VersionedMap() {
  list_.for_each_run(0, size(), [&](std::span<const Key> keys) {
    for (const Key& key : keys) ::operator delete(key.row);
  });
}

void VersionedMap::release(Stored* row) {
  row_bytes_ -= row->memory_bytes();
  ::operator delete(row);
}

// NOLINTNEXTLINE(bugprone-exception-escape)
Status VersionedMap::put(const Row& row) noexcept {
  const std::string_view value = row.value.value_or("");
  if (std::max({row.field.size(), value.size(), size() + 1}) > kMaxSize)
    return Error{"a map's sizes must be below 2^32 - 1"};
  const Stored head{row.version, static_cast<uint32_t>(row.field.size()),
                    row.value ? static_cast<uint32_t>(value.size()) : Stored::kDeleted};
  // NOLINTNEXTLINE(clang-analyzer-cplusplus.PlacementNew): it supposes that the size can wrap.
  auto* stored = new (::operator new(head.memory_bytes())) Stored(head);
  std::ranges::copy(value, std::ranges::copy(row.field, stored->bytes()).out);
  row_bytes_ += head.memory_bytes();
  const Key key{Probe(row.field, row.version).start, stored};
  if (list_.insert(key)) return {};
  Stored* replaced = list_.find(key)->row;
  list_.replace(key);
  release(replaced);
  return {};
}

bool VersionedMap::erase(std::string_view field, uint64_t version) noexcept {
  const Key* found = list_.find(Probe(field, version));
  if (found == nullptr) return false;
  const Key key = *found;
  list_.erase(key);
  release(key.row);
  return true;
}

size_t VersionedMap::renew(size_t first) noexcept {
  const size_t end = std::min(size(), first + kRenewedPerStep);
  for (size_t rank = first; rank < end; ++rank) {
    Stored* row = list_.at(rank).row;
    if (can_leave_gaps(row->memory_bytes())) std::ignore = put(row->view());
  }
  return end;
}

size_t VersionedMap::count_below(std::string_view field, uint64_t version, bool or_equal) const {
  const Probe probe(field, version);
  if (!or_equal) return list_.rank_of(probe);
  return list_.count_before([&](const Key& key) { return !Order()(probe, key); });
}

std::optional<VersionedMap::Row> VersionedMap::find(std::string_view field,
                                                    uint64_t version) const {
  const Key* last = list_.last_not_above(Probe(field, version));
  return last != nullptr && last->row->place().first == field ? std::optional(last->row->view())
                                                              : std::nullopt;
}

VersionedMap::Row VersionedMap::at(size_t rank) const { return list_.at(rank).row->view(); }

// The steps grow, so that a short visit fetches little.
size_t VersionedMap::for_each(size_t first, size_t end, const Visit& visit) const {
  constexpr size_t kMaxStep = 128;
  end = std::min(end, size());
  for (size_t step = 16; first < end; step = std::min(2 * step, kMaxStep)) {
    boost::container::static_vector<Stored*, kMaxStep> rows;
    list_.for_each_run(first, std::min(end, first + step), [&](std::span<const Key> keys) {
      for (const Key& key : keys) prefetch_line(rows.emplace_back(key.row));
    });
    for (Stored* row : rows) {
      ++first;
      if (!visit(row->view())) return first;
    }
  }
  return first;
}

void VersionedMap::find(std::span<const Row> wanted, std::optional<Row>* found) const {
  boost::container::static_vector<Probe, kMaxBatch> probes;
  for (const Row& row : wanted) probes.emplace_back(row.field, row.version);
  std::array<SkipList<Key, Order>::Found, kMaxBatch> places;
  list_.search<false, Probe>({probes.data(), probes.size()}, places.data(),
                             [](const Probe& probe, const Key& key) {
                               if (probe.start == key.start) prefetch_line(key.row);
                               return probe.start == key.start;
                             });
  for (size_t i = 0; i < wanted.size(); ++i) {
    const Key* last = places[i].last;
    const bool is_held = last != nullptr && last->start == probes[i].start &&
                         last->row->place().first == wanted[i].field;
    found[i] = is_held ? std::optional(last->row->view()) : std::nullopt;
  }
}

void VersionedMap::for_each_node(
    const std::function<void(size_t, std::span<const Row>, std::span<const uint32_t>)>& visit)
    const {
  list_.for_each_node(
      [&](size_t level, std::span<const Key> keys, std::span<const uint32_t> spans) {
        std::vector<Row> rows;
        for (const Key& key : keys) rows.push_back(key.row->view());
        visit(level, rows, spans);
      });
}

Status VersionedMap::validate(size_t first, size_t end) const { return list_.validate(first, end); }

}  // namespace winnow
