// Each kind of filter, by the commands that use the key "f".
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

#include "support/test_server.h"

namespace winnow::test {

struct FilterKind {
  std::string name;
  // What follows the key; "n" stands for the capacity and "p" for the error rate.
  Words reserve;
  Words add;
  std::string query;
  std::string remove = {};
  // Its items may be forgotten at any time.
  bool forgets = false;

  std::string family() const { return add[0].substr(0, add[0].find('.') + 1); }
  Words reservation(uint64_t capacity, const std::string& error, const char* shards) const {
    Words words{family() + "RESERVE", "f"};
    words.insert(words.end(), reserve.begin(), reserve.end());
    std::ranges::replace(words, std::string("n"), std::to_string(capacity));
    std::ranges::replace(words, std::string("p"), error);
    words.insert(words.end(), {"SHARDS", shards});
    return words;
  }
};

inline std::vector<FilterKind> lasting_filter_kinds() {
  return {{"bloom", {"p", "n"}, {"BF.MADD", "f"}, "BF.MEXISTS"},
          {"window", {"p", "n", "WINDOW", "3600"}, {"BF.MADD", "f"}, "BF.MEXISTS"},
          {"cuckoo", {"n", "ERROR", "p"}, {"CF.INSERT", "f", "ITEMS"}, "CF.MEXISTS", "CF.DEL"},
          {"counting", {"p", "n"}, {"CBF.MADD", "f"}, "CBF.MEXISTS", "CBF.DEL"},
          {"range", {"p", "n"}, {"RF.ADD", "f"}, "RF.MEXISTS"},
          {"prefix", {"p", "n", "PREFIXLEN", "3"}, {"RF.ADD", "f"}, "RF.MEXISTS"}};
}

inline constexpr auto kNameOfKind = [](const auto& kind) { return kind.param.name; };

}  // namespace winnow::test
