#include "types/life/next_version.h"

#include <algorithm>
#include <array>
#include <optional>

#include "types/bloom/bloom_value.h"
#include "types/counting/counting_commands.h"
#include "types/cuckoo/cuckoo_commands.h"
#include "types/filter/filter_commands.h"
#include "types/range/range_value.h"
#include "types/window/window_value.h"

namespace winnow {
namespace {

constexpr std::array kTypes{&BloomValue::kType, &WindowValue::kType, &CuckooValue::kType,
                            &CountingValue::kType, &RangeValue::kType};

struct Options {
  std::optional<uint64_t> watermark;
  const ValueType* type = nullptr;
  std::optional<uint64_t> capacity;
  std::optional<double> error;
  std::optional<uint64_t> seed;
  std::optional<uint32_t> expansion;
  std::optional<uint32_t> shards;
  std::optional<WindowFilter::Millis> window;
  RangeReach reach;

  bool has_reach() const { return reach.max_range != 0 || reach.prefix_bytes != 0; }
};

const ValueType* read_type(ArgReader& args) {
  const auto* type = std::ranges::find(kTypes, to_lower(args.text()), &ValueType::name);
  args.require(type != kTypes.end(), "ERR type must be BLOOM, WINDOW, CUCKOO, COUNTING or RANGE");
  return type != kTypes.end() ? *type : nullptr;
}

Options read_options(ArgReader& args) {
  Options options;
  while (args.more()) {
    if (args.take("watermark")) {
      options.watermark = read_watermark(args);
    } else if (args.take("type")) {
      options.type = read_type(args);
    } else if (args.take("capacity")) {
      options.capacity = read_capacity(args, kBadCapacity);
    } else if (args.take("error")) {
      options.error = read_error_rate(args, kBadErrorRate);
    } else if (args.take("seed")) {
      options.seed = read_seed(args);
    } else if (args.take("expansion")) {
      options.expansion = checked_expansion(args, args.integer("ERR bad expansion"), kBadExpansion);
    } else if (args.take("nonscaling")) {
      options.expansion = 0;
    } else if (args.take("shards")) {
      options.shards = read_shards(args);
    } else if (args.take("window")) {
      options.window = read_window(args);
    } else if (!take_reach(args, options.reach)) {
      refuse_option(args);
    }
  }
  args.require(options.watermark.has_value(), "ERR WATERMARK is missing");
  return options;
}

template <class V>
const V* as(const FilterValue* filter) {
  return filter != nullptr && &filter->type() == &V::kType ? static_cast<const V*>(filter)
                                                           : nullptr;
}

void settle_type(Options& options, const FilterValue* old, ArgReader& args) {
  // No filter is made with an imported one's layout.
  const bool may_keep_type = old != nullptr && std::ranges::count(kTypes, &old->type()) != 0;
  if (options.type == nullptr) options.type = may_keep_type ? &old->type() : &BloomValue::kType;
  if (options.type == &BloomValue::kType && options.window) options.type = &WindowValue::kType;
  args.require(options.type == &WindowValue::kType || !options.window,
               "ERR only a Bloom filter can have a WINDOW");
  args.require(options.type == &RangeValue::kType || !options.has_reach(),
               "ERR only a range filter can have a MAXRANGE or a PREFIXLEN");
}

// A wrong window or kind of value would hide rows, so those of a repair's stand-in do not pass on.
void settle_window_and_reach(Options& options, const FilterValue* old, ArgReader& args) {
  const bool is_stand_in = old != nullptr && old->is_stand_in();
  if (const auto* window = as<WindowValue>(old); window != nullptr && !is_stand_in)
    options.window = options.window.value_or(window->filter().window());
  args.require(options.type != &WindowValue::kType || options.window, "ERR WINDOW is missing");
  if (options.type != &RangeValue::kType) return;
  args.require(options.has_reach() || !is_stand_in,
               "ERR a repair has lost the filter's MAXRANGE or PREFIXLEN: give one");
  const auto* range = is_stand_in ? nullptr : as<RangeValue>(old);
  if (!options.has_reach())
    options.reach = range != nullptr ? range->filter().reach() : RangeValue::kDefaultReach;
  // Its readers' bounds would be compared in another order.
  args.require(
      range == nullptr || range->filter().holds_strings() == (options.reach.prefix_bytes != 0),
      "ERR a range filter cannot change between integers and strings");
}

FilterParams params_of(const Call& call, const Options& options, const FilterValue* old) {
  FilterParams params = options.type == &CuckooValue::kType ? CuckooValue::default_params(call)
                                                            : default_params(call);
  if (old != nullptr) {
    params = old->params();
    const FilterValue::Figures figures = old->figures();
    if (figures.occupancy > figures.reserved_capacity)
      params.capacity = std::min(2 * figures.occupancy, Settings::kMaxFilterCapacity);
  }
  params.capacity = options.capacity.value_or(params.capacity);
  const bool is_alike =
      old != nullptr && options.type == &old->type() && params.capacity == old->params().capacity;
  return {.capacity = params.capacity,
          .error = options.error.value_or(params.error),
          .expansion = options.expansion.value_or(params.expansion),
          .shards = options.shards.value_or(is_alike ? params.shards : 0),
          .seed = options.seed.value_or(params.seed)};
}

Design design_of(const Options& options, const FilterParams& params, const FilterValue* old,
                 ArgReader& args) {
  if (options.type == &BloomValue::kType) return BloomValue::design(params, {});
  if (options.type == &WindowValue::kType)
    return WindowValue::design(WindowFilter::plan(params, *options.window), {}, args);
  if (options.type == &CountingValue::kType)
    return CountingValue::design(CountingFilter::plan(params), {}, args);
  if (options.type == &RangeValue::kType)
    return RangeValue::design(RangeFilter::plan(params, options.reach), {}, args);
  const auto* cuckoo = as<CuckooValue>(old);
  const auto kept =
      cuckoo != nullptr ? cuckoo->filter().blueprint().options : CuckooValue::kDefaultOptions;
  return CuckooValue::design(CuckooValue::plan(params, kept), {}, args);
}

}  // namespace

uint64_t read_watermark(ArgReader& args) {
  return args.unsigned_integer("ERR watermark must be an unsigned 64-bit integer");
}

NextVersion read_next_version(const Call& call, ArgReader& args, const FilterValue* old) {
  Options options = read_options(args);
  settle_type(options, old, args);
  settle_window_and_reach(options, old, args);
  if (args.has_failed()) return {};
  const FilterParams params = params_of(call, options, old);
  NextVersion next{*options.watermark, design_of(options, params, old, args), {}};
  if (old == nullptr)
    next.placeholder = design_of(options, {.error = params.error, .seed = params.seed}, old, args);
  return next;
}

}  // namespace winnow
