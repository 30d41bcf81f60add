// The integers are cut into aligned spans. A value is stored as its span's hash plus its offset, so
// a range is a range of stored numbers, and its error is the same wherever it lies. That is the
// idea of Costa, Ferragina and Vinciguerra, "Grafite", and of Eslami and Dayan, "Memento Filter".
//
// In both, the values of one span lie together, so dense ones make inserts slow. Here a span is a
// node that takes four values and passes later ones on to eight smaller nodes, each with a hash of
// its own. A query asks a node's children only if it is full, which it then stays. The work follows
// the logarithm of the reach, whatever the values are.
//
// A string is stored as a node for each of its prefixes, and one for the whole.
#include "winnow/range_filter.h"

#include <algorithm>
#include <array>
#include <bit>
#include <boost/container/small_vector.hpp>
#include <cmath>

#include "structures/layered/batch.h"
#include "structures/layered/sizing.h"
#include "structures/range/table.h"

namespace winnow {
namespace {

using range::kMaxLeafShift;
using range::Node;
using range::Verdict;
using Blueprint = LayeredFilter::Blueprint;
using Nodes = boost::container::small_vector<Node, kMaxProbes>;

constexpr uint32_t kChildBits = 3;
// A wider range is answered "maybe": by then it mostly would be.
constexpr uint64_t kMaxQueriedNodes = 512;

// The first nodes are at most a quarter of the reach. That bounds what their children add to the
// error.
uint8_t top_shift(uint64_t max_range) {
  return static_cast<uint8_t>(std::max(std::bit_width(max_range), 3) - 3);
}

// The most stored numbers that one query can match: its width, and the full nodes at its two ends.
double numbers_covered(uint64_t max_range) {
  const uint8_t shift = top_shift(max_range);
  const double ends = shift > kMaxLeafShift ? 2 * std::ldexp(8.0 / 7, shift) : 0;
  return std::max(1.0, static_cast<double>(max_range)) + ends;
}

// At worst no two strings share a prefix, as far as there are so many.
double entries_for(uint64_t values, uint64_t prefix_bytes) {
  auto entries = static_cast<double>(values);
  for (uint64_t bytes = 1; bytes <= prefix_bytes; ++bytes) {
    entries += std::min(static_cast<double>(values),
                        std::ldexp(1, static_cast<int>(8 * std::min<uint64_t>(bytes, 8))));
  }
  return entries;
}

LayerShape plan_layer(const Blueprint& blueprint, size_t index, uint64_t capacity) {
  const double entries_per_number =
      error_budget(blueprint.params, index) / numbers_covered(blueprint.options[0]);
  // A place gets 0.7 to 1.4 entries, which costs the fewest bits.
  const double bits = std::round(-std::log2(entries_per_number));
  const double entries_per_group = range::kPlaces * entries_per_number * std::exp2(bits);
  const Spread spread(entries_for(capacity, blueprint.options[1]), blueprint.params.shards,
                      0.9 * 8 * LayerShape::kMaxSegmentBytes / (bits + 5));
  // The values of a node come together, which doubles the deviation.
  const double limit = std::ceil(spread.most(2 * 4.5));
  const double groups = std::ceil(limit / entries_per_group);
  // The spare room keeps the rows of groups that an insert must move short.
  const double entry_bits =
      std::max(limit * (bits + 1.4), spread.mean * std::max(bits + 1.7, 1.03 * (bits + 1)));
  const double step = std::ceil(((entry_bits / groups) + range::kPlaces + 4) / 8);
  const double overhang = groups == 1 ? 0 : std::min(400.0, 6 * std::sqrt(limit)) * (bits + 1) / 8;
  const double bytes = range::kHeaderBytes + (groups * (range::kDirectoryBytes + step)) + overhang +
                       range::kPaddingBytes;
  return {.capacity = capacity,
          .segments = spread.segments,
          .segment_bytes = static_cast<uint32_t>(std::ceil(bytes / 8)) * 8,
          .limit = static_cast<uint32_t>(limit),
          .cells = static_cast<uint32_t>(groups),
          .step = static_cast<uint32_t>(step),
          .bits = static_cast<uint8_t>(bits)};
}

Status validate(RangeReach reach, double error) {
  if ((reach.max_range == 0) == (reach.prefix_bytes == 0)) {
    return Error{"a range filter has either a range or a prefix length, of at least 1"};
  }
  if (reach.prefix_bytes > RangeReach::kMaxPrefixBytes)
    return Error{"prefix length must be in the range [1, 256]"};
  if (std::max(1.0, static_cast<double>(reach.max_range)) >
      RangeReach::kMaxRangeOverError * error) {
    return Error{"the range divided by the error rate must be at most 1e13"};
  }
  return {};
}

// Keeps the order.
uint64_t as_unsigned(int64_t value) { return static_cast<uint64_t>(value) ^ (uint64_t{1} << 63U); }

// The range lies in one span of 2^shift values.
[[gnu::always_inline]] inline void set_node(Node& node, uint64_t first, uint64_t last,
                                            uint8_t shift, size_t item, uint64_t seed) {
  const std::array<uint64_t, 2> name{first >> shift, shift};
  node.hash = xxh3_128({reinterpret_cast<const char*>(name.data()), sizeof name}, seed);
  node.first = first;
  node.last = last;
  node.item = static_cast<uint32_t>(item);
  node.shift = shift;
  node.verdict = Verdict::kAbsent;
}

// Appends the nodes of 2^shift values that hold the range.
[[gnu::always_inline]] inline void cut(uint64_t first, uint64_t last, uint8_t shift, size_t item,
                                       uint64_t seed, Nodes& nodes) {
  for (uint64_t start = first;;) {
    const uint64_t end = std::min(last, start | ((uint64_t{1} << shift) - 1));
    set_node(nodes.emplace_back(), start, end, shift, item, seed);
    if (end == last) return;
    start = end + 1;
  }
}

Node string_node(std::string_view bytes, uint64_t seed, size_t item) {
  return {xxh3_128(bytes, seed), 0, 0, static_cast<uint32_t>(item), 0, Verdict::kAbsent};
}

// Its own seed tells a whole string from a prefix.
Node whole_string_node(std::string_view bytes, uint64_t seed, size_t item) {
  return string_node(bytes, ~seed, item);
}

bool is_settled(const Node& node) {
  return node.verdict == Verdict::kFound || node.verdict == Verdict::kAdded;
}

// Takes the roots that are not settled through one layer, a level at a time.
template <class Visit>
__attribute__((flatten)) void walk(const LayeredFilter& filter, Nodes& roots, FilterHost& host,
                                   Visit visit) {
  std::array<Nodes, 2> levels;
  for (size_t i = 0; i < roots.size(); ++i) {
    if (!is_settled(roots[i])) levels[0].emplace_back(roots[i]).item = static_cast<uint32_t>(i);
  }
  for (size_t depth = 0; !levels[depth % 2].empty(); ++depth) {
    Nodes& nodes = levels[depth % 2];
    for (size_t start = 0; start < nodes.size(); start += kMaxProbes) {
      by_shard(filter, std::span(&nodes[start], std::min(kMaxProbes, nodes.size() - start)), host,
               visit);
    }
    for (const Node& node : nodes) {
      if (node.verdict == Verdict::kAskChildren) {
        cut(node.first, node.last, static_cast<uint8_t>(node.shift - kChildBits), node.item,
            filter.params().seed, levels[(depth + 1) % 2]);
      } else if (!is_settled(roots[node.item])) {
        roots[node.item].verdict = node.verdict;
      }
    }
    nodes.clear();
  }
}

// In the layers before `end`.
void search(const LayeredFilter& filter, size_t end, Nodes& roots, FilterHost& host) {
  for (size_t index = end; index-- > 0;) {
    const Layer& layer = filter.layers()[index];
    if (layer.bytes)
      walk(filter, roots, host, [&](std::span<Node> nodes) { range::search(layer, nodes); });
  }
}

// Grows the filter as needed while `room` has no error.
void insert(LayeredFilter& filter, Nodes& roots, Status& room, FilterHost& host) {
  search(filter, filter.newest_layer(), roots, host);
  do {
    const auto newest = static_cast<uint8_t>(filter.newest_layer());
    walk(filter, roots, host, [&](std::span<Node> nodes) {
      range::insert(filter.layers()[newest], newest, nodes, host);
    });
    if (std::ranges::all_of(roots, is_settled)) return;
    if (room) room = filter.grow(host);
  } while (room);
}

// Gives how many were added.
uint64_t take_outcomes(const Nodes& roots, AddOutcome* outcomes) {
  uint64_t added = 0;
  for (const Node& root : roots) {
    const bool is_new = root.verdict == Verdict::kAdded;
    if (is_settled(root)) outcomes[root.item] = is_new ? AddOutcome::kAdded : AddOutcome::kPresent;
    added += is_new ? 1 : 0;
  }
  return added;
}

// Calls work(batch, start) for each batch of the values.
template <class Value, class Work>
void for_each_batch(std::span<const Value> values, Work work) {
  for (size_t start = 0; start < values.size(); start += kMaxProbes) {
    work(values.subspan(start, std::min(kMaxProbes, values.size() - start)), start);
  }
}

// append_roots(question, item, roots) appends a question's nodes, or gives true if it needs none to
// be found.
template <class Question, class AppendRoots>
__attribute__((flatten)) size_t find_each(const LayeredFilter& filter,
                                          std::span<const Question> questions,
                                          std::span<bool> found, FilterHost& host,
                                          AppendRoots append_roots) {
  Nodes roots;
  for (size_t start = 0, end = 0; start < questions.size(); start = end) {
    roots.clear();
    for (; end < questions.size() && roots.size() < kMaxProbes && end - start < kMaxProbes; ++end) {
      found[end] = append_roots(questions[end], end - start, roots);
    }
    search(filter, filter.layers().size(), roots, host);
    for (const Node& root : roots) found[start + root.item] |= is_settled(root);
  }
  return static_cast<size_t>(std::ranges::count(found, true));
}

}  // namespace

const LayeredFilter::Rules RangeFilter::kRules{
    .header_bytes = range::kHeaderBytes,
    .has_tallies = false,
    .fills_every_layer = false,
    .accepts =
        [](const Blueprint& blueprint, const LayerShape& shape, const LayerShape*) {
          return validate({blueprint.options[0], blueprint.options[1]}, blueprint.params.error) &&
                 range::accepts(shape);
        },
    .is_sound = range::is_sound,
    .plan_later = [](const Blueprint& blueprint, const LayerShape&, size_t index,
                     uint64_t capacity) { return plan_layer(blueprint, index, capacity); },
    .prefetch = range::prefetch_edit,
    .apply = [](LayeredFilter& filter, const Edit& edit,
                FilterHost&) { return range::apply(filter.layers()[edit.layer], edit); }};

Result<Blueprint> RangeFilter::plan(const FilterParams& params, RangeReach reach) {
  for (const Status& valid : {validate(params), validate(reach, params.error)}) {
    if (!valid) return valid.error();
  }
  Blueprint blueprint{&kRules, with_shards(params, 200'000), {reach.max_range, reach.prefix_bytes}};
  blueprint.first = plan_layer(blueprint, 0, params.capacity);
  return blueprint;
}

Result<RangeFilter> RangeFilter::create(const FilterParams& params, RangeReach reach) {
  return create_from<RangeFilter>(plan(params, reach));
}

AddOutcome RangeFilter::add(int64_t value) {
  AddOutcome outcome{};
  add(Integers(&value, 1), {&outcome, 1});
  return outcome;
}

void RangeFilter::add(Integers values, std::span<AddOutcome> outcomes) {
  std::ranges::fill(outcomes, AddOutcome::kNoRoom);
  std::ignore = add_pending(values, outcomes, FilterHost::none());
}

__attribute__((flatten)) Status RangeFilter::add_pending(Integers values,
                                                         std::span<AddOutcome> outcomes,
                                                         FilterHost& host) {
  const uint8_t shift = top_shift(reach().max_range);
  Status room;
  for_each_batch(values, [&](Integers batch, size_t start) {
    Nodes roots;
    for (size_t i = 0; i < batch.size(); ++i) {
      if (outcomes[start + i] != AddOutcome::kNoRoom) continue;
      cut(as_unsigned(batch[i]), as_unsigned(batch[i]), shift, i, params().seed, roots);
    }
    insert(*this, roots, room, host);
    take_outcomes(roots, &outcomes[start]);
  });
  return room;
}

size_t RangeFilter::contains(Integers values, std::span<bool> found, FilterHost& host) const {
  const uint8_t shift = top_shift(reach().max_range);
  return find_each(*this, values, found, host, [&](int64_t value, size_t item, Nodes& roots) {
    cut(as_unsigned(value), as_unsigned(value), shift, item, params().seed, roots);
    return false;
  });
}

bool RangeFilter::overlaps(int64_t min, int64_t max) const {
  bool found = false;
  overlaps(std::array{Range{min, max}}, {&found, 1});
  return found;
}

size_t RangeFilter::overlaps(std::span<const Range> ranges, std::span<bool> found,
                             FilterHost& host) const {
  const uint8_t shift = top_shift(reach().max_range);
  return find_each(*this, ranges, found, host, [&](Range range, size_t item, Nodes& roots) {
    const uint64_t first = as_unsigned(range.min);
    const uint64_t last = as_unsigned(range.max);
    if (first > last) return false;
    if ((last - first) >> shift >= kMaxQueriedNodes) return !is_empty(host);
    cut(first, last, shift, item, params().seed, roots);
    return false;
  });
}

AddOutcome RangeFilter::add(std::string_view value) {
  AddOutcome outcome{};
  add(Items(&value, 1), {&outcome, 1});
  return outcome;
}

void RangeFilter::add(Items values, std::span<AddOutcome> outcomes) {
  std::ranges::fill(outcomes, AddOutcome::kNoRoom);
  std::ignore = add_pending(values, outcomes, FilterHost::none());
}

Status RangeFilter::add_pending(Items values, std::span<AddOutcome> outcomes, FilterHost& host) {
  Status room;
  for_each_batch(values, [&](Items batch, size_t start) {
    Nodes roots;
    std::string_view previous;
    for (size_t i = 0; i < batch.size(); ++i) {
      if (outcomes[start + i] != AddOutcome::kNoRoom) continue;
      const std::string_view prefix = batch[i].substr(0, reach().prefix_bytes);
      auto bytes =
          static_cast<size_t>(std::ranges::mismatch(prefix, previous).in1 - prefix.begin());
      while (bytes < prefix.size())
        roots.push_back(string_node(prefix.substr(0, ++bytes), params().seed, i));
      previous = prefix;
    }
    insert(*this, roots, room, host);
    // A string is stored last, so that its outcome speaks for its prefixes. The later ones may
    // share a prefix that was refused.
    const auto refused = std::ranges::find_if_not(roots, is_settled);
    const size_t end = refused == roots.end() ? batch.size() : refused->item;
    roots.clear();
    for (size_t i = 0; i < end; ++i) {
      if (outcomes[start + i] == AddOutcome::kNoRoom)
        roots.push_back(whole_string_node(batch[i], params().seed, i));
    }
    insert(*this, roots, room, host);
    add_to_counter(take_outcomes(roots, &outcomes[start]), host);
  });
  return room;
}

size_t RangeFilter::contains(Items values, std::span<bool> found, FilterHost& host) const {
  return find_each(*this, values, found, host,
                   [&](std::string_view value, size_t item, Nodes& roots) {
                     roots.push_back(whole_string_node(value, params().seed, item));
                     return false;
                   });
}

bool RangeFilter::has_prefix(std::string_view prefix) const {
  bool found = false;
  has_prefix({&prefix, 1}, {&found, 1});
  return found;
}

size_t RangeFilter::has_prefix(Items prefixes, std::span<bool> found, FilterHost& host) const {
  return find_each(
      *this, prefixes, found, host, [&](std::string_view prefix, size_t item, Nodes& roots) {
        if (prefix.empty()) return !is_empty(host);
        roots.push_back(string_node(prefix.substr(0, reach().prefix_bytes), params().seed, item));
        return false;
      });
}

// It stops at the first segment that holds something.
bool RangeFilter::is_empty(FilterHost& host) const {
  const Layer& first = layers().front();
  const uint64_t per_shard = first.shape.segments / params().shards;
  for (uint64_t segment = 0; segment < first.shape.segments; ++segment) {
    const ShardLock lock(host, static_cast<uint32_t>(segment / per_shard));
    if (first.load(segment) != 0) return false;
  }
  return layers().size() == 1;
}

Census RangeFilter::census(FilterHost& host) const {
  Census census{capacity_of_layers()};
  uint64_t entries_in_newest = 0;
  for_each_segment(host, [&](size_t index, uint64_t segment) {
    const Layer& layer = layers()[index];
    const double numbers =
        std::ldexp(static_cast<double>(layer.shape.segments * layer.shape.cells) * range::kPlaces,
                   layer.shape.bits);
    census.items += layer.load(segment);
    entries_in_newest += index == newest_layer() ? layer.load(segment) : 0;
    census.estimated_error += layer.load(segment) * numbers_covered(reach().max_range) / numbers;
  });
  census.occupancy = census.items;
  if (!holds_strings()) return census;
  census.occupancy = std::min(
      counter(), static_cast<uint64_t>(static_cast<double>(census.items) /
                                       entries_for(params().capacity, reach().prefix_bytes) *
                                       static_cast<double>(params().capacity)));
  // Shared prefixes leave room for more strings.
  const uint64_t capacity = layers()[newest_layer()].shape.capacity;
  const double used =
      static_cast<double>(entries_in_newest) / entries_for(capacity, reach().prefix_bytes);
  census.items = counter();
  census.capacity =
      census.items + static_cast<uint64_t>(std::max(0.0, 1 - used) * static_cast<double>(capacity));
  return census;
}

}  // namespace winnow
