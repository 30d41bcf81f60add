// Rebuilds of every kind of filter, against the list of what the source holds.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <future>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include "support/filter_kinds.h"
#include "support/scripted_writes.h"

namespace winnow::test {
namespace {

using testing::HasSubstr;

Words joined(Words head, const Words& rest) {
  head.insert(head.end(), rest.begin(), rest.end());
  return head;
}

// A service with one thread: it writes to its source and its filter "f" in the safe orders, and
// takes a rebuild a step further now and then.
class Service {
 public:
  Service(FilterKind kind, uint64_t seed, uint64_t capacity = 300)
      : kind_(std::move(kind)), random_(seed), capacity_(capacity) {}

  uint64_t below(uint64_t bound) { return random_() % bound; }
  int commits() const { return commits_; }

  void create(TestClient& client) const {
    client(kind_.reservation(capacity_, "0.2", "2"));
    client("FILTER.COMPLETE f");
  }
  void step(TestClient& client) {
    const uint64_t choice = below(6);
    if (choice == 0) return add(client);
    if (choice == 1) return start_deleting(client);
    choice == 2 ? finish_deleting(client) : rebuild_some(client);
  }
  void expect_all_in(TestClient& client, const std::string& key = "f") const {
    if (rows_.empty()) return;
    for (const std::string& query : {std::string("FILTER.CHECK"), kind_.query})
      EXPECT_EQ(count_of(":1", client(joined({query, key}, rows_))), rows_.size()) << query;
    EXPECT_EQ(client.stat(key, "state"), "complete");
  }

