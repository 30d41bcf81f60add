// SET stores Redis's HyperLogLog as the string that it is. These commands read such a string, and
// the first that writes to it makes it a HyperLogLogValue.
#include "types/hyperloglog/hyperloglog_commands.h"

#include <fmt/format.h>

#include <array>
#include <list>
#include <vector>

#include "types/hyperloglog/hyperloglog_value.h"
#include "types/sketch/sketch_commands.h"

namespace winnow {
namespace {

constexpr std::string_view kNotValid = "WRONGTYPE Key is not a valid HyperLogLog string value.";

// Empty, with the replies written, unless the entry holds a sound string.
std::optional<HyperLogLog> read_string(Call& call, const Entry& entry) {
  if (!HyperLogLog::looks_like_string(entry.bytes())) {
    call.refuse_all(entry.value() != nullptr ? kWrongType : kNotValid);
    return std::nullopt;
  }
  auto sketch = HyperLogLog::from_string(entry.bytes());
  if (sketch) return std::move(*sketch);
  call.refuse_all(std::string_view("INVALIDOBJ Corrupted HLL object detected"));
  return std::nullopt;
}

// The HyperLogLogs of all keys that a call names. A missing key has none.
class Sources {
 public:
  // False if the handler must return: it has replied, or moves to the background.
  [[nodiscard]] bool read(Call& call) {
    all_.reserve(call.args.size());
    size_t bytes = 0;
    for (const std::string_view name : call.args.subspan(1)) {
      const Entry* entry = call.keys.find(call.keys.key(name));
      if (entry == nullptr) continue;
      if (const auto* value = value_as<HyperLogLogValue>(entry)) {
        all_.push_back(&value->sketch());
      } else if (auto sketch = read_string(call, *entry)) {
        keep(std::move(*sketch));
      } else {
        return false;
      }
      bytes += entry->memory_bytes();
      if (call.move_to_background_if(bytes > kMaxLoopBytes)) return false;
    }
    return true;
  }
  HyperLogLog::Sources all() const { return all_; }

 private:
  // No budget is charged for these, so there are never many.
  void keep(HyperLogLog sketch) {
    constexpr size_t kMaxKept = 32;
    all_.push_back(&of_strings_.emplace_back(std::move(sketch)));
    if (of_strings_.size() < kMaxKept) return;
    of_strings_.push_front(HyperLogLog::unite(all_));
    of_strings_.resize(1);
    all_.assign(1, &of_strings_.front());
  }

