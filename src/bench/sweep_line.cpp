#include "bench/sweep_line.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>
#include <stdexcept>

#include "base/text.h"
#include "base/xxh3.h"
#include "bench/workload.h"

namespace winnow::bench {
namespace {

// One unit's placeholders.
class Unit {
 public:
  Unit(const Instances& instances, const Units& units, uint64_t number)
      : instances_(instances), units_(units), number_(number) {}

  std::string fill_in(std::string_view word, uint64_t place) const {
    const size_t mark = word.find('%');
    if (mark == std::string_view::npos) return std::string(word);
    return std::string(word.substr(0, mark)) + value_of(word.substr(mark + 1), place);
  }

 private:
  std::string value_of(std::string_view name, uint64_t place) const {
    const uint64_t held = instances_.held;
    const uint64_t serial = (number_ * units_.batch) + place;
    const auto drawn = [&] { return draw(serial, xxh3_64(name)); };
    // Neighbours share half of their items.
    const uint64_t first_item = key(0) * held / 2;
    if (name == "key") return key_name("k", key(place));
    if (name == "other") return key_name("k", key(place) + 1);
    if (name == "fresh" || name == "spare") return key_name(name, serial);
    if (name == "held") return item(first_item + ((units_.fills ? serial : drawn()) % held));
    if (name == "item") return item(first_item + (drawn() % (2 * held)));
    if (name == "new") return item(((instances_.keys + 4) * held) + serial);
    if (name == "serial") return fmt::format("-{}", serial + 1);
    if (name == "score") return fmt::to_string(drawn() % 1'000'000'000);
    if (name == "rank") return fmt::to_string(drawn() % held);
    if (name == "share") return fmt::format("0.{:03}", drawn() % 1000);
    if (name == "n") return fmt::to_string(units_.batch);
    if (name == "last") return fmt::to_string(units_.batch - 1);
    if (name == "size") return fmt::to_string(std::max<uint64_t>(100, 2 * held));
    if (name == "dump") return std::string(units_.dump);
    throw std::logic_error(fmt::format("no placeholder %{}", name));
  }

  static uint64_t draw(uint64_t serial, uint64_t seed) {
    return xxh3_64({reinterpret_cast<const char*>(&serial), sizeof serial}, seed);
  }
  uint64_t key(uint64_t place) const {
    return units_.fills ? number_ * units_.batch / instances_.held
                        : draw(number_, place) % instances_.keys;
  }
  static std::string key_name(std::string_view kind, uint64_t number) {
    return fmt::format("{}{}:{}", kKeyPrefix, kind, number);
  }
  std::string item(uint64_t number) const {
    return instances_.has_integer_items ? fmt::to_string(number * 1'000'003)
                                        : item_name(number, instances_.item_bytes);
  }

  const Instances& instances_;
  const Units& units_;
  uint64_t number_;
};

}  // namespace

SweepLine::SweepLine(std::string_view text) : commands_(1) {
  for (const auto part : std::views::split(text, ' ')) {
    const std::string_view word(part);
    if (word == "~") {
      is_timed_ = false;
    } else if (word == ";") {
      commands_.emplace_back();
    } else if (!word.empty()) {
      commands_.back().emplace_back(word);
    }
  }
}

std::string SweepLine::name() const {
  auto keywords = commands_ | std::views::join | std::views::filter([](const std::string& word) {
                    return to_lower(word[0]) != word[0] || word == "%other" || word == "%fresh";
                  });
  std::string name = fmt::to_string(fmt::join(keywords, "+"));
  std::erase(name, '%');
  return name;
}

bool SweepLine::has(std::string_view word) const {
  return std::ranges::contains(commands_ | std::views::join, word);
}

Script SweepLine::script(const Instances& instances, const Units& units) const {
  Script script;
  std::vector<std::string> words;
  for (uint64_t number = units.first; number < units.first + units.count; ++number) {
    const Unit unit(instances, units, number);
    for (const std::vector<std::string>& command : commands_) {
      const auto open = std::ranges::find(command, "(");
      const auto close = std::ranges::find(command, ")");
      words.clear();
      const auto add = [&](auto first, auto end, uint64_t place) {
        for (; first != end; ++first) words.push_back(unit.fill_in(*first, place));
      };
      add(command.begin(), open, 0);
      for (uint64_t place = 0; open != command.end() && place < units.batch; ++place)
        add(open + 1, close, place);
      script.begin(words.size());
      for (const std::string& word : words) script.word(word);
    }
  }
  return script;
}

}  // namespace winnow::bench
