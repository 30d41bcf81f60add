// Every kind of filter, through its commands, against the list of what it must hold: across
// restarts, snapshots, copies and dumps that are taken under writes, and with several writers.
#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include "support/filter_kinds.h"
#include "support/scripted_writes.h"
#include "types/cuckoo/cuckoo_commands.h"

namespace winnow::test {
namespace {

using Kind = FilterKind;

std::vector<Kind> kinds() {
  std::vector<Kind> all = lasting_filter_kinds();
  all.push_back(
      {"brief_window", {"p", "n", "WINDOW", "0.002"}, {"BF.MADD", "f"}, "BF.MEXISTS", "", true});
  return all;
}

size_t count_found(TestClient& client, const Kind& kind, const std::string& key,
                   const Words& items) {
  Words query{kind.query, key};
  query.insert(query.end(), items.begin(), items.end());
  return items.empty() ? 0 : count_of(":1", client(query));
}

// Writes to the key "f", and knows what that must then hold.
class Writer {
 public:
  Writer(Kind kind, uint64_t seed) : kind_(std::move(kind)), random_(seed) {}

  uint64_t below(uint64_t bound) { return random_() % bound; }
  const Words& held() const { return held_; }

  void write(TestClient& client) {
    if (!kind_.remove.empty() && below(3) == 0) return remove_some(client);
    if (kind_.name == "bloom" && below(4) == 0) return merge_some(client);
    add_some(client, kind_.add);
  }
  void expect_all_in(TestClient& client, const std::string& key = "f") const {
    if (kind_.forgets) return;
    EXPECT_EQ(count_found(client, kind_, key, held_), held_.size());
  }

 private:
  void add_some(TestClient& client, Words add) {
    const uint64_t names = below(4) == 0 ? 30 : 50'000;
    for (uint64_t left = 1 + below(1500); left != 0; --left)
      add.push_back(held_.emplace_back(std::to_string(below(names))));
    EXPECT_EQ(count_of("-", client(add)), 0U);
  }
  void merge_some(TestClient& client) {
    const size_t before = held_.size();
    client("BF.RESERVE source 1e-4 1500");
    add_some(client, {"BF.MADD", "source"});
    if (client("BF.MERGE f 1 source") != "+OK\r\n") held_.resize(before);
    client("DEL source");
  }
  void remove_some(TestClient& client) {
    std::string requests;
    const uint64_t count = below(held_.size() + 1);
    for (uint64_t i = 0; i < count; ++i, held_.pop_back()) {
      std::swap(held_[below(held_.size())], held_.back());
      requests += encode({kind_.remove, "f", held_.back()});
    }
    EXPECT_EQ(count_of(":1", client.send(requests)), count);
    if (kind_.name == "cuckoo" && below(2) == 0) client("CF.COMPACT f");
  }

