#include <fmt/format.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <functional>
#include <future>
#include <string>
#include <thread>
#include <vector>

#include "keyspace/renewal.h"
#include "metrics/collector.h"
#include "support/random_writes.h"
#include "support/scripted_writes.h"

namespace winnow::test {
namespace {

class Concurrent : public testing::Test {
 protected:
  static constexpr uint64_t kThreads = 4;

  void on_each_thread(const std::function<void(TestClient&, uint64_t)>& work) {
    std::vector<std::jthread> threads;
    threads.reserve(kThreads);
    for (uint64_t thread = 0; thread < kThreads; ++thread) {
      threads.emplace_back([&, thread] {
        TestClient own(server);
        work(own, thread);
      });
    }
  }

  TestServer server;
  TestClient client{server};
};

TEST_F(Concurrent, KeysThatMoveUnderWritersAndASnapshotLoseNothing) {
  Journal::Reader log(server.state().keyspace.journal());
  std::jthread mover([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) Renewal(server.state().keyspace).step();
  });
  on_each_thread([&](TestClient& own, uint64_t thread) {
    RandomWrites writes(server, thread, RandomWrites::Sizes::kSmall);
    for (int step = 0; step < 100; ++step) {
      writes.run(1);
      own({"ZADDEX", "z", "EX", "900", "1", fmt::format("{}/{}", thread, step)});
      own({"CF.ADD", "c", std::to_string(step)});
    }
  });
  TestServer replayed;
  Replayer replayer(replayed.state().keyspace, replayed.state().types);
  for (const Journal::Block& units : log.take())
    ASSERT_TRUE(replayer.apply(*units, Replayer::Base::kExact));
  EXPECT_EQ(contents_of(replayed), contents_of(server));
  mover = {};
  RandomWrites writes(server, 9, RandomWrites::Sizes::kSmall);
  expect_exact_snapshot(server, 1, [&] {
    writes.run(1);
    Renewal(server.state().keyspace).step();
  });
}

TEST_F(Concurrent, AScanWaitsForARemovalThatIsNotYetCommitted) {
  Keyspace& keyspace = server.state().keyspace;
  const auto scans_at_once = [&] {
    return KeyAccess(keyspace, 0, Patience::kGivesUp).scan(0, 10, [](const Entry&) {}).has_value();
  };
  for (const bool removes_all : {false, true}) {
    client("SET k v");
    KeyAccess writer(keyspace, 0);
    writer.lock_everything();
    removes_all ? writer.erase_everything() : void(writer.erase(keyspace.key("k")));
    EXPECT_EQ(writer.scan(0, 10, [](const Entry&) {}), 0U);
    EXPECT_FALSE(std::async(std::launch::async, scans_at_once).get());
    writer.unlock();
    EXPECT_TRUE(scans_at_once());
  }
}

TEST_F(Concurrent, OfThoseWhoAddAnItemExactlyOneIsToldThatItIsNew) {
  constexpr uint64_t kItems = 60000;
  // At this rate no item is a false positive. The filter grows six times.
  client("BF.RESERVE f 1e-12 500 SHARDS 8");
  std::vector<std::atomic<int>> told_new(kItems);
  on_each_thread([&](TestClient& own, uint64_t) {
    for (uint64_t first = 0; first < kItems; first += 100) {
      const std::string reply = own(with_items({"BF.MADD", "f"}, "i", first, first + 100));
      for (uint64_t i = 0; i < 100; ++i) told_new[first + i] += reply[7 + (4 * i)] == '1' ? 1 : 0;
      EXPECT_EQ(count_of(":1", own(with_items({"BF.MEXISTS", "f"}, "i", first, first + 100))),
                100U);
    }
  });
  EXPECT_EQ(std::count(told_new.begin(), told_new.end(), 1), kItems);
  EXPECT_EQ(client.integer({"BF.CARD", "f"}), kItems);
}

TEST_F(Concurrent, NonscalingTakesExactlyItsCapacity) {
  client("BF.RESERVE f 0.01 20001 NONSCALING SHARDS 16");
  std::atomic<size_t> added = 0;
  on_each_thread([&](TestClient& own, uint64_t thread) {
    for (uint64_t first = 0; first < 10000; first += 50) {
      added += count_of(
          ":1", own(with_items({"BF.MADD", "f"}, fmt::format("{}:", thread), first, first + 50)));
    }
  });
  EXPECT_EQ(added, 20001U);
  EXPECT_EQ(client.integer({"BF.CARD", "f"}), 20001);
}

TEST_F(Concurrent, AFilterIsDeletedAndMadeAgainWhileOthersReadIt) {
  std::atomic<bool> done = false;
  on_each_thread([&](TestClient& own, uint64_t thread) {
    if (thread == 0) {
      for (int round = 0; round < 300; ++round) {
        own(round % 10 == 0 ? "FLUSHALL" : "DEL f");
        EXPECT_EQ(own(round % 2 == 0 ? "BF.RESERVE f 0.01 1000000" : "BF.RESERVE f 0.01 10"),
                  "+OK\r\n");
        EXPECT_EQ(count_of(":0", own(with_items({"BF.MEXISTS", "f"}, "i", 0, 100))), 100U);
        own(with_items({"BF.MADD", "f"}, "i", 0, 100));
      }
      done = true;
    }
    while (!done) {
      EXPECT_EQ(
          count_of("-",
                   own.send("BF.EXISTS f i1\r\nBF.MEXISTS f i2 i3\r\nBF.CARD f\r\nKEYS *\r\n")),
          0U);
      if (thread == 1) Collector(server.state()).scrape();
    }
  });
  client("DEL f");
  EXPECT_EQ(server.used_memory(), 0U);
}

TEST_F(Concurrent, ACopyHasEveryItemAddedBeforeIt) {
  client("BF.RESERVE f 0.01 2000 SHARDS 4");
  on_each_thread([&](TestClient& own, uint64_t thread) {
    const std::string prefix = fmt::format("{}:", thread);
    for (uint64_t end = 200; end <= 6000; end += 200) {
      own(with_items({"BF.MADD", "f"}, prefix, end - 200, end));
      if (thread % 2 == 0) {
        own({"COPY", "f", prefix, "REPLACE"});
      } else {
        own({"RESTORE", prefix, "0", own.bulk({"DUMP", "f"}), "REPLACE"});
      }
      EXPECT_EQ(count_of(":1", own(with_items({"BF.MEXISTS", prefix}, prefix, 0, end))), end);
    }
  });
}

TEST_F(Concurrent, TransactionsAndMultiKeyCommandsAreIsolated) {
  client("MSET a 0 b 0");
  on_each_thread([&](TestClient& own, uint64_t thread) {
    for (int round = 0; round < 2000; ++round) {
      own.send(thread % 2 == 0 ? "MULTI\r\nINCR a\r\nINCR b\r\nEXEC\r\n"
                               : "MULTI\r\nINCR b\r\nINCR a\r\nEXEC\r\n");
      const std::string both = own("MGET a b").substr(4);
      EXPECT_EQ(both.substr(0, both.size() / 2), both.substr(both.size() / 2));
    }
  });
  EXPECT_EQ(client.bulk({"GET", "a"}), "8000");
}

TEST_F(Concurrent, WatchLosesNoUpdate) {
  client("SET n 0");
  on_each_thread([&](TestClient& own, uint64_t) {
    for (int done = 0; done < 500;) {
      own("WATCH n");
      const int next = std::stoi(own.bulk({"GET", "n"})) + 1;
      done +=
          own.send(fmt::format("MULTI\r\nSET n {}\r\nEXEC\r\n", next)).ends_with("+OK\r\n") ? 1 : 0;
    }
  });
  EXPECT_EQ(client.bulk({"GET", "n"}), "2000");
}

TEST_F(Concurrent, ClientsSettingsAndExpiryAreSafeToShare) {
  on_each_thread([&](TestClient& own, uint64_t thread) {
    for (int round = 0; round < 500; ++round) {
      if (thread == 0) server.state().keyspace.remove_expired(unix_millis(), 10);
      const std::string replies =
          own.send(fmt::format("CLIENT SETNAME n{0}\r\nCLIENT LIST\r\nCONFIG SET "
                               "slowlog-log-slower-than {0}\r\nSLOWLOG GET\r\n"
                               "INFO all\r\nSET k{0} v PX 1\r\nGET k{0}\r\nSCAN 0\r\n",
                               round % 20));
      EXPECT_EQ(count_of("\n-", replies), 0U);
    }
  });
  server.state().keyspace.remove_expired(INT64_MAX, SIZE_MAX);
  EXPECT_EQ(server.used_memory(), 0U);
}

}  // namespace
}  // namespace winnow::test
