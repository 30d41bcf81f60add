// The buckets are those of HeavyGuardian (Yang et al., KDD 2018), which decay as HeavyKeeper's rows
// do but give an item one cell in one cache line. It departs from the paper in three ways:
//
// - Listed items need no cell.
// - The decay's exponent has a limit. Without one, a long stream locks every bucket, and an item
//   that becomes frequent later never gets in.
// - An increment decays a count in one step, by its expected amount.
#include "winnow/top_k.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "base/allocation.h"
#include "base/text.h"
#include "base/xxh3.h"
#include "structures/by_shard.h"
#include "structures/filter_math.h"
#include "winnow/prefetch.h"

namespace winnow {
namespace {

// A cell is a count above a print.
constexpr uint32_t kPrintBits = 24;
constexpr uint64_t kPrintMask = (uint64_t{1} << kPrintBits) - 1;

// An empty cell has print 0.
uint64_t print_of(uint64_t hash) { return std::max<uint64_t>(hash & kPrintMask, 1); }

size_t chain_count(uint32_t k) { return std::bit_ceil(size_t{4} * k); }

// Two cells of a bucket, by their offsets in it.
struct Found {
  // 0 if the item has none.
  uint64_t own;
  uint64_t weakest;
};

Found search(const uint64_t* bucket, uint32_t depth, uint64_t print) {
  uint64_t own = 0;
  uint64_t weakest = UINT64_MAX;
  for (uint64_t offset = 1; offset <= depth; ++offset) {
    own = (bucket[offset] & kPrintMask) == print ? offset : own;
    weakest = std::min(weakest, (bucket[offset] & ~kPrintMask) | offset);
  }
  return {own, weakest & kPrintMask};
}

}  // namespace

// The steps of an add, each of which tells the recorder.
class TopK::Adder {
 public:
  Adder(TopK& top, Recorder* recorder) : top_(top), recorder_(recorder) {}

  std::optional<std::string> add(std::string_view item, uint64_t hash, uint64_t increment) {
    if (const uint32_t slot = top_.find(item, hash); slot != kNoSlot) {
      const uint32_t position = top_.slots_[slot].position;
      sink(position, {top_.places_[position].count + increment, slot});
      return std::nullopt;
    }
    const uint64_t bucket = top_.bucket_of(hash);
    const Found found = search(&top_.words_[bucket], top_.params_.depth, print_of(hash));
    const uint64_t count =
        increment + (found.own != 0 ? top_.words_[bucket + found.own] >> kPrintBits : 0);
    if (count >= top_.least_count()) {
      if (found.own != 0) set_word(bucket + found.own, 0);
      return enter(item, hash, count);
    }
    found.own != 0 ? set_word(bucket + found.own, (count << kPrintBits) | print_of(hash))
                   : contend(bucket, bucket + found.weakest, hash, count);
    return std::nullopt;
  }

 private:
  void set_word(uint64_t index, uint64_t word) {
    top_.words_[index] = word;
    if (recorder_ != nullptr) recorder_->set_word(index, word);
  }
  void set_place(uint32_t position, Place place) {
    top_.set_place(position, place);
    if (recorder_ != nullptr) recorder_->set_place(position, place);
  }

  // From [0, 1).
  double draw() {
    top_.tallies_.random = (top_.tallies_.random * 0xd1342543de82ef95) + 1;
    return static_cast<double>(static_cast<int64_t>(top_.tallies_.random >> 40U)) * 0x1p-24;
  }

  // An item with `count` and no cell meets the weakest one of its bucket.
  void contend(uint64_t bucket, uint64_t cell, uint64_t hash, uint64_t count) {
    const uint64_t word = top_.words_[cell];
    const uint64_t held = word >> kPrintBits;
    const double chance = top_.chances_[std::min(held, kMaxExponent)];
    const auto blows = static_cast<uint64_t>(
        static_cast<int64_t>((static_cast<double>(static_cast<int64_t>(count)) * chance) + draw()));
    const bool wins = count > held || blows >= held;
    const uint64_t lost = top_.words_[bucket] + (wins ? held : count + blows);
    set_word(cell, wins ? (count << kPrintBits) | print_of(hash) : word - (blows << kPrintBits));
    set_word(bucket, lost);
    top_.tallies_.most_lost = std::max(top_.tallies_.most_lost, lost);
  }

