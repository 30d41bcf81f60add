// Snapshots and logs that are taken under writes must give the very bytes that the server held.
#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <atomic>
#include <future>
#include <string>
#include <thread>
#include <vector>

#include "persistence/key_walk.h"
#include "support/random_writes.h"
#include "support/scripted_writes.h"

namespace winnow::test {
namespace {

using Base = Replayer::Base;
using testing::StartsWith;

void replay(Replayer& replayer, std::string_view records, Base base) {
  const Status applied = replayer.apply(records, base);
  ASSERT_TRUE(applied) << applied.error().message;
}

std::string drain(Journal::Reader& reader) {
  std::string records;
  for (const Journal::Block& block : reader.take()) records += *block;
  return records;
}

TEST(KeyWalk, UnderAnyWritesGivesTheExactKeyspace) {
  using Sizes = RandomWrites::Sizes;
  for (uint64_t seed = 0; seed < 400; ++seed) {
    SCOPED_TRACE(seed);
    TestServer server;
    RandomWrites writes(server, seed, seed < 60 ? Sizes::kLarge : Sizes::kSmall);
    // The second walk shows that the first left every key to it, also where it was given up.
    for (const bool gives_up : {seed % 2 == 0, false}) {
      writes.run(20);
      KeyWalk walk(server.state().keyspace);
      std::string contents;
      std::string changes;
      size_t steps = 0;
      do {
        for (uint64_t i = 0; i <= (steps == 0 ? seed % 23 : seed % 3); ++i) {
          writes.run(1);
          changes += drain(walk.changes());
        }
      } while (++steps > 2 && gives_up ? walk.skip_some() : walk.save_some(contents));
      if (gives_up) continue;
      TestServer loaded;
      Replayer replayer(loaded.state().keyspace, loaded.state().types);
      replay(replayer, contents, Base::kExact);
      replay(replayer, changes, Base::kWalked);
      ASSERT_EQ(contents_of(loaded), contents_of(server));
    }
  }
}

TEST(KeyWalk, LeavesOutAStringThatIsOverwrittenInPlace) {
  TestServer server;
  TestClient client(server);
  client.send("SET s abcdef\r\n");
  KeyWalk walk(server.state().keyspace);
  client.send("APPEND s g\r\nSET s a\r\n");
  std::string contents;
  while (walk.save_some(contents)) {
  }
  EXPECT_EQ(contents, "");
}

TEST(KeyWalk, TakesBoundedStepsAndMissesNoKeyThatIsRenamedAheadOfIt) {
  constexpr int kKeys = 20'000;
  TestServer server;
  TestClient client(server);
  for (int i = 0; i < kKeys; ++i) client({"SET", fmt::format("a{}", i), std::string(500, 'x')});
  client({"SET", "long", std::string(5 * Value::kMaxPieceBytes, 'x')});
  client("BF.RESERVE large 0.01 5000000");
  KeyWalk walk(server.state().keyspace);
  TestServer loaded;
  Replayer replayer(loaded.state().keyspace, loaded.state().types);
  std::string step;
  for (int renamed = 0; walk.save_some(step); step.clear()) {
    EXPECT_LE(step.size(), Value::kMaxPieceBytes + 256);
    replay(replayer, step, Base::kExact);
    for (int i = 0; i < 3 && renamed < kKeys; ++i, ++renamed) {
      client({"RENAME", fmt::format("a{}", renamed), fmt::format("b{}", renamed)});
    }
    if (renamed < 300) client.send("RENAME large x\r\nRENAME long large\r\nRENAME x long\r\n");
  }
  replay(replayer, drain(walk.changes()), Base::kWalked);
  EXPECT_TRUE(contents_of(loaded) == contents_of(server));
}

class StorageConcurrent : public testing::TestWithParam<Durability> {};

TEST_P(StorageConcurrent, SnapshotsAndTheLogUnderManyWritersGiveTheSameBytes) {
  const TemporaryFolder folder;
  Contents expected;
  {
    TestServer server(directory_at(folder.path()), GetParam());
    ASSERT_TRUE(server.load());
    TestClient client(server);
    std::vector<std::future<void>> writers;
    writers.reserve(3);
    for (uint64_t seed = 0; seed < 3; ++seed) {
      writers.push_back(std::async(std::launch::async, [&, seed] {
        RandomWrites(server, seed, RandomWrites::Sizes::kHuge).run(300);
      }));
    }
    while (writers.back().wait_for(std::chrono::milliseconds(10)) != std::future_status::ready) {
      EXPECT_EQ(client("SAVE"), "+OK\r\n");
    }
    writers.clear();
    if (GetParam() == Durability::kNone) client("SAVE");
    expected = contents_of(server);
  }
  TestServer server(directory_at(folder.path()));
  const Status loaded = server.load();
  ASSERT_TRUE(loaded) << loaded.error().message;
  EXPECT_EQ(contents_of(server), expected);
}

INSTANTIATE_TEST_SUITE_P(Modes, StorageConcurrent,
                         testing::Values(Durability::kAlways, Durability::kEverySecond,
                                         Durability::kNone));

TEST(JournalConcurrent, WhoeverIsToldPresentFindsTheItemInTheJournal) {
  constexpr uint64_t kRounds = 1500;
  constexpr uint64_t kBatch = 600;
  TestServer server;
  Journal::Reader reader(server.state().keyspace.journal());
  TestClient client(server);
  client("BF.RESERVE f 0.001 1000000");
  TestServer loaded;
  TestClient checker(loaded);
  Replayer replayer(loaded.state().keyspace, loaded.state().types);
  std::atomic<uint64_t> round = 0;
  const std::jthread rival([&] {
    TestClient other(server);
    for (uint64_t at = 0; at < kRounds; round = ++at) {
      other(with_items({"BF.MADD", "f"}, "i", at * kBatch, (at + 1) * kBatch));
    }
  });
  for (uint64_t at = 0; at < kRounds; at = round) {
    const std::string item = fmt::format("i{}", at * kBatch);
    while (client.integer({"BF.EXISTS", "f", item}) == 0)
      replay(replayer, drain(reader), Base::kExact);
    client({"BF.ADD", "f", item});
    replay(replayer, drain(reader), Base::kExact);
    EXPECT_EQ(checker.integer({"BF.EXISTS", "f", item}), 1);
  }
}

TEST(Restart, DataAtTheMemoryLimitLoadsEvenUnderALowerOne) {
  const auto disk = SimulatedDisk::holding();
  TestServer server(disk->directory());
  server.settings().max_memory_bytes = 200'000;
  ASSERT_TRUE(server.load());
  TestClient client(server);
  for (int i = 0; !client({"BF.ADD", std::to_string(i), "x"}).starts_with("-OOM"); ++i) {
    if (i == 300) client("SAVE");
  }
  for (const uint64_t limit : {200'000U, 1000U}) {
    TestServer again(disk->after_kill()->directory());
    again.settings().max_memory_bytes = limit;
    ASSERT_TRUE(again.load());
    EXPECT_EQ(contents_of(again), contents_of(server));
    EXPECT_THAT(TestClient(again)({"SET", "more", std::string(5000, 'x')}), StartsWith("-OOM"));
  }
}

TEST(Restart, AFilterThatWasHalfLoadedTakesItsOtherChunks) {
  TestServer source_server;
  TestClient source(source_server);
  source(with_items({"BF.MADD", "f"}, "i", 0, 1000));
  auto disk = SimulatedDisk::holding();
  for (int64_t at = 0, turn = 0;; ++turn) {
    const Words scan{"BF.SCANDUMP", "f", std::to_string(at)};
    at = source.integer(scan);
    if (at == 0) break;
    TestServer server(disk->directory());
    ASSERT_TRUE(server.load());
    TestClient client(server);
    EXPECT_EQ(client.integer({"BF.EXISTS", "f", "i999"}), turn == 0 ? 0 : 1);
    EXPECT_EQ(client({"BF.LOADCHUNK", "f", std::to_string(at), source.bulk(scan)}), "+OK\r\n");
    if (turn % 2 == 0) client("SAVE");
    disk = disk->after_power_cut(0);
  }
  EXPECT_EQ(contents_of(*disk), contents_of(source_server));
}

TEST(Restart, EachModeTakesOverFromEachOther) {
  const auto disk = SimulatedDisk::holding();
  int64_t count = 0;
  for (const char mode : std::string_view("0020122110")) {
    TestServer server(disk->directory(), static_cast<Durability>(mode - '0'));
    ASSERT_TRUE(server.load());
    TestClient client(server);
    EXPECT_EQ(client.integer({"INCR", "n"}), ++count);
    if (server.settings().durability == Durability::kNone) client.send("SAVE\r\nINCR n\r\n");
  }
}

}  // namespace
}  // namespace winnow::test
