// A crash or a fault at every I/O step of a script, on a simulated disk.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <span>
#include <thread>
#include <vector>

#include "support/scripted_writes.h"

namespace winnow::test {
namespace {

using testing::Contains;
using testing::HasSubstr;
using testing::StartsWith;
using Disk = SimulatedDisk::Pointer;
using Fault = SimulatedDisk::Fault;

constexpr uint64_t kPowerCutSeeds = 6;

struct Crash {
  Disk disk;
  size_t acknowledged;
};

// The disk before each I/O step of the script and of the clean stop, and the keys after each write.
struct Recording {
  explicit Recording(Durability durability) {
    const Disk disk = SimulatedDisk::holding();
    std::atomic<size_t> acknowledged = 0;
    disk->before_each_step([&] { crashes.push_back({disk->after_kill(), acknowledged}); });
    TestServer server(disk->directory(), durability);
    EXPECT_TRUE(server.load());
    TestClient client(server);
    for (const std::string& write : scripted_writes()) {
      EXPECT_EQ(count_of("-", client.send(write)), 0U) << write;
      ++acknowledged;
      states.push_back(contents_of(server));
    }
    EXPECT_TRUE(server.state().storage.close());
    disk->before_each_step({});
    crashes.push_back({disk, acknowledged});
    states.push_back(states.back());
  }

  // The write under way is there whole or not at all.
  std::vector<Contents> allowed(const Crash& crash) const {
    return {states[crash.acknowledged], states[crash.acknowledged + 1]};
  }

  std::vector<Crash> crashes;
  std::vector<Contents> states{{}};
};

// Recovers, and crashes that in turn at each of its steps. What it showed must stay.
void expect_recovery(const Disk& disk, const std::vector<Contents>& allowed) {
  std::vector<Disk> interrupted;
  disk->before_each_step([&] { interrupted.push_back(disk->after_kill()); });
  const Contents shown = contents_of(*disk, Durability::kAlways);
  disk->before_each_step({});
  EXPECT_THAT(allowed, Contains(shown));
  EXPECT_EQ(contents_of(*disk->after_power_cut(0)), shown);
  for (size_t step = 0; step < interrupted.size(); ++step) {
    EXPECT_THAT(allowed, Contains(contents_of(*interrupted[step]->after_power_cut(step))));
  }
}

TEST(Crash, AtEveryStepAndAgainInRecoveryLosesNothingAcknowledged) {
  const Recording run(Durability::kAlways);
  ASSERT_GT(run.crashes.size(), 80U);
  for (size_t step = 0; step < run.crashes.size(); ++step) {
    SCOPED_TRACE(step);
    const Crash& crash = run.crashes[step];
    for (uint64_t seed = 0; seed < kPowerCutSeeds; ++seed) {
      EXPECT_THAT(run.allowed(crash),
                  Contains(contents_of(*crash.disk->after_power_cut(seed * (step + 1)))));
    }
    expect_recovery(crash.disk->after_power_cut(step + 1), run.allowed(crash));
    expect_recovery(crash.disk, run.allowed(crash));
  }
}

TEST(Crash, UnderEverysecAKillLosesNothingAndAPowerCutDegradesTheFilters) {
  const Recording run(Durability::kEverySecond);
  size_t degraded = 0;
  for (size_t step = 0; step < run.crashes.size(); ++step) {
    SCOPED_TRACE(step);
    const Crash& crash = run.crashes[step];
    EXPECT_THAT(run.allowed(crash), Contains(contents_of(*crash.disk->after_kill())));
    // The second start must not forget what the first found.
    const Disk disk = crash.disk->after_power_cut(step);
    contents_of(*disk, Durability::kAlways);
    TestServer server(disk->after_power_cut(0)->directory());
    ASSERT_TRUE(server.load());
    if (std::ranges::count(run.allowed(crash), contents_of(server)) != 0) continue;
    TestClient client(server);
    for (const char* key : {"f", "g", "h"}) {
      if (client.integer({"EXISTS", key}) == 0) continue;
      EXPECT_EQ(client.integer({"BF.EXISTS", key, "never added"}), 1);
      ++degraded;
    }
  }
  EXPECT_GT(degraded, 0U);
  EXPECT_EQ(contents_of(*run.crashes.back().disk->after_power_cut(1)), run.states.back());
}

TEST(Crash, WithoutALogLeavesOneOfTheSnapshots) {
  const Recording run(Durability::kNone);
  const auto writes = scripted_writes();
  for (size_t step = 0; step < run.crashes.size(); ++step) {
    const Crash& crash = run.crashes[step];
    size_t saved = crash.acknowledged;
    while (saved > 0 && writes[saved - 1] != "SAVE\r\n") --saved;
    const std::vector allowed{run.states[saved], run.states[crash.acknowledged]};
    EXPECT_THAT(allowed, Contains(contents_of(*crash.disk->after_power_cut(step)))) << step;
  }
  EXPECT_THAT(run.crashes.back().disk->files(), testing::ElementsAre(testing::Key("snapshot")));
}

void wait_for_writes(TestClient& client) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(30);
  while (client("DEL nothing") != ":0\r\n") {
    ASSERT_LT(std::chrono::steady_clock::now(), deadline);
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
}

// Gives whether the fault made a command fail.
bool run_with_fault(Fault fault, uint64_t step) {
  SCOPED_TRACE(step);
  const Disk disk = SimulatedDisk::holding();
  disk->set_fault(fault, step);
  TestServer server(disk->directory());
  if (!server.load()) return contents_of(*disk->after_power_cut(step)).empty();
  TestClient client(server);
  bool has_failed = false;
  for (const std::string& write : scripted_writes()) {
    const Contents before = contents_of(server);
    const std::string reply = client.send(write);
    if (!reply.contains("simulated")) {
      EXPECT_EQ(contents_of(*disk->after_power_cut(0)), contents_of(server));
      continue;
    }
    has_failed = true;
    const bool is_in_doubt = reply.contains("may or may not");
    EXPECT_TRUE(is_in_doubt || contents_of(server) == before) << reply;
    EXPECT_TRUE(!is_in_doubt || fault != Fault::kFull) << reply;
    const std::vector allowed{before, contents_of(server)};
    if (is_in_doubt) {
      EXPECT_THAT(client.send(write), HasSubstr("MISCONF Writes are refused"));
    }
    EXPECT_THAT(client("DBSIZE"), StartsWith(":"));
    EXPECT_THAT(allowed, Contains(contents_of(*disk->after_power_cut(step))));
    expect_recovery(disk->after_kill(), allowed);
    disk->set_fault(Fault::kNone);
    wait_for_writes(client);
    if (!is_in_doubt) client.send(write);
    EXPECT_EQ(contents_of(*disk->after_power_cut(0)), contents_of(server));
  }
  return has_failed;
}

class DiskFault : public testing::TestWithParam<Fault> {};

TEST_P(DiskFault, AtEveryStepAcknowledgesNothingFalselyAndEndsByItselfConcurrently) {
  const size_t steps = Recording(Durability::kAlways).crashes.size();
  std::atomic<uint64_t> next_step = 0;
  std::atomic<uint64_t> failed_runs = 0;
  {
    // Each run mostly waits for the log's next attempt.
    std::vector<std::jthread> threads(8);
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] {
        for (uint64_t step = next_step++; step < steps; step = next_step++) {
          failed_runs += run_with_fault(GetParam(), step) ? 1 : 0;
        }
      });
    }
  }
  EXPECT_GT(failed_runs, steps / 2);
}

