#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <utility>
#include <vector>

#include "support/test_server.h"

namespace winnow::test {
namespace {

using testing::HasSubstr;
using testing::StartsWith;

class BloomCommands : public testing::Test {
 protected:
  // Gives the SCANDUMP step's next iterator and chunk.
  std::pair<std::string, std::string> dump_step(const std::string& key,
                                                const std::string& iterator) {
    const Words step{"BF.SCANDUMP", key, iterator};
    return {std::to_string(client.integer(step)), client.bulk(step)};
  }

  std::vector<std::pair<std::string, std::string>> dump(const std::string& key) {
    std::vector<std::pair<std::string, std::string>> chunks;
    for (auto step = dump_step(key, "0"); step.first != "0"; step = dump_step(key, step.first))
      chunks.push_back(step);
    return chunks;
  }

  size_t found(const std::string& key, uint64_t first, uint64_t end) {
    return count_of(":1", client(with_items({"BF.MEXISTS", key}, "i", first, end)));
  }

  std::string add(const std::string& key, uint64_t first, uint64_t end) {
    return client(with_items({"BF.MADD", key}, "i", first, end));
  }

  TestServer server;
  TestClient client{server};
};

TEST_F(BloomCommands, SwappedArgumentsNameTheErrorRateAndMakeNoKey) {
  EXPECT_THAT(client("BF.RESERVE f 100 0.01"), StartsWith("-ERR error rate must be in the range"));
  EXPECT_EQ(client("EXISTS f"), ":0\r\n");
}

TEST_F(BloomCommands, BadOptionsAreNamed) {
  EXPECT_THAT(client("BF.RESERVE f 0.01 100 NOSCALING"), HasSubstr("unknown option 'NOSCALING'"));
  EXPECT_THAT(client("BF.RESERVE f 0.01 100 SHARDS 0"), HasSubstr("shards must be"));
  EXPECT_THAT(client("BF.RESERVE f 0.01 100 SEED -1"), HasSubstr("seed must be"));
  EXPECT_THAT(client("BF.RESERVE f 0.01 100 EX 0"), HasSubstr("invalid expire time"));
  EXPECT_THAT(client("BF.RESERVE f 1e-30 100"), HasSubstr("at least 1e-20"));
  EXPECT_EQ(client("EXISTS f"), ":0\r\n");
}

TEST_F(BloomCommands, ReserveTakesSeedShardsAndExpiry) {
  EXPECT_EQ(client("BF.RESERVE f 0.01 1000 SEED 18446744073709551615 SHARDS 3 EX 100"), "+OK\r\n");
  EXPECT_THAT(client("STATS f"), testing::AllOf(HasSubstr("shards\r\n:3\r\n"),
                                                HasSubstr("seed\r\n$20\r\n18446744073709551615")));
  EXPECT_EQ(client("TTL f"), ":100\r\n");
}

TEST_F(BloomCommands, AReserveOverTheMemoryLimitAllocatesNothing) {
  server.settings().max_memory_bytes = Settings::kMiB;
  EXPECT_THAT(client("BF.RESERVE f 0.0001 1000000000"),
              testing::AllOf(StartsWith("-OOM"), HasSubstr("maxmemory")));
  EXPECT_EQ(client("EXISTS f"), ":0\r\n");
  EXPECT_EQ(server.used_memory(), 0U);
}

TEST_F(BloomCommands, GrowthOverTheMemoryLimitIsRefusedAndEarlierItemsStay) {
  client("BF.RESERVE f 1e-9 1000");
  server.settings().max_memory_bytes = server.used_memory() + 1000;
  const std::string reply = add("f", 0, 1500);
  EXPECT_EQ(count_of(":1", reply), 1000U);
  EXPECT_EQ(count_of("-OOM", reply), 500U);
  EXPECT_EQ(found("f", 0, 1500), 1000U);
  EXPECT_EQ(client("BF.ADD f i7"), ":0\r\n");
  server.settings().max_memory_bytes = 0;
  EXPECT_EQ(count_of(":1", add("f", 0, 1500)), 500U);
}

TEST_F(BloomCommands, AFullFilterAnswersForEveryItem) {
  const std::string full = "-ERR non scaling filter is full\r\n";
  EXPECT_EQ(client.send("BF.INSERT f CAPACITY 2 NONSCALING ITEMS p q r s p t\r\nPING\r\n"),
            "*6\r\n:1\r\n:1\r\n" + full + full + ":0\r\n" + full + "+PONG\r\n");
}

TEST_F(BloomCommands, StatsCountWhatClientsWereTold) {
  client("BF.RESERVE f 0.01 2000");
  const size_t added = count_of(":1", add("f", 0, 500));
  const size_t maybe = found("f", 0, 3000);
  client("HELLO 3");
  const std::string stats = client("STATS f");
  for (const std::string& field :
       {fmt::format("items\r\n:{}\r\n", added),
        fmt::format("fill_ratio\r\n,{}\r\n", static_cast<double>(added) / 2000),
        fmt::format("fallbacks\r\n:{}\r\n", maybe),
        fmt::format("filtered\r\n:{}\r\n", 3000 - maybe), std::string("queries\r\n:3000\r\n"),
        std::string("target_error\r\n,0.01\r\n")}) {
    EXPECT_THAT(stats, HasSubstr(field));
  }
}

TEST_F(BloomCommands, AHalfLoadedFilterNeverAnswersAbsent) {
  add("f", 0, 1000);
  for (const auto& [iterator, chunk] : dump("f")) {
    if (iterator != "1") {
      EXPECT_EQ(found("g", 0, 2000), 2000U);
      EXPECT_THAT(client("STATS g"), HasSubstr("degraded"));
      EXPECT_THAT(client("BF.ADD g x"), HasSubstr("still loading"));
      EXPECT_EQ(client("COPY g h REPLACE"), ":1\r\n");
      EXPECT_EQ(found("h", 0, 2000), 2000U);
    }
    EXPECT_EQ(client({"BF.LOADCHUNK", "g", iterator, chunk}), "+OK\r\n");
  }
  EXPECT_EQ(client("DUMP g"), client("DUMP f"));
  EXPECT_EQ(found("g", 0, 2000), found("f", 0, 2000));
}

TEST_F(BloomCommands, ChunksOutOfOrderOrOfAnotherFilterAreRefused) {
  add("f", 0, 1000);
  client("BF.RESERVE other 0.01 100 SEED 9");
  const auto chunks = dump("f");
  const auto load = [&](const auto& step) {
    return client({"BF.LOADCHUNK", "g", step.first, step.second});
  };
  EXPECT_EQ(load(chunks[1]), "-ERR not found\r\n");
  EXPECT_EQ(load(chunks[0]), "+OK\r\n");
  EXPECT_THAT(load(chunks[2]), HasSubstr("in the order of the dump"));
  EXPECT_THAT(load(dump("other")[1]), HasSubstr("another filter"));
  for (size_t i = 1; i < chunks.size(); ++i) EXPECT_EQ(load(chunks[i]), "+OK\r\n");
  EXPECT_THAT(load(chunks[1]), HasSubstr("takes no more chunks"));
  EXPECT_EQ(found("g", 0, 1000), 1000U);
}

TEST_F(BloomCommands, ADumpCannotGoOnInAFilterThatReplacedItsSource) {
  add("f", 0, 1000);
  client("COPY f twin");
  const std::string iterator = dump_step("f", "1").first;
  client("RENAME twin f");
  EXPECT_THAT(client({"BF.SCANDUMP", "f", iterator}), HasSubstr("start the dump again"));
}

TEST_F(BloomCommands, ARefusedAddBreaksNoWatch) {
  client.send("BF.INSERT f CAPACITY 1 NONSCALING ITEMS a\r\nWATCH f\r\nBF.ADD f b\r\n");
  EXPECT_EQ(client.send("MULTI\r\nEXEC\r\n"), "+OK\r\n*0\r\n");
}

TEST_F(BloomCommands, ADumpOfAGrowingFilterHoldsAllThatCameBeforeIt) {
  add("f", 0, 1000);
  uint64_t added = 1000;
  for (auto step = dump_step("f", "0"); step.first != "0"; step = dump_step("f", step.first)) {
    ASSERT_EQ(client({"BF.LOADCHUNK", "g", step.first, step.second}), "+OK\r\n");
    add("f", added, added + 1000);
    added += 1000;
  }
  EXPECT_GT(client.integer({"BF.INFO", "g", "FILTERS"}), 4);
  EXPECT_EQ(found("g", 0, 1000), 1000U);
  EXPECT_LT(found("g", 100000, 110000), 100U);
}

TEST_F(BloomCommands, ARestoredFilterGrowsWithItsOwnParameters) {
  client("BF.RESERVE f 1e-7 100 EXPANSION 4 SEED 5");
  add("f", 0, 50);
  client({"RESTORE", "g", "0", client.bulk({"DUMP", "f"})});
  add("f", 50, 5000);
  add("g", 50, 5000);
  EXPECT_EQ(client("DUMP g"), client("DUMP f"));
  EXPECT_EQ(found("g", 5000, 105000), 0U);
}

}  // namespace
}  // namespace winnow::test