  Kind kind_;
  std::mt19937_64 random_;
  Words held_;
};

class FilterModel : public testing::TestWithParam<Kind> {};

TEST_P(FilterModel, HoldsEveryItemAndTheSameBytesAcrossCrashesAndSnapshots) {
  for (uint64_t seed = 0; seed < 6; ++seed) {
    SCOPED_TRACE(seed);
    Writer writer(GetParam(), seed);
    SimulatedDisk::Pointer disk = SimulatedDisk::holding();
    Contents before;
    for (int life = 0; life < 4; ++life) {
      TestServer server(disk->directory());
      ASSERT_TRUE(server.load());
      ASSERT_EQ(contents_of(server), before);
      TestClient client(server);
      client(
          GetParam().reservation(200, seed % 2 == 0 ? "0.2" : "1e-7", seed % 3 == 0 ? "1" : "3"));
      for (int step = 0; step < 4; ++step) {
        writer.expect_all_in(client);
        writer.write(client);
        if (writer.below(5) == 0) client("SAVE");
      }
      before = contents_of(server);
      disk = disk->after_power_cut(seed);
    }
  }
}

TEST_P(FilterModel, ASnapshotWithWritesBetweenItsPiecesGivesTheSameBytes) {
  for (uint64_t seed = 0; seed < 25; ++seed) {
    SCOPED_TRACE(seed);
    Writer writer(GetParam(), seed);
    TestServer server;
    TestClient client(server);
    client(GetParam().reservation(seed == 0 ? 1'000'000 : 100, "0.001", "2"));
    for (int i = 0; i < 6; ++i) writer.write(client);
    expect_exact_snapshot(server, seed, [&] { writer.write(client); });
  }
}

class LastingFilter : public testing::TestWithParam<Kind> {};

TEST_P(LastingFilter, GrowthOverTheMemoryLimitIsRefusedAndLosesNothing) {
  const Kind& kind = GetParam();
  TestServer server;
  TestClient client(server);
  server.settings().max_memory_bytes = 40'000;
  EXPECT_TRUE(client(kind.reservation(1'000'000, "0.01", "2")).starts_with("-OOM"));
  EXPECT_EQ(server.used_memory(), 0U);
  client(kind.reservation(500, "0.01", "2"));
  Words held;
  for (size_t refused = 0; refused < 100;) {
    Words add = kind.add;
    add.push_back(std::to_string((held.size() + refused) * 1009));
    const bool is_refused = count_of("-OOM", client(add)) != 0;
    refused += is_refused ? 1 : 0;
    if (!is_refused) held.push_back(add.back());
  }
  EXPECT_LE(server.used_memory(), 40'000U);
  EXPECT_EQ(count_found(client, kind, "f", held), held.size());
  client("DEL f");
  EXPECT_EQ(server.used_memory(), 0U);
}

class FilterConcurrent : public testing::TestWithParam<Kind> {};

TEST_P(FilterConcurrent, WritersAndReadersOfOneKeyLoseNothingAndTheLogGivesTheSameBytes) {
  const auto disk = SimulatedDisk::holding();
  TestServer server(disk->directory());
  ASSERT_TRUE(server.load());
  TestClient client(server);
  client(GetParam().reservation(300, "0.05", "4"));
  std::vector<std::jthread> threads;
  threads.reserve(3);
  for (uint64_t seed = 0; seed < 3; ++seed) {
    threads.emplace_back([&, seed] {
      Kind kind = GetParam();
      // The writers would share the key that they merge from.
      if (kind.name == "bloom") kind.name.clear();
      TestClient own(server);
      Writer writer(kind, seed);
      for (int step = 0; step < 20; ++step) {
        writer.write(own);
        writer.expect_all_in(own);
        own(step % 8 == 0 ? "SAVE" : "STATS f");
      }
    });
  }
  threads.clear();
  EXPECT_EQ(contents_of(*disk->after_power_cut(0)), contents_of(server));
}

TEST_P(LastingFilter, OfThoseWhoAddAnItemConcurrentlyExactlyOneIsToldThatItIsNew) {
  constexpr uint64_t kItems = 20'000;
  Kind kind = GetParam();
  if (kind.name == "cuckoo") kind.add[0] = "CF.INSERTNX";
  TestServer server;
  TestClient{server}(kind.reservation(500, "1e-9", "8"));
  std::vector<std::atomic<int>> told_new(kItems);
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (int thread = 0; thread < 4; ++thread) {
    threads.emplace_back([&] {
      TestClient own(server);
      for (uint64_t first = 0; first < kItems; first += 100) {
        const std::string reply = own(with_items(kind.add, "", first, first + 100));
        for (uint64_t i = 0; i < 100; ++i) told_new[first + i] += reply[7 + (4 * i)] == '1' ? 1 : 0;
      }
    });
  }
  threads.clear();
  EXPECT_EQ(std::count(told_new.begin(), told_new.end(), 1), kItems);
}

INSTANTIATE_TEST_SUITE_P(Kinds, FilterModel, testing::ValuesIn(kinds()), kNameOfKind);
INSTANTIATE_TEST_SUITE_P(Kinds, LastingFilter, testing::ValuesIn(lasting_filter_kinds()),
                         kNameOfKind);
INSTANTIATE_TEST_SUITE_P(Kinds, FilterConcurrent, testing::ValuesIn(kinds()), kNameOfKind);

TEST(ImportedFilter, HoldsEveryItemAndASnapshotWithAddsBetweenItsPiecesGivesTheSameBytes) {
  for (uint64_t seed = 0; seed < 25; ++seed) {
    SCOPED_TRACE(seed);
    Writer writer(kinds()[1], seed);
    TestServer server;
    TestClient client(server);
    for (const Words& command : foreign_filter("f", 1440)) client(command);
    ASSERT_EQ(client.stat("f", "type"), "imported");
    for (int i = 0; i < 8; ++i) writer.write(client);
    writer.expect_all_in(client);
    expect_exact_snapshot(server, seed, [&] { writer.write(client); });
  }
}

TEST(ParallelWrite, ThatWaitsForItsShardReachesASnapshotThatBeganMeanwhile) {
  TestServer server;
  TestClient{server}("CF.RESERVE f 1000 SHARDS 2");
  KeyAccess keys(server.state().keyspace, 0);
  keys.lock(keys.key("f"), LockMode::kShared);
  const ShardLocks locks(&value_as<CuckooValue>(keys.find(keys.key("f")))->filter());
  for (const uint32_t shard : {0U, 1U}) locks.lock(shard);
  std::thread writer([&] { TestClient{server}("CF.ADD f x"); });
  std::this_thread::sleep_for(std::chrono::milliseconds(100));
  Journal::Reader snapshot(server.state().keyspace.journal());
  for (const uint32_t shard : {0U, 1U}) locks.unlock(shard);
  writer.join();
  EXPECT_FALSE(snapshot.take().empty());
}

// Deletes and compaction move a cuckoo filter's entries between the layers.
TEST(FilterDump, OfACuckooFilterUnderWritesHoldsAllThatStayedThroughout) {
  const Kind kind = kinds()[2];
  for (uint64_t seed = 0; seed < 40; ++seed) {
    TestServer server;
    TestClient client(server);
    client(kind.reservation(50, "0.25", "1"));
    Writer writer(kind, seed);
    for (int i = 0; i < 3; ++i) writer.write(client);
    const Words staying = with_items({}, "s", 0, 300);
    client(with_items(kind.add, "s", 0, 300));
    for (std::string iterator = "0";; writer.write(client)) {
      const Words step{"CF.SCANDUMP", "f", iterator};
      iterator = std::to_string(client.integer(step));
      if (iterator == "0") break;
      ASSERT_EQ(client({"CF.LOADCHUNK", "copy", iterator, client.bulk(step)}), "+OK\r\n");
    }
    ASSERT_NE(client("STATS copy").find("open"), std::string::npos);
    ASSERT_EQ(count_found(client, kind, "copy", staying), staying.size()) << seed;
  }
}

}  // namespace
}  // namespace winnow::test
