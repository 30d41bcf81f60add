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

// What RedisBloom's BF.SCANDUMP gives for an empty filter, with a capacity of 100 for each 144
// bytes, and then some adds.
inline std::vector<Words> foreign_filter(const std::string& key, uint64_t bytes) {
  std::string header;
  ByteWriter out(header);
  out.put(uint64_t{0});
  for (const uint32_t number : {1U, 5U, 2U}) out.put(number);
  for (const uint64_t number : {bytes, 8 * bytes, uint64_t{0}}) out.put(number);
  out.put(0.005);
  out.put(11.03);
  out.put(uint32_t{8});
  out.put(bytes / 144 * 100);
  out.put(uint8_t{0});
  return {{"BF.LOADCHUNK", key, "1", header},
          {"BF.LOADCHUNK", key, std::to_string(bytes + 1), std::string(bytes, '\0')},
          with_items({"BF.MADD", key}, "i", 0, 350)};
}

inline constexpr auto kNameOfKind = [](const auto& kind) { return kind.param.name; };

}  // namespace winnow::test
