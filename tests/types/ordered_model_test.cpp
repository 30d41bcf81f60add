// Sorted sets, versioned maps and tries through their commands: across restarts, with snapshots
// that are taken under writes, at the memory limit, and with several writers.
#include <gtest/gtest.h>

#include <string>
#include <thread>
#include <vector>

#include "support/random.h"
#include "support/scripted_writes.h"

namespace winnow::test {
namespace {

using std::to_string;

// Its commands work on the key "a".
struct Kind {
  std::string name;
  Words create;
  Words (*add)(const std::string& name, Random& random);
  Words (*change)(Random& random);
};

constexpr uint64_t kNames = 3000;
// So long that a few thousand take several pieces.
std::string name_of(uint64_t number) {
  return to_string(number) + std::string(number % 4 * 150, '.');
}
std::string any_name(Random& random) { return name_of(random.below(kNames)); }
std::string any_score(Random& random) { return to_string(random.below(1000)); }
// Far ahead, and made to come by sweep().
std::string any_deadline(Random& random) {
  return to_string(9'000'000'000'000 + random.below(1000));
}

Words add_member(const std::string& name, Random& random) {
  return {"ZADD", "a", any_score(random), name};
}

Words change_members(Random& random) {
  const uint64_t near = random.below(1000);
  const std::vector<Words> choices{
      {"ZINCRBY", "a", random.pick({"-600", "600"}), any_name(random)},
      {"ZADD", "a", any_score(random), any_name(random), any_score(random), any_name(random)},
      {"ZREM", "a", any_name(random), any_name(random)},
      {"ZREMRANGEBYSCORE", "a", to_string(near), to_string(near + 9)},
      {"ZREMRANGEBYRANK", "a", to_string(near), to_string(near + 2)},
      {"ZPOPMAX", "a", "2"},
      {"ZPEXPIREAT", "a", any_deadline(random), "MEMBERS", "2", any_name(random), any_name(random)},
      {"ZPERSIST", "a", "MEMBERS", "1", any_name(random)},
      {"ZRANGESTORE", "b", "a", "0", "70"}};
  return choices[random.below(choices.size())];
}

std::vector<Kind> kinds() {
  return {{"zset", {"PING"}, add_member, change_members},
          {"sharded", {"ZRESERVE", "a", "SHARDS", "5"}, add_member, change_members},
          {"vmap",
           {"PING"},
           [](const std::string& name, Random& random) -> Words {
             return {"VMAP.PUT", "a", name, any_score(random)};
           },
           [](Random& random) -> Words {
             return random.below(6) == 0
                        ? Words{"VMAP.TRIM", "a", to_string(random.below(2 * kNames))}
                        : Words{"VMAP.DEL", "a", any_name(random)};
           }},
          {"trie",
           {"PING"},
           [](const std::string& name, Random& random) -> Words {
             return {"TRIE.SET", "a", name, any_score(random)};
           },
           [](Random& random) -> Words {
             return {"TRIE.DEL", "a", any_name(random), any_name(random)};
           }}};
}

class OrderedModel : public testing::TestWithParam<Kind> {
 protected:
  static void fill(TestClient& client, Random& random, uint64_t count) {
    std::string pipeline = encode(GetParam().create);
    for (uint64_t i = 0; i < count; ++i) pipeline += encode(GetParam().add(name_of(i), random));
    client.send(pipeline);
  }
  static void write(TestClient& client, Random& random) {
    std::string pipeline;
    for (uint64_t left = 1 + random.below(30); left != 0; --left)
      pipeline += encode(random.below(3) == 0 ? GetParam().add(any_name(random), random)
                                              : GetParam().change(random));
    const std::string replies = client.send(pipeline);
    EXPECT_EQ(count_of("-ERR", replies) + count_of("-WRONG", replies), 0U) << replies;
  }
  static void sweep(TestServer& server, Random& random) {
    server.state().keyspace.remove_expired(std::stoll(any_deadline(random)) - 500, SIZE_MAX);
  }
};

TEST_P(OrderedModel, GivesTheSameBytesAcrossCrashesAsAServerThatNeverStopped) {
  for (uint64_t seed = 0; seed < 3; ++seed) {
    SCOPED_TRACE(seed);
    TestServer steady;
    TestClient steady_client(steady);
    Random random(seed);
    Random steady_random(seed);
    SimulatedDisk::Pointer disk = SimulatedDisk::holding();
    for (uint64_t life = 0; life < 4; ++life) {
      TestServer server(disk->directory());
      ASSERT_TRUE(server.load());
      TestClient client(server);
      fill(client, random, life == 0 ? 1200 * seed : 0);
      fill(steady_client, steady_random, life == 0 ? 1200 * seed : 0);
      for (uint64_t step = 0; step < 6; ++step) {
        ASSERT_EQ(contents_of(server), contents_of(steady));
        sweep(server, random);
        sweep(steady, steady_random);
        write(client, random);
        write(steady_client, steady_random);
        if (step == (seed + life) % 8) client("SAVE");
      }
      disk = disk->after_power_cut(seed);
    }
  }
}

TEST_P(OrderedModel, ASnapshotWithWritesBetweenItsPiecesIsExact) {
  for (uint64_t seed = 0; seed < 8; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    TestServer server;
    TestClient client(server);
    fill(client, random, seed == 0 ? 3 : 2 * kNames);
    expect_exact_snapshot(server, seed, [&] {
      for (int i = 0; i < 5; ++i) write(client, random);
      sweep(server, random);
    });
  }
}

TEST_P(OrderedModel, AnEntryLongerThanAPieceIsSavedWhole) {
  Random random(1);
  TestServer server;
  TestClient client(server);
  fill(client, random, 10);
  for (const char letter : {'0', '5'})
    client(GetParam().add(std::string(3 * Value::kMaxPieceBytes, letter), random));
  expect_exact_snapshot(server, 1, [&] { client(GetParam().add(any_name(random), random)); });
}

TEST_P(OrderedModel, AWriteOverTheMemoryLimitIsRefusedAndChangesNothing) {
  for (const uint64_t limit : {100U, 20'000U, 2'000'000U}) {
    Random random(limit);
    TestServer server;
    TestClient client(server);
    server.settings().max_memory_bytes = limit;
    client(GetParam().create);
    uint64_t added = 0;
    while (!client(GetParam().add(name_of(added++), random)).starts_with("-OOM"))
      ASSERT_LE(server.used_memory(), limit);
    EXPECT_GE(server.used_memory() + 1000, limit / 2);
    const Contents before = contents_of(server);
    EXPECT_TRUE(client(GetParam().add(std::string(limit, 'x'), random)).starts_with("-OOM"));
    EXPECT_EQ(contents_of(server), before);
    client("DEL a");
    EXPECT_EQ(server.used_memory(), 0U);
  }
}

TEST_P(OrderedModel, AWriteBreaksAWatch) {
  Random random(1);
  TestServer server;
  TestClient client(server);
  fill(client, random, 200);
  client("WATCH a");
  client(GetParam().add("new", random));
  EXPECT_EQ(client.send("MULTI\r\nEXEC\r\n"), "+OK\r\n*-1\r\n");
}

TEST_P(OrderedModel, ConcurrentWritersLeaveALogThatGivesTheSameBytes) {
  const auto disk = SimulatedDisk::holding();
  TestServer server(disk->directory());
  ASSERT_TRUE(server.load());
  TestClient client(server);
  Random filler(0);
  fill(client, filler, kNames);
  std::vector<std::jthread> threads;
  threads.reserve(3);
  for (uint64_t seed = 0; seed < 3; ++seed) {
    threads.emplace_back([&, seed] {
      TestClient own(server);
      Random random(seed);
      for (int step = 0; step < 24; ++step) {
        write(own, random);
        if (seed == 0) sweep(server, random);
        own(step % 12 == 0 ? "SAVE" : "STATS a");
        EXPECT_EQ(own("VALIDATE a"), "+OK\r\n");
      }
    });
  }
  threads.clear();
  client("SET durable 1");
  EXPECT_EQ(contents_of(*disk->after_power_cut(0)), contents_of(server));
}

INSTANTIATE_TEST_SUITE_P(Kinds, OrderedModel, testing::ValuesIn(kinds()),
                         [](const auto& kind) { return kind.param.name; });

}  // namespace
}  // namespace winnow::test
