#pragma once

#include <fmt/format.h>

#include <array>
#include <random>
#include <string>
#include <vector>

#include "support/test_server.h"

namespace winnow::test {

// Every write command, on a few keys, with values of one piece and of several.
class RandomWrites {
 public:
  // A COPY of a huge value waits for the snapshot, so that needs one on another thread.
  enum class Sizes : uint8_t { kSmall, kLarge, kHuge };

  RandomWrites(TestServer& server, uint64_t seed, Sizes sizes)
      : client_(server), random_(seed), sizes_(sizes) {}

  void run(size_t count) {
    for (size_t i = 0; i < count; ++i) {
      if (below(10) == 0) {
        client_.send("MULTI\r\n" + encode(next()) + encode(next()) + "EXEC\r\n");
      } else {
        client_(next());
      }
    }
  }

 private:
  uint64_t below(uint64_t bound) { return random_() % bound; }
  std::string key() { return fmt::format("k{}", below(12)); }
  std::string text() {
    const bool is_long = sizes_ != Sizes::kSmall && below(4) == 0;
    std::string bytes(is_long ? 2'200'000 + below(200'000) : below(40),
                      static_cast<char>(random_()));
    return bytes;
  }
  std::string capacity() {
    return std::array{"300", "1000000", "3500000"}.at(below(1 + static_cast<uint64_t>(sizes_)));
  }

  Words next() {
    const uint64_t first = below(100'000);
    switch (below(18)) {
      case 0:
      case 14:
        return {"SET", key(), text()};
      case 1:
      case 11:
      case 12:
      case 13:
        return {"APPEND", key(), text()};
      case 2:
        return {"BF.RESERVE", key(), "0.01", capacity(), "SHARDS", "4"};
      case 3:
      case 4:
        return {"RENAME", key(), key()};
      case 5:
        return copy();
      case 6:
        return below(50) == 0 ? Words{"FLUSHALL"} : Words{"DEL", key()};
      case 7:
        return below(2) == 0 ? Words{"PERSIST", key()}
                             : Words{"EXPIRE", key(), std::to_string(first + 100'000)};
      case 8:
        return below(2) == 0 ? Words{"INCR", key()} : Words{"MSET", key(), "1", key(), "2"};
      case 9:
        return next_chunk();
      case 10:
        return {"RESTORE", key(), "0", dump_, "REPLACE"};
      default:
        return with_items({"BF.MADD", key()}, "i", first, first + 1 + below(600));
    }
  }

  Words copy() {
    const std::string source = key();
    const bool is_large = sizes_ != Sizes::kHuge && client_.integer({"EXISTS", source}) == 1 &&
                          client_.integer({"MEMORY", "USAGE", source}) > int64_t{kMaxLoopBytes};
    return is_large ? Words{"DEL", source} : Words{"COPY", source, key(), "REPLACE"};
  }

  // Loads a filter of four layers a chunk at a time, under whatever happens to its key.
  Words next_chunk() {
    if (chunks_.empty()) {
      TestServer server;
      TestClient source(server);
      source(with_items({"BF.MADD", "f"}, "c", 0, 1000));
      dump_ = source.bulk({"DUMP", "f"});
      const std::string target = key();
      for (int64_t at = 0, next = 0; (next = source.integer(scan(at))) != 0; at = next) {
        chunks_.insert(chunks_.begin(),
                       {"BF.LOADCHUNK", target, std::to_string(next), source.bulk(scan(at))});
      }
      return {"DEL", target};
    }
    Words chunk = std::move(chunks_.back());
    chunks_.pop_back();
    return chunk;
  }
  static Words scan(int64_t at) { return {"BF.SCANDUMP", "f", std::to_string(at)}; }

  TestClient client_;
  std::mt19937_64 random_;
  Sizes sizes_;
  std::vector<Words> chunks_;
  std::string dump_;
};

}  // namespace winnow::test
