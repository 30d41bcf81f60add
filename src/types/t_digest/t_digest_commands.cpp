#include "types/t_digest/t_digest_commands.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <utility>
#include <vector>

#include "types/item_batch.h"
#include "types/sketch/sketch_commands.h"
#include "types/t_digest/t_digest_value.h"

namespace winnow {
namespace {

constexpr std::string_view kWrongKeyword = "ERR T-Digest: wrong keyword";

uint32_t read_compression(ArgReader& args) {
  const int64_t compression = args.integer("ERR T-Digest: error parsing compression parameter");
  args.require(compression > 0,
               "ERR T-Digest: compression parameter needs to be a positive integer");
  args.require(std::cmp_less_equal(compression, TDigest::kMaxCompression),
               "ERR T-Digest: compression parameter must be at most 100000");
  return static_cast<uint32_t>(compression);
}

Design read_design(const Call& /*call*/, ArgReader& args) {
  uint32_t compression = TDigest::kDefaultCompression;
  if (args.more()) {
    args.require(args.take("compression"), kWrongKeyword);
    compression = read_compression(args);
  }
  return {.bytes = heap_size(sizeof(TDigestValue)),
          .create = [compression](UnixMillis, MemoryBudget& budget) {
            return TDigestValue::create(TDigest(compression), budget);
          }};
}

void create(Call& call) {
  if (!has_arity(call, call.args.size() == 2 || call.args.size() == 4)) return;
  const bool is_digest = value_as<TDigestValue>(call.keys.find(call.key)) != nullptr;
  reserve_sketch(call, read_design, is_digest ? "ERR T-Digest: key already exists" : kWrongType);
}

void reset(Call& call) {
  auto* value = find_sketch<TDigestValue>(call);
  if (value == nullptr) return;
  value->reset(call.keys, call.key);
  call.reply.ok();
}

// Gives the error for the first word that is no sample, or none.
std::string_view read_samples(resp::Args words, std::span<double> samples) {
  for (size_t i = 0; i < words.size(); ++i) {
    samples[i] = parse_double_or_nan(words[i]);
    if (std::isnan(samples[i])) return "ERR T-Digest: error parsing val parameter";
    if (std::isinf(samples[i])) return "ERR T-Digest: val parameter needs to be a finite number";
  }
  return {};
}

void add(Call& call) {
  auto* value = find_sketch<TDigestValue>(call);
  if (value == nullptr) return;
  const ItemBatch batch(call, 2, true);
  Answers<double> samples(batch.items().size());
  if (const std::string_view error = read_samples(batch.items(), samples.span()); !error.empty())
    return call.run.size() == 1 ? call.reply.error(error) : for_each_request(call, call.run, add);
  const Status added = value->add(samples.span(), call.keys, call.key);
  if (!added) return call.refuse_all(added.error());
  for (size_t i = 0; i < call.run.size(); ++i) call.reply.ok();
}

struct MergeOptions {
  std::optional<uint32_t> compression;
  bool overrides = false;
};

// From the count of sources on.
MergeOptions read_merge_options(const Call& call, ArgReader& args) {
  const int64_t count = args.integer("ERR T-Digest: error parsing numkeys");
  args.require(count > 0, "ERR T-Digest: numkeys needs to be a positive integer");
  const std::string wrong_arity = wrong_arity_error(call.command.name);
  args.require(static_cast<size_t>(count) <= args.rest().size(), wrong_arity);
  for (int64_t i = 0; i < count && args.more(); ++i) args.text();
  MergeOptions options;
  while (args.more()) {
    if (args.take("compression")) {
      args.require(args.more(), wrong_arity);
      options.compression = read_compression(args);
    } else {
      options.overrides = true;
      args.require(args.take("override"), kWrongKeyword);
    }
  }
  return options;
}

void merge(Call& call) {
  const Entry* entry = call.keys.find(call.key);
  const auto* target = value_as<TDigestValue>(entry);
  ArgReader args(call.args, 2);
  args.require(entry == nullptr || target != nullptr, kWrongType);
  const MergeOptions options = read_merge_options(call, args);
  const bool keeps_target = target != nullptr && !options.overrides;
  std::vector<const TDigest*> sources;
  if (keeps_target) sources.push_back(&target->digest());
  size_t nodes = 0;
  for (const std::string_view name : call.command.keys.counted(call.args)) {
    const auto* source = require_sketch<TDigestValue>(call.keys.find(call.keys.key(name)), args);
    if (source != nullptr) sources.push_back(&source->digest());
  }
  for (const TDigest* source : sources)
    nodes += source->centroids().size() + source->samples().size();
  if (args.refused(call.reply) || call.move_to_background_if(nodes > kMaxLoopItems)) return;
  const TDigest* model =
      keeps_target ? sources.front() : std::ranges::max(sources, {}, &TDigest::compression);
  auto merged = TDigest::merge(options.compression.value_or(model->compression()), sources);
  if (!merged) return call.reply.error("ERR T-Digest: overflow detected");
  const Status stored =
      replace_value(call, TDigestValue::create(std::move(*merged), call.keys.budget()));
  stored ? call.reply.ok() : call.reply.error(stored.error());
}

template <double (TDigest::*kEnd)() const>
void end(Call& call) {
  if (const auto* value = find_sketch<TDigestValue>(call))
    call.reply.real((value->digest().*kEnd)());
}

// answer(digest, args) reads one word and replies for it. An error takes all replies back.
template <class Answer>
void answer_each(Call& call, Answer answer) {
  const auto* value = find_sketch<TDigestValue>(call);
  if (value == nullptr) return;
  ArgReader args(call.args, 2);
  value->digest().prefetch(true);
  const size_t start = call.reply.position();
  call.reply.array(args.rest().size());
  while (args.more()) answer(value->digest(), args);
  if (!args.has_failed()) return;
  call.reply.rewind(start);
  call.reply.error(args.error());
}

void quantile(Call& call) {
  answer_each(call, [&](const TDigest& digest, ArgReader& args) {
    const double share = args.real("ERR T-Digest: error parsing quantile");
    args.require(share >= 0 && share <= 1, "ERR T-Digest: quantile should be in [0,1]");
    call.reply.real(digest.quantile(std::clamp(share, 0.0, 1.0)));
  });
}

void cdf(Call& call) {
  answer_each(call, [&](const TDigest& digest, ArgReader& args) {
    const double rank = digest.rank_of(args.real("ERR T-Digest: error parsing cdf"));
    call.reply.real(digest.count() == 0 ? NAN : rank / static_cast<double>(digest.count()));
  });
}

template <bool kIsReversed>
int64_t rank_in(const TDigest& digest, double value) {
  const auto count = static_cast<int64_t>(digest.count());
  if (count == 0) return -2;
  if (value < digest.min()) return kIsReversed ? count : -1;
  if (value > digest.max()) return kIsReversed ? -1 : count;
  // From either end, a half is rounded down.
  const double rank = digest.rank_of(value);
  return kIsReversed ? count - std::llround(rank) : static_cast<int64_t>(std::ceil(rank - 0.5));
}

template <bool kIsReversed>
void rank(Call& call) {
  answer_each(call, [&](const TDigest& digest, ArgReader& args) {
    call.reply.integer(
        rank_in<kIsReversed>(digest, args.real("ERR T-Digest: error parsing value")));
  });
}

template <bool kIsReversed>
void by_rank(Call& call) {
  answer_each(call, [&](const TDigest& digest, ArgReader& args) {
    const int64_t given = args.integer("ERR T-Digest: error parsing rank");
    args.require(given >= 0, "ERR T-Digest: rank needs to be non negative");
    const auto rank = static_cast<uint64_t>(given);
    const uint64_t count = digest.count();
    if (count != 0 && rank >= count) return call.reply.real(kIsReversed ? -INFINITY : INFINITY);
    call.reply.real(
        digest.value_at(static_cast<double>(kIsReversed ? count - 1 - rank : rank) + 0.5));
  });
}

void trimmed_mean(Call& call) {
  ArgReader args(call.args, 2);
  const auto* value = require_sketch<TDigestValue>(call.keys.find(call.key), args);
  const double low = args.real("ERR T-Digest: error parsing low_cut_percentile");
  const double high = args.real("ERR T-Digest: error parsing high_cut_percentile");
  args.require(std::min(low, high) >= 0 && std::max(low, high) <= 1,
               "ERR T-Digest: low_cut_percentile and high_cut_percentile should be in [0,1]");
  args.require(low < high,
               "ERR T-Digest: low_cut_percentile should be lower than high_cut_percentile");
  if (!args.refused(call.reply)) call.reply.real(value->digest().trimmed_mean(low, high));
}

void info(Call& call) {
  const auto* value = find_sketch<TDigestValue>(call);
  if (value == nullptr) return;
  const TDigest& digest = value->digest();
  write_info(call.reply, std::to_array<InfoField>({{"Compression", digest.compression()},
                                                   {"Capacity", digest.capacity()},
                                                   {"Merged nodes", digest.centroids().size()},
                                                   {"Unmerged nodes", digest.samples().size()},
                                                   {"Merged weight", digest.merged_count()},
                                                   {"Unmerged weight", digest.samples().size()},
                                                   {"Observations", digest.count()},
                                                   {"Total compressions", digest.compressions()},
                                                   {"Memory usage", value->memory_bytes()}}));
}

constexpr auto kCommands = std::to_array<Command>({
    {"tdigest.create", -2, kWrite | kGrows | kReserves, kOneKey, "key [COMPRESSION compression]",
     "Creates an empty t-digest.", create},
    {"tdigest.reset", 2, kWrite | kFast, kOneKey, "key", "Empties a digest.", reset},
    {"tdigest.add", -3, kWrite | kGrows | kItemBatch, kOneKey, "key value [value ...]",
     "Adds finite samples: all of them, or none.", add},
    {"tdigest.merge", -4, kWrite | kGrows | kCopiesValue, kKeyAndCountedKeys,
     "key numkeys source [source ...] [COMPRESSION compression] [OVERRIDE]",
     "Adds the sources' samples to a digest, or with OVERRIDE replaces its own. Creates a missing "
     "one.",
     merge},
    {"tdigest.min", 2, kRead | kFast, kOneKey, "key", "Gives the least sample.",
     end<&TDigest::min>},
    {"tdigest.max", 2, kRead | kFast, kOneKey, "key", "Gives the greatest sample.",
     end<&TDigest::max>},
    {"tdigest.quantile", -3, kRead | kFast, kOneKey, "key quantile [quantile ...]",
     "Estimates the value that has each share of the samples below it.", quantile},
    {"tdigest.cdf", -3, kRead | kFast, kOneKey, "key value [value ...]",
     "Estimates the share of the samples below each value, with half of those that equal it.", cdf},
    {"tdigest.rank", -3, kRead | kFast, kOneKey, "key value [value ...]",
     "TDIGEST.CDF as a count: -1 below the least sample, and -2 in an empty digest.", rank<false>},
    {"tdigest.revrank", -3, kRead | kFast, kOneKey, "key value [value ...]",
     "TDIGEST.RANK from the greatest sample down.", rank<true>},
    {"tdigest.byrank", -3, kRead | kFast, kOneKey, "key rank [rank ...]",
     "Estimates the sample of each rank; 0 is the least.", by_rank<false>},
    {"tdigest.byrevrank", -3, kRead | kFast, kOneKey, "key rank [rank ...]",
     "Estimates the sample of each rank; 0 is the greatest.", by_rank<true>},
    {"tdigest.trimmed_mean", 4, kRead, kOneKey, "key low_quantile high_quantile",
     "Estimates the mean of the samples between two quantiles.", trimmed_mean},
    {"tdigest.info", 2, kRead | kFast, kOneKey, "key",
     "Gives a digest's main figures. STATS gives more.", info},
});

}  // namespace

CommandGroup t_digest_commands() { return {"tdigest", kCommands}; }

}  // namespace winnow
