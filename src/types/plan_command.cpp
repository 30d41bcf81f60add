// PLAN writes out a RESERVE command and has the type read it, so what it predicts is what that
// command allocates. It finds a missing capacity or error rate by bisection.
#include "types/plan_command.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <vector>

#include "resp/inline_command.h"
#include "types/bloom/bloom_commands.h"
#include "types/count_min/count_min_commands.h"
#include "types/counting/counting_commands.h"
#include "types/cuckoo/cuckoo_commands.h"
#include "types/hyperloglog/hyperloglog_commands.h"
#include "types/range/range_commands.h"

namespace winnow {
namespace {

const auto& planners() {
  static const std::array kAll{bloom_planner(), counting_planner(),  cuckoo_planner(),
                               range_planner(), count_min_planner(), hyperloglog_planner()};
  return kAll;
}

constexpr uint64_t kMaxSketchCapacity = (uint64_t{1} << 62U) - 1;

struct Candidate {
  uint64_t capacity;
  double error;
  std::string command = {};
  Design design = {};
  // RESERVE's error, if it has one.
  std::string complaint = {};
};

struct Question {
  const Planner* planner = nullptr;
  std::optional<uint64_t> capacity;
  std::optional<double> error;
  std::optional<uint64_t> memory_bytes;
  double probability = 0.001;
  // For the RESERVE command.
  std::vector<std::string_view> options;

  Candidate try_out(const Call& call, Candidate candidate) const {
    candidate.command =
        fmt::format(fmt::runtime(planner->command), fmt::arg("capacity", candidate.capacity),
                    fmt::arg("error", candidate.error), fmt::arg("probability", probability));
    const std::vector<std::string> head = *resp::split_inline_command(candidate.command);
    std::vector<std::string_view> words(head.begin(), head.end());
    words.insert(words.end(), options.begin(), options.end());
    ArgReader args(words, 2);
    candidate.design = planner->read_design(call, args);
    if (candidate.design.bytes_with)
      candidate.design.bytes = candidate.design.bytes_with(candidate.capacity);
    candidate.design.bytes += Entry::allocation_size(head[1].size(), 0);
    candidate.complaint = args.error();
    return candidate;
  }
  bool is_of_filter() const { return planner->has_field("{capacity}"); }
  bool fits(const Candidate& candidate) const {
    return candidate.complaint.empty() && candidate.design.bytes <= *memory_bytes;
  }
};

Question read_question(ArgReader& args) {
  constexpr size_t kMaxOptionWords = 32;
  Question question;
  const std::string type = to_lower(args.text());
  const auto* planner = std::ranges::find(planners(), type, &Planner::type);
  question.planner = planner;
  if (planner == planners().end()) {
    args.fail("ERR the type must be BLOOM, COUNTING, CUCKOO, RANGE, CMS or HLL");
    return question;
  }
  while (args.more()) {
    if (args.take("capacity")) {
      question.capacity = args.unsigned_integer("ERR bad capacity");
    } else if (args.take("error")) {
      question.error = args.real("ERR bad error rate");
    } else if (planner->has_field("{probability}") && args.take("probability")) {
      question.probability = args.real("ERR bad probability");
    } else if (args.take("memory")) {
      question.memory_bytes = parse_byte_size(args.text());
      args.require(question.memory_bytes.has_value(),
                   "ERR memory must be a count of bytes, such as 1000000 or 64mb");
    } else {
      question.options.push_back(args.text());
      args.require(question.options.size() <= kMaxOptionWords, "ERR too many options");
    }
  }
  // A sketch's size hardly depends on its count, so that may be left out.
  if (!question.is_of_filter() && !question.capacity &&
      question.error.has_value() != question.memory_bytes.has_value())
    question.capacity = 1'000'000'000;
  args.require(question.is_of_filter() || question.capacity <= kMaxSketchCapacity,
               "ERR capacity must be below 2^62");
  const std::array given{question.capacity.has_value(), question.error.has_value(),
                         question.memory_bytes.has_value()};
  args.require(std::ranges::count(given, true) == 2, "ERR give two of CAPACITY, ERROR and MEMORY");
  return question;
}

// The last of candidate(least..most) that fits, where the later ones take more memory. If the first
// does not fit, it is the result.
template <class MakeCandidate>
Candidate last_that_fits(const Call& call, const Question& question, uint64_t least, uint64_t most,
                         MakeCandidate candidate) {
  Candidate best = question.try_out(call, candidate(least));
  while (question.fits(best) && least < most) {
    const uint64_t middle = most - ((most - least) / 2);
    Candidate tried = question.try_out(call, candidate(middle));
    if (question.fits(tried)) {
      best = std::move(tried);
      least = middle;
    } else {
      most = middle - 1;
    }
  }
  return best;
}

// The rates of three digits, from 0.999 down.
constexpr uint64_t kRatesPerDecade = 900;
double nth_rate(uint64_t n) {
  return *parse_double(
      fmt::format("{}e-{}", 999 - (n % kRatesPerDecade), 3 + (n / kRatesPerDecade)));
}

Candidate answer(const Call& call, const Question& question) {
  if (!question.memory_bytes) return question.try_out(call, {*question.capacity, *question.error});
  if (question.capacity) {
    constexpr uint64_t kLoosest = 749;
    return last_that_fits(call, question, kLoosest, (20 * kRatesPerDecade) - 1,
                          [&](uint64_t n) { return Candidate{*question.capacity, nth_rate(n)}; });
  }
  const auto with_capacity = [&](uint64_t capacity) {
    return Candidate{capacity, *question.error};
  };
  // A type may have a least capacity of its own.
  constexpr uint64_t kAlwaysEnough = 512;
  uint64_t least = 1;
  while (least < kAlwaysEnough && !question.try_out(call, with_capacity(least)).complaint.empty())
    least *= 2;
  return last_that_fits(call, question, least,
                        question.is_of_filter() ? Settings::kMaxFilterCapacity : kMaxSketchCapacity,
                        with_capacity);
}

void plan(Call& call) {
  ArgReader args(call.args, 1);
  const Question question = read_question(args);
  if (args.refused(call.reply)) return;
  Candidate best = answer(call, question);
  if (!best.complaint.empty()) return call.reply.error(best.complaint);
  if (question.memory_bytes && !question.fits(best)) {
    return call.reply.error(fmt::format(
        "ERR the memory is too little: that takes at least {} bytes", best.design.bytes));
  }
  for (const std::string_view option : question.options) best.command.append(" ").append(option);
  Stats figures{
      {"type", question.planner->type},
      {"capacity", best.capacity},
      {"error", best.design.error.value_or(std::min(best.error, FilterParams::kMaxError))},
      {"memory_bytes", uint64_t{best.design.bytes}}};
  if (question.is_of_filter()) {
    figures.push_back({"bits_per_item", 8 * static_cast<double>(best.design.bytes) /
                                            static_cast<double>(best.capacity)});
  }
  figures.insert(figures.end(), best.design.figures.begin(), best.design.figures.end());
  figures.push_back({"command", best.command});
  write_stats(call.reply, figures);
}

constexpr auto kCommands = std::to_array<Command>({
    {"plan", -2, 0, kNoKeys,
     "<BLOOM | COUNTING | CUCKOO | RANGE | CMS | HLL> [CAPACITY capacity] [ERROR error_rate] "
     "[MEMORY bytes] "
     "[PROBABILITY probability] [option [option ...]]",
     "Given two of the three, gives the third and the command that creates the structure. Options "
     "are that command's.",
     plan},
});

}  // namespace

CommandGroup plan_commands() { return {"generic", kCommands}; }

}  // namespace winnow