INSTANTIATE_TEST_SUITE_P(Kinds, DiskFault,
                         testing::Values(Fault::kErrors, Fault::kFailedSyncs, Fault::kFull));

class FailingLog : public testing::Test {
 protected:
  void start(Durability durability) {
    server.emplace(disk->directory(), durability);
    ASSERT_TRUE(server->load());
    client.emplace(*server);
  }

  Disk disk = SimulatedDisk::holding();
  std::optional<TestServer> server;
  std::optional<TestClient> client;
};

TEST_F(FailingLog, ARetryThatFindsItsBitsSetIsNotAcknowledged) {
  start(Durability::kAlways);
  client->send("SET a 1\r\nBF.ADD f first\r\n");
  disk->set_fault(Fault::kFailedSyncs);
  // All of these run before the first sync fails.
  const std::string replies = client->send("BF.ADD f x\r\nGET a\r\nBF.ADD f x\r\nBF.ADD f x\r\n");
  const std::string error =
      "-MISCONF The write is not on disk, and may or may not take effect: simulated: Input/output "
      "error\r\n";
  EXPECT_EQ(replies, error + "$1\r\n1\r\n" + error + error);
  EXPECT_THAT(client->send("BF.ADD f x\r\n"), StartsWith("-MISCONF Writes are refused"));
  EXPECT_EQ(client->send("MULTI\r\nGET a\r\nEXEC\r\n"), "+OK\r\n+QUEUED\r\n*1\r\n$1\r\n1\r\n");
}

TEST_F(FailingLog, ATransactionThatWasQueuedEarlierIsDiscarded) {
  start(Durability::kAlways);
  client->send("MULTI\r\nSET a 1\r\n");
  disk->set_fault(Fault::kErrors);
  EXPECT_THAT(TestClient(*server)("SET b 1"), StartsWith("-MISCONF"));
  EXPECT_THAT((*client)("EXEC"),
              StartsWith("-EXECABORT Transaction discarded because of: MISCONF"));
  EXPECT_EQ((*client)("EXISTS a"), ":0\r\n");
}

TEST_F(FailingLog, EverysecWritesAgainWhatAFailedSyncLost) {
  start(Durability::kEverySecond);
  disk->set_fault(Fault::kFailedSyncs);
  int64_t count = 0;
  while ((*client)("INCR n").starts_with(':')) {
    ASSERT_LT(++count, 3000);
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  disk->set_fault(Fault::kNone);
  wait_for_writes(*client);
  EXPECT_EQ(contents_of(*disk->after_power_cut(0)), contents_of(*server));
  EXPECT_GT(count, 0);
}

TEST_F(FailingLog, AFullDiskRefusesBeforeItChangesAnythingAndStillStarts) {
  start(Durability::kAlways);
  disk->set_fault(Fault::kFull);
  int64_t count = 0;
  while ((*client)({"APPEND", "s", std::string(1000, 'x')}).starts_with(':')) ++count;
  EXPECT_GT(count, 0);
  EXPECT_EQ(client->integer({"STRLEN", "s"}), count * 1000);

  client.reset();
  disk = disk->after_power_cut(0);
  disk->set_fault(Fault::kFull);
  start(Durability::kAlways);
  EXPECT_EQ(client->integer({"STRLEN", "s"}), count * 1000);
  EXPECT_THAT((*client)("SET a 1"), HasSubstr("No space left"));
  disk->set_fault(Fault::kNone);
  wait_for_writes(*client);
}

}  // namespace
}  // namespace winnow::test