  // The item takes the lowest place, and the one that had it goes back to its bucket.
  std::optional<std::string> enter(std::string_view item, uint64_t hash, uint64_t count) {
    const Place lowest = top_.places_.front();
    if (lowest.count != 0) {
      const uint64_t old_hash = top_.slots_[lowest.slot].hash;
      const uint64_t bucket = top_.bucket_of(old_hash);
      const Found found = search(&top_.words_[bucket], top_.params_.depth, 0);
      contend(bucket, bucket + found.weakest, old_hash, std::min(lowest.count, kMaxCellCount));
    }
    std::optional<std::string> expelled = top_.take_name(lowest.slot);
    top_.put_name(lowest.slot, item, hash);
    if (recorder_ != nullptr) recorder_->set_name(lowest.slot, item);
    sink(0, {count, lowest.slot});
    return expelled;
  }

  // Its first step also passes an equal count, so that ties leave the list in RedisBloom's order.
  void sink(uint32_t position, Place place) {
    const std::span<const Place> places = top_.places_;
    for (uint64_t bound = place.count + 1;; bound = place.count) {
      uint32_t child = (2 * position) + 1;
      if (child >= places.size()) break;
      if (child + 1 < places.size() && places[child + 1].count < places[child].count) ++child;
      if (places[child].count >= bound) break;
      set_place(std::exchange(position, child), places[child]);
    }
    set_place(position, place);
  }

