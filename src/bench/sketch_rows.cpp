// Each sketch is fed a stream through the server, and its answers are held against exact counts.
#include <algorithm>
#include <array>
#include <cmath>
#include <fstream>
#include <iterator>
#include <numeric>
#include <optional>
#include <random>
#include <sstream>
#include <stdexcept>
#include <unordered_map>
#include <unordered_set>

#include "base/text.h"
#include "bench/rows.h"

namespace winnow::bench {
namespace {

constexpr size_t kBatch = 1000;
const std::string kKey = std::string(kKeyPrefix) + "sketch";

struct Stream {
  std::vector<std::string> names;
  // Indices of names. A digest takes them as its samples.
  std::vector<uint32_t> draws;
  std::vector<uint64_t> counts;
  uint64_t count_min_width = 0;

  void draw(size_t index) {
    draws.push_back(static_cast<uint32_t>(index));
    counts.resize(names.size());
    ++counts[index];
  }
};

// Item r is drawn in proportion to r^-exponent.
Stream random_stream(double exponent, const Plan& plan) {
  Stream stream{.names = {}, .draws = {}, .counts = {}, .count_min_width = plan.scaled(100'000)};
  std::vector<double> weights;
  for (uint64_t rank = 1; rank <= plan.scaled(1'000'000); ++rank) {
    stream.names.push_back(item_name(rank, 13));
    weights.push_back(std::pow(static_cast<double>(rank), -exponent));
  }
  std::mt19937_64 engine(weights.size());
  std::discrete_distribution<size_t> ranks(weights.begin(), weights.end());
  for (uint64_t i = 0; i < plan.scaled(3'000'000); ++i) stream.draw(ranks(engine));
  return stream;
}

// A word is a run of ASCII letters, in lower case.
Stream words_of(const std::string& text_file) {
  std::ifstream file(text_file);
  std::string text = to_lower(std::string(std::istreambuf_iterator<char>(file), {}));
  std::ranges::replace_if(text, [](char c) { return c < 'a' || c > 'z'; }, ' ');
  Stream stream{.names = {}, .draws = {}, .counts = {}, .count_min_width = 2000};
  std::unordered_map<std::string, size_t> indices;
  std::istringstream words(text);
  for (std::string word; words >> word;) {
    const auto [at, is_new] = indices.emplace(word, indices.size());
    if (is_new) stream.names.push_back(word);
    stream.draw(at->second);
  }
  if (stream.draws.empty()) throw std::runtime_error("the text has no word");
  return stream;
}

// `command` on kKey, with word_of(i) for each i, and `suffix` after each unless that is empty.
template <class WordOf>
void write_batch(Script& script, std::string_view command, size_t first, size_t end, WordOf word_of,
                 std::string_view suffix = {}) {
  script.begin(2 + ((end - first) * (suffix.empty() ? 1 : 2)));
  script.word(command);
  script.word(kKey);
  for (size_t i = first; i < end; ++i) {
    script.word(word_of(i));
    if (!suffix.empty()) script.word(suffix);
  }
}

// One connection keeps the order.
template <class WordOf>
void feed(const Target& target, std::string_view command, size_t count, WordOf word_of,
          std::string_view suffix = {}) {
  Script script;
  for (size_t first = 0; first < count; first += kBatch)
    write_batch(script, command, first, std::min(count, first + kBatch), word_of, suffix);
  target.play(script, {.connections = 1, .pipeline = 4});
}

template <class WordOf>
std::vector<std::string> ask(const Target& target, std::string_view command, size_t count,
                             WordOf word_of) {
  Script script;
  write_batch(script, command, 0, count, word_of);
  return target.values(script);
}

double bytes_of_key(const Target& target) { return target.integer({"MEMORY", "USAGE", kKey}); }

Figures measure_count_min(const Target& target, const Stream& stream) {
  target.call({"CMS.INITBYDIM", kKey, fmt::to_string(stream.count_min_width), "5"});
  feed(
      target, "CMS.INCRBY", stream.draws.size(),
      [&](size_t i) { return stream.names[stream.draws[i]]; }, "1");
  std::vector<double> over;
  constexpr size_t kAsked = 100 * kBatch;
  for (size_t first = 0; first < stream.names.size(); first += kAsked) {
    const auto estimates = ask(target, "CMS.QUERY", std::min(kAsked, stream.names.size() - first),
                               [&](size_t i) { return stream.names[first + i]; });
    for (size_t i = 0; i < estimates.size(); ++i) {
      const auto count = static_cast<double>(stream.counts[first + i]);
      if (count != 0) over.push_back(std::stod(estimates[i]) - count);
    }
  }
  return {{"mean_over", std::reduce(over.begin(), over.end()) / static_cast<double>(over.size())},
          {"least_over", std::ranges::min(over)},
          {"most_over", std::ranges::max(over)},
          {"bytes", bytes_of_key(target)}};
}

// Trial t counts the first t hundredths of the stream, under names of its own.
Figures measure_hyperloglog(const Target& target, const Stream& stream) {
  constexpr size_t kTrials = 100;
  std::vector<uint32_t> distinct;
  std::unordered_set<uint32_t> seen;
  double squares = 0;
  double sum = 0;
  for (size_t trial = 1, read = 0; trial <= kTrials; ++trial) {
    for (; read < (stream.draws.size() * trial / kTrials) || distinct.empty(); ++read) {
      if (seen.insert(stream.draws[read]).second) distinct.push_back(stream.draws[read]);
    }
    target.call({"DEL", kKey});
    feed(target, "PFADD", distinct.size(),
         [&](size_t i) { return fmt::format("{}:{}", trial, stream.names[distinct[i]]); });
    const double count = target.integer({"PFCOUNT", kKey});
    squares += std::pow((count / static_cast<double>(distinct.size())) - 1, 2);
    sum += count;
  }
  return {{"rms_error", std::sqrt(squares / kTrials)},
          {"sum_of_counts", sum},
          {"bytes", bytes_of_key(target)}};
}

Figures measure_top_k(const Target& target, const Stream& stream) {
  const size_t k = std::min<size_t>(100, stream.names.size());
  target.call({"TOPK.RESERVE", kKey, fmt::to_string(k)});
  feed(target, "TOPK.ADD", stream.draws.size(),
       [&](size_t i) { return stream.names[stream.draws[i]]; });
  std::vector<uint64_t> highest = stream.counts;
  std::ranges::sort(highest, std::greater{});
  const auto listed = ask(target, "TOPK.LIST", 1, [](size_t) { return "WITHCOUNT"; });
  double found = 0;
  double most_under = 0;
  for (size_t i = 0; i < listed.size(); i += 2) {
    const uint64_t count = stream.counts[static_cast<size_t>(
        std::ranges::find(stream.names, listed[i]) - stream.names.begin())];
    found += count >= highest[k - 1] ? 1 : 0;
    most_under = std::max(most_under, 1 - (std::stod(listed[i + 1]) / static_cast<double>(count)));
  }
  return {{"found_of_100", found}, {"most_under", most_under}, {"bytes", bytes_of_key(target)}};
}

// A quantile's error is how far its share lies from the shares of the value that is given for it.
// Each figure is a mean over 202 quantiles within a tenth of that distance from either end.
Figures measure_digest(const Target& target, const Stream& stream) {
  target.call({"TDIGEST.CREATE", kKey});
  feed(target, "TDIGEST.ADD", stream.draws.size(),
       [&](size_t i) { return fmt::to_string(stream.draws[i]); });
  std::vector<double> sorted(stream.draws.begin(), stream.draws.end());
  std::ranges::sort(sorted);
  const auto share_at = [&](auto at) {
    return static_cast<double>(at - sorted.begin()) / static_cast<double>(sorted.size());
  };
  Figures figures;
  for (const auto& [name, tail] : {std::pair{"median", 0.5}, {"p99", 0.01}, {"p999", 0.001}}) {
    std::vector<double> shares;
    for (int step = -50; step <= 50; ++step)
      shares.insert(shares.end(), {tail * (1 + (step / 500.0)), 1 - (tail * (1 + (step / 500.0)))});
    const auto values = ask(target, "TDIGEST.QUANTILE", shares.size(),
                            [&](size_t i) { return fmt::to_string(shares[i]); });
    double sum = 0;
    for (size_t i = 0; i < shares.size(); ++i) {
      const auto equal = std::ranges::equal_range(sorted, std::stod(values[i]));
      sum +=
          std::max({0.0, share_at(equal.begin()) - shares[i], shares[i] - share_at(equal.end())});
    }
    figures.emplace_back(fmt::format("rank_error_{}", name),
                         sum / static_cast<double>(shares.size()));
  }
  figures.emplace_back("bytes", bytes_of_key(target));
  return figures;
}

struct Trial {
  std::string_view type;
  std::string_view command;
  Figures (*measure)(const Target& target, const Stream& stream);
  std::string_view goal;
  // Otherwise the goal is for the Zipf stream alone.
  bool goal_needs_peer;
  // By the figures' positions.
  bool (*meets_goal)(const Figures& ours, const Figures& theirs);
};

constexpr auto kTrials = std::to_array<Trial>({
    {"cms", "CMS.QUERY", measure_count_min, "over by at most 1.2, never under", false,
     [](const Figures& ours, const Figures&) {
       return ours[0].second <= 1.2 && ours[1].second >= 0;
     }},
    {"hll", "PFADD", measure_hyperloglog, "the same counts, no more bytes", true,
     [](const Figures& ours, const Figures& theirs) {
       return ours[0] == theirs[0] && ours[1] == theirs[1] && ours[2] <= theirs[2];
     }},
    {"topk", "TOPK.ADD", measure_top_k, "finds 98", false,
     [](const Figures& ours, const Figures&) { return ours[0].second >= 98; }},
    {"tdigest", "TDIGEST.ADD", measure_digest, "no more error, no more bytes", true,
     [](const Figures& ours, const Figures& theirs) {
       return std::ranges::equal(ours, theirs, std::less_equal{});
     }},
});

Row run_trial(std::string name, const Trial& trial, const Stream& stream, const Plan& plan) {
  const auto measure = [&](const Target& target) {
    target.call({"DEL", kKey});
    Figures figures = trial.measure(target, stream);
    target.call({"DEL", kKey});
    return figures;
  };
  const std::vector<Target> targets = plan.targets_with(trial.command);
  Row row{std::move(name), measure(targets[0])};
  if (targets.size() > 1) {
    row.peer_address = targets[1].address();
    row.peer_figures = measure(targets[1]);
  }
  if (trial.goal_needs_peer ? targets.size() > 1 : row.name.ends_with("zipf")) {
    row.goal = trial.goal;
    row.meets_goal = trial.meets_goal(row.figures, row.peer_figures);
  }
  return row;
}

}  // namespace

void run_sketch_rows(const Plan& plan, const std::string& text_file, Report& report) {
  for (const std::string_view kind : {"uniform", "zipf", "words"}) {
    if (kind == "words" && text_file.empty()) continue;
    std::optional<Stream> stream;
    for (const Trial& trial : kTrials) {
      const std::string name = fmt::format("sketch-{}-{}", trial.type, kind);
      if (!plan.wants(name)) continue;
      if (!stream)
        stream =
            kind == "words" ? words_of(text_file) : random_stream(kind == "zipf" ? 1 : 0, plan);
      report.add(run_trial(name, trial, *stream, plan));
    }
  }
}

}  // namespace winnow::bench
