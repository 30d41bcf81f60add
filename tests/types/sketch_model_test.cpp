// Every sketch, through its commands: across restarts, with snapshots that are taken under writes,
// at the memory limit, and with several writers.
#include <gtest/gtest.h>

#include <string>
#include <thread>
#include <vector>

#include "support/random.h"
#include "support/scripted_writes.h"

namespace winnow::test {
namespace {

using std::to_string;

// Its commands work on the keys "a" and "b".
struct Kind {
  std::string name;
  Words (*create)(const std::string& key, bool is_large);
  Words (*add)(const std::string& key, Random& random);
  Words (*rewrite)(Random& random);
};

Words with_random(Words words, Random& random, uint64_t most, std::string (*word)(Random&)) {
  for (uint64_t left = 1 + random.below(random.pick<uint64_t>({3, most})); left != 0; --left)
    words.push_back(word(random));
  return words;
}

std::string any_number(Random& random) {
  return to_string(random.below(random.pick<uint64_t>({30, 1'000'000})));
}

Words with_random_pairs(const Words& head, Random& random, uint64_t most_increment) {
  Words words = head;
  for (const std::string& item : with_random({}, random, 500, any_number))
    words.insert(words.end(), {item.size() == 2 ? item + std::string(40, '.') : item,
                               to_string(random.below(most_increment))});
  return words;
}

std::vector<Kind> kinds() {
  return {
      {"cms",
       [](const std::string& key, bool is_large) -> Words {
         return {"CMS.INITBYDIM", key, is_large ? "90000" : "900", "5", "SHARDS", "3"};
       },
       [](const std::string& key, Random& random) {
         return with_random_pairs({"CMS.INCRBY", key}, random,
                                  random.pick<uint64_t>({3, 3, 3, 40'000, 40'000, 10'000'000}));
       },
       [](Random& random) -> Words {
         return {"CMS.MERGE", "a", "2", "a", "b", "WEIGHTS", to_string(random.below(2)), "3"};
       }},
      {"hll",
       [](const std::string& key, bool is_large) -> Words {
         return {"PFRESERVE", key, "PRECISION", is_large && key == "a" ? "16" : "13"};
       },
       [](const std::string& key, Random& random) {
         return with_random({"PFADD", key}, random, 1500, any_number);
       },
       [](Random& random) -> Words {
         return random.below(4) == 0 ? Words{"PFMERGE", "b", "a"} : Words{"PFMERGE", "a", "b"};
       }},
      {"topk",
       [](const std::string& key, bool is_large) -> Words {
         return {"TOPK.RESERVE", key, is_large ? "300" : "9", is_large ? "16370" : "20", "3",
                 "0.9"};
       },
       [](const std::string& key, Random& random) {
         return random.below(2) == 0 ? with_random({"TOPK.ADD", key}, random, 500, any_number)
                                     : with_random_pairs({"TOPK.INCRBY", key}, random,
                                                         random.pick<uint64_t>({3, 100'000}));
       },
       [](Random&) -> Words { return {"COPY", "b", "a", "REPLACE"}; }},
      {"tdigest",
       [](const std::string& key, bool is_large) -> Words {
         return {"TDIGEST.CREATE", key, "COMPRESSION", is_large ? "1000" : "100"};
       },
       [](const std::string& key, Random& random) {
         return with_random({"TDIGEST.ADD", key}, random, 900, any_number);
       },
       [](Random& random) -> Words {
         return random.below(2) == 0 ? Words{"TDIGEST.RESET", "a"}
                                     : Words{"TDIGEST.MERGE", "a", "1", "b"};
       }},
  };
}

class SketchModel : public testing::TestWithParam<Kind> {
 protected:
  static void create(TestClient& client, bool is_large) {
    for (const char* key : {"a", "b"}) client(GetParam().create(key, is_large));
  }
  static void write(TestClient& client, Random& random) {
    const Words command = random.below(12) == 0
                              ? GetParam().rewrite(random)
                              : GetParam().add(random.pick({"a", "a", "b"}), random);
    const std::string reply = client(command);
    EXPECT_FALSE(reply.starts_with('-')) << reply;
    EXPECT_EQ(client("VALIDATE a"), "+OK\r\n");
  }
};

TEST_P(SketchModel, GivesTheSameBytesAcrossCrashesAsAServerThatNeverStopped) {
  for (uint64_t seed = 0; seed < 6; ++seed) {
    SCOPED_TRACE(seed);
    TestServer steady;
    TestClient steady_client(steady);
    create(steady_client, seed == 0);
    Random random(seed);
    Random steady_random(seed);
    SimulatedDisk::Pointer disk = SimulatedDisk::holding();
    for (uint64_t life = 0; life < 4; ++life) {
      TestServer server(disk->directory());
      ASSERT_TRUE(server.load());
      TestClient client(server);
      create(client, seed == 0);
      for (uint64_t step = 0; step < 10; ++step) {
        ASSERT_EQ(contents_of(server), contents_of(steady));
        write(client, random);
        write(steady_client, steady_random);
        if (step == 3 * (seed + life) % 20) client("SAVE");
      }
      disk = disk->after_power_cut(seed);
    }
  }
}

TEST_P(SketchModel, ASnapshotWithWritesBetweenItsPiecesAppliesNoneTwice) {
  for (uint64_t seed = 0; seed < 24; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    TestServer server;
    TestClient client(server);
    create(client, seed % 2 == 0);
    for (int i = 0; i < 6; ++i) write(client, random);
    expect_exact_snapshot(server, seed, [&] { write(client, random); });
  }
}

TEST_P(SketchModel, AWriteOverTheMemoryLimitIsRefusedAndChangesNothing) {
  Random random(1);
  TestServer server;
  TestClient client(server);
  server.settings().max_memory_bytes = 40;
  EXPECT_TRUE(client(GetParam().create("a", true)).starts_with("-OOM"));
  server.settings().max_memory_bytes = 0;
  create(client, false);
  const uint64_t limit = server.settings().max_memory_bytes = server.used_memory() + 100;
  size_t refusals = 0;
  for (int step = 0; step < 150; ++step) {
    const Contents before = contents_of(server);
    const bool is_refused = client(GetParam().add("a", random)).starts_with("-OOM");
    refusals += is_refused ? 1 : 0;
    ASSERT_TRUE(!is_refused || contents_of(server) == before);
    ASSERT_LE(server.used_memory(), limit);
  }
  EXPECT_GT(refusals, 0U);
  client("DEL a b");
  EXPECT_EQ(server.used_memory(), 0U);
}

TEST_P(SketchModel, AWriteBreaksAWatch) {
  Random random(1);
  TestServer server;
  TestClient client(server);
  create(client, false);
  client(GetParam().add("b", random));
  for (const Words& command : {GetParam().add("a", random), GetParam().rewrite(random)}) {
    client("WATCH a b");
    client(command);
    EXPECT_EQ(client.send("MULTI\r\nEXEC\r\n"), "+OK\r\n*-1\r\n") << command[0];
  }
}

TEST_P(SketchModel, ConcurrentWritersLeaveALogThatGivesTheSameBytes) {
  const auto disk = SimulatedDisk::holding();
  TestServer server(disk->directory());
  ASSERT_TRUE(server.load());
  TestClient client(server);
  create(client, false);
  std::vector<std::jthread> threads;
  threads.reserve(3);
  for (uint64_t seed = 0; seed < 3; ++seed) {
    threads.emplace_back([&, seed] {
      TestClient own(server);
      Random random(seed);
      for (int step = 0; step < 40; ++step) {
        write(own, random);
        own(step % 16 == 0 ? "SAVE" : "STATS a");
      }
    });
  }
  threads.clear();
  EXPECT_EQ(contents_of(*disk->after_power_cut(0)), contents_of(server));
}

INSTANTIATE_TEST_SUITE_P(Kinds, SketchModel, testing::ValuesIn(kinds()),
                         [](const auto& kind) { return kind.param.name; });

TEST(CountMinMerge, LogsItsSourcesAndNotItsResult) {
  TestServer server;
  TestClient client(server);
  client("CMS.INITBYDIM a 1000000 5");
  Journal::Reader log(server.state().keyspace.journal());
  ASSERT_EQ(client("CMS.MERGE a 2 a a"), "+OK\r\n");
  EXPECT_LT(log.take().at(0)->size(), 100U);
}

TEST(TopKPipeline, AReplyThatIsTooLargeRefusesItsOwnAddAlone) {
  TestServer server;
  TestClient client(server);
  server.settings().max_reply_buffer_bytes = 100'000;
  client("TOPK.RESERVE t 3");
  const std::string pair =
      encode({"TOPK.ADD", "t", "x"}) + encode({"TOPK.ADD", "t", std::string(300'000, 'y')});
  EXPECT_EQ(count_of("-ERR", client.send(pair + pair)), 2U);
  EXPECT_EQ(client("TOPK.LIST t WITHCOUNT"), "*2\r\n$1\r\nx\r\n:2\r\n");
}

// The counts cross both of the sizes at which a cell changes its form.
TEST(CountMinConcurrent, NoIncrementIsLostAndNoReaderSeesACountFall) {
  constexpr uint64_t kSteps = 300;
  constexpr uint64_t kThreads = 4;
  TestServer server;
  TestClient client(server);
  client("CMS.INITBYDIM k 5000 5 SHARDS 4");
  const auto increment_of = [](uint64_t step) -> uint64_t {
    return step < kSteps / 2 ? 100 : 9'000'000;
  };
  std::vector<std::jthread> threads;
  threads.reserve(kThreads);
  for (uint64_t thread = 0; thread < kThreads; ++thread) {
    threads.emplace_back([&] {
      TestClient own(server);
      for (int64_t step = 0, seen = 0; step < int64_t{kSteps}; ++step) {
        own(with_increments({"CMS.INCRBY", "k"}, "i", 0, 20,
                            increment_of(static_cast<uint64_t>(step))));
        const int64_t count = own.integer({"CMS.QUERY", "k", "i7"});
        EXPECT_GT(count, std::exchange(seen, count));
      }
    });
  }
  threads.clear();
  const uint64_t each = kThreads * (kSteps / 2) * (increment_of(0) + increment_of(kSteps));
  EXPECT_EQ(
      count_of(":" + to_string(each) + "\r\n", client(with_items({"CMS.QUERY", "k"}, "i", 0, 20))),
      20U);
}

}  // namespace
}  // namespace winnow::test