  TopK& top_;
  Recorder* recorder_;
};

TopK::Params TopK::resolved(Params params) {
  if (params.width == 0) params.width = (8 * params.k) + 120;
  return params;
}

Result<size_t> TopK::empty_bytes(const Params& params) {
  if (params.k == 0 || params.k > kMaxK) return Error{"k must be in the range [1, 16777216]"};
  if (params.depth == 0 || params.depth > kMaxDepth)
    return Error{"depth must be in the range [1, 1024]"};
  if (std::isnan(params.decay) || params.decay <= 0 || params.decay > 1)
    return Error{"decay must be in the range (0, 1]"};
  return zeroed_size(word_count(resolved(params)) * sizeof(uint64_t)) +
         heap_size(params.k * sizeof(Place)) + heap_size(params.k * sizeof(Slot)) +
         heap_size(chain_count(params.k) * sizeof(uint32_t));
}

size_t TopK::name_bytes(size_t size) {
  return size <= std::string().capacity() ? 0 : heap_size(size + 1);
}

size_t TopK::bytes_of_names(size_t count) const {
  return std::min(count * longest_name_, name_bytes_ + (count * std::string().capacity()));
}

Result<TopK> TopK::create(const Params& params) {
  const auto bytes = empty_bytes(params);
  if (!bytes) return bytes.error();
  return TopK(resolved(params));
}

TopK::TopK(const Params& params)
    : params_(params),
      words_(static_cast<uint64_t*>(allocate_zeroed(word_count(params) * sizeof(uint64_t))),
             {word_count(params) * sizeof(uint64_t)}),
      places_(params.k),
      slots_(params.k),
      chains_(chain_count(params.k), kNoSlot),
      fixed_bytes_(*empty_bytes(params)) {
  for (uint32_t slot = 0; slot < params.k; ++slot) set_place(slot, {0, slot});
  double chance = 1;
  for (float& entry : chances_)
    entry = static_cast<float>(std::exchange(chance, chance * params.decay));
}

uint64_t TopK::bucket_of(uint64_t hash) const {
  return multiply_high(hash, params_.width) * (params_.depth + 1);
}

uint32_t TopK::find(std::string_view item, uint64_t hash) const {
  uint32_t slot = chains_[chain_of(hash)];
  while (slot != kNoSlot && (slots_[slot].hash != hash || !same_bytes(*slots_[slot].name, item)))
    slot = slots_[slot].next;
  return slot;
}

std::optional<std::string> TopK::take_name(uint32_t slot) {
  Slot& held = slots_[slot];
  if (!held.name) return std::nullopt;
  uint32_t* link = &chains_[chain_of(held.hash)];
  while (*link != slot) link = &slots_[*link].next;
  *link = held.next;
  name_bytes_ -= name_bytes(held.name->size());
  return std::exchange(held.name, std::nullopt);
}

void TopK::put_name(uint32_t slot, std::string_view name, uint64_t hash) {
  Slot& empty = slots_[slot];
  empty.name.emplace(name);
  empty.hash = hash;
  empty.next = std::exchange(chains_[chain_of(hash)], slot);
  name_bytes_ += name_bytes(name.size());
  longest_name_ = std::max(longest_name_, name.size());
}

void TopK::set_place(uint32_t position, Place place) {
  places_[position] = place;
  slots_[place.slot].position = position;
}

void TopK::set_name(uint32_t slot, std::string_view name) {
  take_name(slot);
  put_name(slot, name, xxh3_64(name, params_.seed));
}

[[gnu::flatten]] Result<std::vector<TopK::Expelled>> TopK::add(Items items,
                                                               std::span<const uint64_t> increments,
                                                               Recorder* recorder) {
  __uint128_t total = __uint128_t{tallies_.total} + (increments.empty() ? items.size() : 0);
  for (const uint64_t increment : increments) total += increment;
  if (total > max_total())
    return Error{"the total count would pass " + std::to_string(max_total())};
  tallies_.total = static_cast<uint64_t>(total);

  std::vector<Expelled> expelled;
  Adder adder(*this, recorder);
  std::array<uint64_t, kMaxProbes> hashes;
  for (size_t start = 0; start < items.size(); start += kMaxProbes) {
    const size_t size = std::min(kMaxProbes, items.size() - start);
    for (size_t i = 0; i < size; ++i) {
      hashes[i] = xxh3_64(items[start + i], params_.seed);
      prefetch_line(&words_[bucket_of(hashes[i])]);
      prefetch_line(&chains_[chain_of(hashes[i])]);
    }
    for (size_t i = start; i < start + size; ++i) {
      if (auto name =
              adder.add(items[i], hashes[i - start], increments.empty() ? 1 : increments[i]))
        expelled.push_back({i, std::move(*name)});
    }
  }
  return expelled;
}

bool TopK::is_listed(std::string_view item) const {
  return find(item, xxh3_64(item, params_.seed)) != kNoSlot;
}

uint64_t TopK::count(std::string_view item) const {
  const uint64_t hash = xxh3_64(item, params_.seed);
  if (const uint32_t slot = find(item, hash); slot != kNoSlot)
    return places_[slots_[slot].position].count;
  const uint64_t* bucket = &words_[bucket_of(hash)];
  const uint64_t own = search(bucket, params_.depth, print_of(hash)).own;
  return own != 0 ? bucket[own] >> kPrintBits : 0;
}

std::vector<TopK::Listed> TopK::list() const {
  std::vector<const Place*> order;
  order.reserve(places_.size());
  for (const Place& place : places_) {
    if (place.count != 0 && name(place.slot)) order.push_back(&place);
  }
  // Ties stay in the heap's order.
  std::ranges::sort(order, {}, [](const Place* place) { return std::pair(~place->count, place); });
  std::vector<Listed> listed(order.size());
  std::ranges::transform(order, listed.begin(), [&](const Place* place) {
    return Listed{*name(place->slot), place->count};
  });
  return listed;
}

void TopK::prefetch(Items items) const {
  for (const std::string_view item : items) {
    const uint64_t hash = xxh3_64(item, params_.seed);
    prefetch_line(&words_[bucket_of(hash)]);
    prefetch_line(&chains_[chain_of(hash)]);
  }
}

void TopK::warm_up() const { fault_in(words_.get(), words_.get_deleter().bytes); }

Status TopK::validate(size_t first, size_t end) const {
  for (size_t position = first; position < end; ++position) {
    const Place place = places_[position];
    const Slot& held = slots_[place.slot];
    if (position != 0 && place.count < places_[(position - 1) / 2].count)
      return Error{"the list is out of order"};
    if (held.position != position) return Error{"two places share a name"};
    if (held.name ? find(*held.name, held.hash) != place.slot : place.count != 0)
      return Error{"a listed item cannot be found by its name"};
  }
  return {};
}

void TopK::mend() {
  std::vector<Place> places(params_.k);
  bool is_sound = std::ranges::is_heap(places_, std::greater{}, &Place::count);
  for (uint32_t slot = 0; slot < params_.k; ++slot) {
    const Slot& held = slots_[slot];
    const Place place = places_[held.position];
    const bool is_repeat = held.name && find(*held.name, held.hash) != slot;
    if (is_repeat) take_name(slot);
    is_sound &= place.slot == slot && !is_repeat && (held.name || place.count == 0);
    places[slot] = {place.slot == slot && held.name ? place.count : 0, slot};
  }
  if (is_sound) return;
  std::ranges::sort(places, {}, &Place::count);
  for (uint32_t position = 0; position < params_.k; ++position)
    set_place(position, places[position]);
}

}  // namespace winnow