 private:
  void add(TestClient& client) {
    Words items;
    for (uint64_t left = 1 + below(600); left != 0; --left)
      items.push_back(std::to_string(below(50'000)));
    EXPECT_EQ(count_of("-", client(joined(kind_.add, items))), 0U);
    rows_ = joined(std::move(rows_), items);
  }
  // The second half comes some steps later, perhaps after a commit.
  void start_deleting(TestClient& client) {
    finish_deleting(client);
    deletion_ = {"FILTER.DEL", "f", client.stat("f", "version")};
    for (uint64_t left = below((rows_.size() / 2) + 1); left != 0; --left, rows_.pop_back()) {
      std::swap(rows_[below(rows_.size())], rows_.back());
      deletion_.push_back(rows_.back());
      if (const auto unread = std::ranges::find(unread_, rows_.back()); unread != unread_.end())
        unread_.erase(unread);
    }
  }
  void finish_deleting(TestClient& client) {
    if (deletion_.size() > 3) {
      EXPECT_EQ(count_of("-", client(deletion_)), 0U);
    }
    deletion_.clear();
  }
  void begin(TestClient& client) {
    Words words{"FILTER.BEGIN", "f", "WATERMARK", "1", "SEED", std::to_string(below(3))};
    const std::vector<Words> options{{},
                                     {"CAPACITY", std::to_string(capacity_), "SHARDS", "3"},
                                     {"TYPE", "bloom"},
                                     {"TYPE", "cuckoo"},
                                     {"TYPE", "counting"},
                                     {"TYPE", "range"},
                                     {"TYPE", "window", "WINDOW", "3600"}};
    version_ = std::to_string(client.integer(joined(words, options[below(options.size())])));
    unread_ = rows_;
  }
  void rebuild_some(TestClient& client) {
    if (version_.empty()) return begin(client);
    if (below(8) == 0) {
      EXPECT_EQ(client({"FILTER.ABORT", "f", std::exchange(version_, {})}), "+OK\r\n");
    } else if (client.stat("f", "rebuild_watermark") == "1") {
      EXPECT_EQ(client({"FILTER.COMMIT", "f", std::exchange(version_, {})}), "+OK\r\n");
      ++commits_;
    } else {
      const Words some(unread_.begin() + static_cast<ptrdiff_t>(below(2) * unread_.size() / 2),
                       unread_.end());
      unread_.resize(unread_.size() - some.size());
      const Words head{"FILTER.BACKFILL",           "f",    version_, "WATERMARK",
                       unread_.empty() ? "1" : "0", "ITEMS"};
      EXPECT_EQ(client(joined(head, some)), "+OK\r\n");
    }
  }

  FilterKind kind_;
  std::mt19937_64 random_;
  uint64_t capacity_;
  // An item is there once for each of its rows.
  Words rows_;
  Words unread_;
  Words deletion_;
  std::string version_;
  int commits_ = 0;
};

class RebuildModel : public testing::TestWithParam<FilterKind> {};

TEST_P(RebuildModel, HoldsEveryRowAndTheSameBytesAcrossCrashesAndSnapshots) {
  int commits = 0;
  for (uint64_t seed = 0; seed < 4; ++seed) {
    SCOPED_TRACE(seed);
    Service service(GetParam(), seed);
    SimulatedDisk::Pointer disk = SimulatedDisk::holding();
    Contents before;
    for (int life = 0; life < 6; ++life) {
      TestServer server(disk->directory());
      ASSERT_TRUE(server.load());
      ASSERT_EQ(contents_of(server), before);
      TestClient client(server);
      if (life == 0) service.create(client);
      for (int step = 0; step < 12; ++step) {
        service.step(client);
        service.expect_all_in(client);
        if (service.below(12) == 0) client("SAVE");
      }
      before = contents_of(server);
      disk = disk->after_power_cut(seed);
      client("DEL f");
      ASSERT_EQ(server.used_memory(), 0U);
    }
    commits += service.commits();
  }
  EXPECT_GE(commits, 20);
}

TEST_P(RebuildModel, ASnapshotWithStepsBetweenItsPiecesGivesTheSameBytes) {
  for (uint64_t seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(seed);
    // Large enough to be saved a piece at a time, and too small for a commit to wait.
    Service service(GetParam(), seed, 4000);
    TestServer server;
    TestClient client(server);
    service.create(client);
    for (uint64_t left = service.below(20); left != 0; --left) service.step(client);
    expect_exact_snapshot(server, seed, [&] { service.step(client); });
  }
}

class RebuildConcurrent : public testing::TestWithParam<FilterKind> {};

TEST_P(RebuildConcurrent, WritersLoseNothingAcrossCommitsAndTheLogGivesTheSameBytes) {
  const FilterKind& kind = GetParam();
  const auto disk = SimulatedDisk::holding();
  TestServer server(disk->directory());
  ASSERT_TRUE(server.load());
  TestClient client(server);
  client(kind.reservation(300, "0.001", "4"));
  client("FILTER.COMPLETE f");
  // A writer's rows are its items below `added`; those below `begun` are in flight.
  struct Writer {
    std::atomic<uint64_t> begun;
    std::atomic<uint64_t> added;
  };
  std::array<Writer, 2> writers{};
  const auto items = [](Words head, size_t writer, uint64_t first, uint64_t end) {
    return with_items(std::move(head), std::to_string(writer + 1), first, end);
  };
  std::vector<std::jthread> threads;
  threads.reserve(writers.size());
  for (size_t i = 0; i < writers.size(); ++i) {
    threads.emplace_back([&, i](const std::stop_token& stop) {
      TestClient own(server);
      for (Writer& writer = writers[i]; !stop.stop_requested() && writer.added < 20'000;) {
        writer.begun += 50;
        EXPECT_EQ(count_of("-", own(items(kind.add, i, writer.added, writer.begun))), 0U);
        writer.added += 50;
        const uint64_t first = writer.added - std::min<uint64_t>(writer.added, 400);
        EXPECT_EQ(count_of(":0", own(items({"FILTER.CHECK", "f"}, i, first, writer.added))), 0U);
      }
    });
  }
  for (int round = 0; round < 12; ++round) {
    const std::string version = std::to_string(
        client.integer({"FILTER.BEGIN", "f", "WATERMARK", "0", "CAPACITY", "500", "SHARDS", "4"}));
    if (round % 4 == 0) client("BGSAVE");
    for (size_t i = 0; i < writers.size(); ++i) {
      const uint64_t end = writers[i].begun;
      while (writers[i].added < end) std::this_thread::yield();
      EXPECT_EQ(client(items({"FILTER.BACKFILL", "f", version, "ITEMS"}, i, 0, end)), "+OK\r\n");
    }
    EXPECT_EQ(client({"FILTER.COMMIT", "f", version}), "+OK\r\n");
  }
  threads.clear();
  for (size_t i = 0; i < writers.size(); ++i)
    EXPECT_EQ(count_of(":0", client(items({"FILTER.CHECK", "f"}, i, 0, writers[i].added))), 0U);
  EXPECT_EQ(contents_of(*disk->after_power_cut(0), Durability::kAlways), contents_of(server));
}

INSTANTIATE_TEST_SUITE_P(Kinds, RebuildModel, testing::ValuesIn(lasting_filter_kinds()),
                         kNameOfKind);
INSTANTIATE_TEST_SUITE_P(Kinds, RebuildConcurrent, testing::ValuesIn(lasting_filter_kinds()),
                         kNameOfKind);

class LargeRebuild : public testing::Test {
 protected:
  LargeRebuild() {
    client("BF.RESERVE f 0.001 1500000");
    client(with_items({"BF.MADD", "f"}, "i", 0, 1000));
    client("FILTER.BEGIN f WATERMARK 1 TYPE cuckoo CAPACITY 5000000");
    // Long enough to let the key go between its parts.
    client(with_items({"FILTER.BACKFILL", "f", "2", "WATERMARK", "1", "ITEMS"}, "i", 0, 40'000));
  }

  // Gives the bytes of the changes.
  size_t finish_and_expect_exact(KeyWalk& walk, const std::function<void()>& then = [] {}) {
    Journal::Blocks changes;
    do {
      std::ranges::copy(walk.changes().take(), std::back_inserter(changes));
    } while (walk.save_some(contents));
    then();
    std::ranges::copy(walk.changes().take(), std::back_inserter(changes));
    TestServer loaded;
    Replayer replayer(loaded.state().keyspace, loaded.state().types);
    EXPECT_TRUE(replayer.apply(contents, Replayer::Base::kExact));
    size_t bytes = 0;
    for (const Journal::Block& block : changes) {
      EXPECT_TRUE(replayer.apply(*block, Replayer::Base::kWalked));
      bytes += block->size();
    }
    EXPECT_EQ(contents_of(loaded), contents_of(server));
    EXPECT_EQ(count_of(":1", TestClient{loaded}(with_items({"FILTER.CHECK", "f"}, "i", 0, 40'000))),
              40'000U);
    return bytes;
  }

  // Others are served meanwhile.
  void expect_to_wait(const std::string& requests) {
    KeyWalk walk(server.state().keyspace);
    while (contents.empty()) walk.save_some(contents);
    auto commit = std::async(std::launch::async, [&] { return TestClient{server}.send(requests); });
    EXPECT_EQ(commit.wait_for(std::chrono::milliseconds(100)), std::future_status::timeout);
    EXPECT_EQ(client("BF.ADD f late"), ":1\r\n");
    const auto expect_commit = [&] { EXPECT_TRUE(commit.get().ends_with("+OK\r\n")); };
    EXPECT_LT(finish_and_expect_exact(walk, expect_commit), 1000U);
  }

  TestServer server;
  TestClient client{server};
  std::string contents;
};

TEST_F(LargeRebuild, ItsCommitWaitsForASnapshotToSaveIt) {
  expect_to_wait("FILTER.COMMIT f 2\r\n");
}

TEST_F(LargeRebuild, SoDoesATransactionWithItsCommit) {
  expect_to_wait("MULTI\r\nFILTER.COMMIT f 2\r\nEXEC\r\n");
}

TEST_F(LargeRebuild, ACommitThatCannotWaitIsLoggedAsItsResult) {
  KeyWalk walk(server.state().keyspace);
  while (contents.empty()) walk.save_some(contents);
  EXPECT_THAT(client.send("MULTI\r\nRENAME f g\r\nFILTER.COMMIT g 2\r\nRENAME g f\r\nEXEC\r\n"),
              HasSubstr("*3\r\n+OK\r\n+OK\r\n+OK"));
  EXPECT_GT(finish_and_expect_exact(walk), 5'000'000U);
}

TEST_F(LargeRebuild, ACopyHasOnlyTheVersionThatServes) {
  EXPECT_EQ(client.send("VALIDATE f\r\nCOPY f g\r\nDEL f\r\n"), "+OK\r\n:1\r\n:1\r\n");
  EXPECT_EQ(count_of(":1", client(with_items({"BF.MEXISTS", "g"}, "i", 0, 2000))), 1000U);
  EXPECT_LT(server.used_memory(), 4'000'000U);
  client("DEL g");
  EXPECT_EQ(server.used_memory(), 0U);
}

}  // namespace
}  // namespace winnow::test