  std::vector<const HyperLogLog*> all_;
  std::list<HyperLogLog> of_strings_;
};

Status store(Call& call, HyperLogLog sketch) {
  return replace_value(call, HyperLogLogValue::create(std::move(sketch), call.keys.budget()));
}

// One request whose key holds no HyperLogLogValue. A refusal leaves the key as it was.
void add_to_new(Call& call, const Entry* entry) {
  auto sketch = entry != nullptr ? read_string(call, *entry) : HyperLogLog();
  if (!sketch) return;
  bool has_changed = entry == nullptr;
  for (const std::string_view item : call.args.subspan(2)) has_changed |= sketch->add(item);
  const Status stored = has_changed ? store(call, std::move(*sketch)) : Status{};
  stored ? call.reply.integer(has_changed ? 1 : 0) : call.reply.error(stored.error());
}

void add(Call& call) {
  if (call.run.size() > 1) return for_each_request(call, call.run, add);
  const Entry* entry = call.keys.find(call.key);
  auto* value = value_as<HyperLogLogValue>(entry);
  if (value == nullptr) return add_to_new(call, entry);
  const auto has_changed = value->add(call.args.subspan(2), call.keys, call.key);
  has_changed ? call.reply.integer(*has_changed ? 1 : 0) : call.reply.error(has_changed.error());
}

void count(Call& call) {
  if (const Entry* entry = call.args.size() == 2 ? call.keys.find(call.key) : nullptr) {
    if (const auto* value = value_as<HyperLogLogValue>(entry))
      return call.reply.count(value->sketch().count());
    const auto carried = HyperLogLog::looks_like_string(entry->bytes())
                             ? HyperLogLog::count_in_string(entry->bytes())
                             : std::nullopt;
    if (carried) return call.reply.count(*carried);
  }
  Sources sources;
  if (sources.read(call))
    call.reply.count(sources.all().empty() ? 0 : HyperLogLog::count_union(sources.all()));
}

void merge(Call& call) {
  Sources sources;
  if (!sources.read(call)) return;
  const Status stored =
      store(call, sources.all().empty() ? HyperLogLog() : HyperLogLog::unite(sources.all()));
  stored ? call.reply.ok() : call.reply.error(stored.error());
}

uint32_t read_precision(ArgReader& args) {
  if (args.take("error")) {
    const double error = args.real("ERR bad error rate");
    const auto precision = HyperLogLog::precision_for(error);
    args.require(precision && error < 1,
                 fmt::format("ERR error rate must be in the range [{}, 1)",
                             HyperLogLog::standard_error(HyperLogLog::kMaxPrecision)));
    return precision.value_or(0);
  }
  constexpr std::string_view kBadPrecision = "ERR precision must be in the range [4, 18]";
  args.require(args.take("precision"), "ERR give PRECISION or ERROR");
  const uint64_t precision = args.unsigned_integer(kBadPrecision);
  args.require(precision >= HyperLogLog::kMinPrecision && precision <= HyperLogLog::kMaxPrecision,
               kBadPrecision);
  return static_cast<uint32_t>(precision);
}

Design read_design(const Call& /*call*/, ArgReader& args) {
  const uint32_t precision = read_precision(args);
  if (args.more()) refuse_option(args);
  if (args.has_failed()) return {};
  const auto bytes_with = [precision](uint64_t items) {
    return heap_size(sizeof(HyperLogLogValue)) + HyperLogLog::memory_bytes_with(precision, items);
  };
  return {.bytes = bytes_with(0),
          .figures = {{"precision", uint64_t{precision}}, {"registers", uint64_t{1} << precision}},
          .create =
              [precision](UnixMillis, MemoryBudget& budget) {
                return HyperLogLogValue::create(HyperLogLog(precision), budget);
              },
          .bytes_with = bytes_with,
          .error = HyperLogLog::standard_error(precision)};
}

void reserve(Call& call) {
  const Entry* entry = call.keys.find(call.key);
  const bool is_other = entry != nullptr && value_as<HyperLogLogValue>(entry) == nullptr &&
                        !HyperLogLog::looks_like_string(entry->bytes());
  reserve_sketch(call, read_design, is_other ? kWrongType : "ERR item exists");
}

constexpr auto kCommands = std::to_array<Command>({
    {"pfreserve", 4, kWrite | kGrows | kReserves, kOneKey,
     "key <PRECISION precision | ERROR error_rate>",
     "Creates an empty HyperLogLog with 2^precision registers, or with at most that standard "
     "error.",
     reserve},
    {"pfadd", -2, kWrite | kGrows | kFast | kItemBatch, kOneKey, "key [item [item ...]]",
     "Adds items, and tells whether that changed anything. Creates a missing HyperLogLog.", add},
    {"pfcount", -2, kRead | kCopiesValue, kAllKeys, "key [key ...]",
     "Estimates the distinct items in the union of HyperLogLogs.", count},
    {"pfmerge", -2, kWrite | kGrows | kCopiesValue, kAllKeys, "key [source [source ...]]",
     "Adds the sources to a HyperLogLog, at the lowest precision among them all.", merge},
});

}  // namespace

CommandGroup hyperloglog_commands() { return {"hyperloglog", kCommands}; }

Planner hyperloglog_planner() { return {"hll", "PFRESERVE key ERROR {error}", read_design}; }

}  // namespace winnow
