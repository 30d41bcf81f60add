// What Redis cannot be asked about: shards, expiring members, the order of waiters and diagnosis.
// tests/compat compares the rest with it.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <chrono>
#include <map>
#include <string>
#include <thread>
#include <vector>

#include "support/simulated_disk.h"
#include "support/test_server.h"
#include "types/sorted_set/sorted_set_value.h"

namespace winnow::test {
namespace {

using std::to_string;
using testing::HasSubstr;
using testing::StartsWith;

Words with_members(Words words, uint64_t first, uint64_t end) {
  for (uint64_t i = first; i < end; ++i)
    words.insert(words.end(), {to_string(i), "m" + to_string(i)});
  return words;
}

// Until a life of 1 ms is over.
void let_time_pass() { std::this_thread::sleep_for(std::chrono::milliseconds(3)); }

// Each runs on a plain "z" and on a reserved one.
class SortedSets : public testing::TestWithParam<bool> {
 protected:
  SortedSets() {
    if (GetParam()) client("ZRESERVE z SHARDS 4");
  }

  TestServer server;
  TestClient client{server};
};

TEST_P(SortedSets, TheCasesThatUsersHaveReported) {
  EXPECT_EQ(client.send("ZADD z 5 m 9 m\r\nZCARD z\r\nZSCORE z m\r\n"), ":1\r\n:1\r\n$1\r\n9\r\n");
  client("ZADD z 1 a");
  EXPECT_EQ(client("ZRANGEBYSCORE z -inf +inf LIMIT 5 1"), "*0\r\n");
  client("HELLO 3");
  const std::string pairs = "*2\r\n*2\r\n$1\r\na\r\n,1\r\n*2\r\n$1\r\nm\r\n,9\r\n";
  EXPECT_EQ(client("ZRANGE z 0 -1 WITHSCORES"), pairs);
  EXPECT_EQ(client.send("MULTI\r\nZRANGE z 0 -1 WITHSCORES\r\nEXEC\r\n"),
            "+OK\r\n+QUEUED\r\n*1\r\n" + pairs);
}

TEST_P(SortedSets, OnlyAReservedOneStaysWhenEmptyAndKeepsItsShardsThroughAStore) {
  for (const char* empties :
       {"ZREM z a", "ZPOPMIN z", "ZREMRANGEBYRANK z 0 -1", "ZDIFFSTORE z 2 z z",
        "ZRANGESTORE z z 5 6", "ZEXPIRE z 0 MEMBERS 1 a"}) {
    client("ZADD z 1 a");
    client(empties);
    EXPECT_EQ(client.integer({"EXISTS", "z"}), GetParam() ? 1 : 0) << empties;
  }
  client("ZADD z 1 a");
  EXPECT_THAT(client("STATS z"), HasSubstr(GetParam() ? "shards\r\n:4" : "shards\r\n:1"));
  EXPECT_EQ(client("ZRESERVE z SHARDS 2"), "-ERR key already exists\r\n");
  EXPECT_THAT(client("ZRESERVE y SHARDS 257"), HasSubstr("[1, 256]"));
}

TEST_P(SortedSets, NoCommandSeesAnExpiredMember) {
  client("ZADD other 1 gone 2 kept");
  for (const char* command : {"ZCARD z",
                              "ZSCORE z gone",
                              "ZMSCORE z gone",
                              "ZRANK z kept",
                              "ZRANGE z 0 -1",
                              "ZCOUNT z -inf +inf",
                              "ZRANDMEMBER z 5",
                              "ZSCAN z 0",
                              "ZUNION 1 z",
                              "ZINTERCARD 2 z other",
                              "ZDIFF 2 other z",
                              "ZRANGESTORE out z 0 -1",
                              "ZPOPMIN z",
                              "ZMPOP 1 z MIN",
                              "BZPOPMIN z 0",
                              "ZREM z gone",
                              "ZADD z NX 1 gone",
                              "ZADD z XX CH 1 gone",
                              "ZINCRBY z 1 gone",
                              "ZREMRANGEBYRANK z 0 -1",
                              "ZTTL z MEMBERS 1 gone",
                              "ZPERSIST z MEMBERS 1 gone",
                              "ZEXPIRE z 9 MEMBERS 1 gone",
                              "LAYERS z"}) {
    client.send("ZREMRANGEBYRANK z 0 -1\r\nZADD z 9 kept\r\n");
    const std::string expected = client(command);
    client.send("ZREMRANGEBYRANK z 0 -1\r\nZADD z 9 kept\r\nZADDEX z PX 1 5 gone\r\n");
    let_time_pass();
    EXPECT_THAT(client("STATS z"), HasSubstr("$5\r\nitems\r\n:1\r\n"));
    EXPECT_EQ(client(command), expected) << command;
  }
}

TEST_P(SortedSets, APlainOneWhoseMembersHaveAllExpiredIsAMissingKey) {
  client("ZADDEX z PX 1 1 a");
  let_time_pass();
  EXPECT_EQ(client("TYPE z"), GetParam() ? "+zset\r\n" : "+none\r\n");
  EXPECT_EQ(count_of("z", client("KEYS *")), GetParam() ? 1U : 0U);
  EXPECT_EQ(client.integer({"SETNX", "z", "x"}), GetParam() ? 0 : 1);
}

TEST_P(SortedSets, WritesKeepOrClearADeadlineAsDocumented) {
  const std::map<std::string, int64_t> left{{"ZADD z 1 a", -1},
                                            {"ZADD z 2 a", -1},
                                            {"ZADD z NX 2 a", 100},
                                            {"ZADD z LT 2 a", 100},
                                            {"ZINCRBY z 1 a", 100},
                                            {"ZADD z INCR 1 a", 100},
                                            {"ZADDEX z PX 7000 1 a", 7},
                                            {"ZADDEX z NX EX 7 1 a", 100},
                                            {"ZADDEX z EX 7 INCR 1 a", 7},
                                            {"ZPERSIST z MEMBERS 1 a", -1},
                                            {"ZEXPIRE z 7 NX MEMBERS 1 a", 100},
                                            {"ZEXPIRE z 7 XX MEMBERS 1 a", 7},
                                            {"ZEXPIRE z 7 GT MEMBERS 1 a", 100},
                                            {"ZPEXPIRE z 7000 MEMBERS 1 a LT", 7},
                                            {"ZPEXPIREAT z 1 MEMBERS 1 a", -2},
                                            {"EXPIRE z 500", 100},
                                            {"ZUNIONSTORE z 1 z", -1}};
  for (const auto& [command, seconds] : left) {
    client("ZADDEX z EX 100 1 a");
    EXPECT_THAT(client(command.c_str()), testing::Not(StartsWith("-")));
    EXPECT_EQ(client("ZTTL z MEMBERS 1 a"), "*1\r\n:" + to_string(seconds) + "\r\n") << command;
  }
}

TEST_P(SortedSets, TheExpiryCommandsAnswerForEachMemberAndNameBadInput) {
  client.send("ZADD z 1 a 2 b\r\nZEXPIREAT z 9000000000 MEMBERS 1 a\r\n");
  EXPECT_EQ(client("ZPEXPIRETIME z MEMBERS 3 a b c"), "*3\r\n:9000000000000\r\n:-1\r\n:-2\r\n");
  EXPECT_EQ(client("ZEXPIRE z 9 GT MEMBERS 3 a b c"), "*3\r\n:0\r\n:0\r\n:-2\r\n");
  EXPECT_EQ(client("ZPERSIST z MEMBERS 3 a b c"), "*3\r\n:1\r\n:-1\r\n:-2\r\n");
  EXPECT_EQ(client("ZEXPIRE z 0 LT MEMBERS 2 a a"), "*2\r\n:2\r\n:-2\r\n");
  EXPECT_EQ(client("ZTTL none MEMBERS 1 a"), "*1\r\n:-2\r\n");
  const std::map<std::string, std::string> complaints{
      {"ZEXPIRE z -1 MEMBERS 1 b", ">= 0"},
      {"ZEXPIRE z 99999999999999 MEMBERS 1 b", "invalid expire time"},
      {"ZEXPIRE z 9 MEMBERS 2 b", "must match"},
      {"ZEXPIRE z 9 NX XX MEMBERS 1 b", "Multiple"},
      {"ZEXPIRE z 9 MEMBERS 1 b c", "unknown argument: c"},
      {"ZTTL z FIELDS 1 b", "MEMBERS"},
      {"ZTTL z MEMBERS 0 b", "positive"},
      {"ZADDEX z EX 0 1 b", "invalid expire time"},
      {"ZADDEX z 1 b 2 c", "EX seconds"},
      {"ZADDEX z EX 5 1 b x c", "not a valid float"}};
  for (const auto& [command, complaint] : complaints)
    EXPECT_THAT(client(command.c_str()), HasSubstr(complaint));
  EXPECT_EQ(client("ZTTL z MEMBERS 1 b"), "*1\r\n:-1\r\n");
}

TEST_P(SortedSets, TheSweepTakesBoundedStepsAndFollowsARenamedOrRestoredSet) {
  Keyspace& keyspace = server.state().keyspace;
  client(with_members({"ZADDEX", "z", "EX", "100"}, 0, 5000));
  client.send("ZADD z 1 kept\r\nEXPIRE z 300\r\nRENAME z y\r\n");
  client({"RESTORE", "x", "0", client.bulk({"DUMP", "y"})});
  EXPECT_EQ(keyspace.expiring(), 1U);
  EXPECT_FALSE(keyspace.remove_expired(unix_millis(), 100));
  EXPECT_TRUE(keyspace.remove_expired(unix_millis() + 200'000, 100));
  EXPECT_EQ(keyspace.expired_parts_total(), 100U);
  EXPECT_FALSE(keyspace.remove_expired(unix_millis() + 200'000, SIZE_MAX));
  EXPECT_EQ(client.send("ZCARD x\r\nZCARD y\r\nTTL x\r\n"), ":1\r\n:1\r\n:-1\r\n");
  EXPECT_LT(server.used_memory(), 30'000U);
  keyspace.remove_expired(unix_millis() + 400'000, SIZE_MAX);
  EXPECT_EQ(client("DBSIZE"), ":1\r\n");
}

TEST_P(SortedSets, ACommandRemovesAnyNumberOfExpiredMembersBeforeItAnswers) {
  client("ZADD z 1 kept");
  for (const char* count : {"ZCARD z\r\n", "MULTI\r\nZCARD z\r\nEXEC\r\n"}) {
    client(with_members({"ZADDEX", "z", "PX", "1"}, 0, 10'000));
    let_time_pass();
    EXPECT_THAT(client.send(count), testing::EndsWith(":1\r\n"));
  }
}

TEST_P(SortedSets, WaitersAreServedInOrderBeforeTheWritersNextCommand) {
  client(with_members({"ZADD", "z"}, 0, 200));
  client("ZREMRANGEBYRANK z 0 -1");
  TestClient first(server);
  TestClient second(server);
  TestClient third(server);
  EXPECT_EQ(first.send("BZPOPMAX other z z 0\r\nPING\r\n"), "");
  EXPECT_EQ(TestClient(server)("BZPOPMAX z 0"), "");
  EXPECT_EQ(second("BZMPOP 0 1 z MIN COUNT 2"), "");
  EXPECT_EQ(third("BZPOPMIN z 0"), "");
  EXPECT_EQ(
      client.send(
          "MULTI\r\nZADD z 1 gone\r\nZREM z gone\r\nEXEC\r\nZADD z 1 a 2 b 3 c\r\nZCARD z\r\n"),
      "+OK\r\n+QUEUED\r\n+QUEUED\r\n*2\r\n:1\r\n:1\r\n:3\r\n:0\r\n");
  EXPECT_EQ(first.send(""), "*3\r\n$1\r\nz\r\n$1\r\nc\r\n$1\r\n3\r\n+PONG\r\n");
  EXPECT_EQ(second.send(""),
            "*2\r\n$1\r\nz\r\n*2\r\n*2\r\n$1\r\na\r\n$1\r\n1\r\n*2\r\n$1\r\nb\r\n$1\r\n2\r\n");
  EXPECT_EQ(third.send(""), "");
  EXPECT_EQ(client.send("ZADD other 1 a\r\nZCARD other\r\n"), ":1\r\n:1\r\n");
}

TEST_P(SortedSets, EachWriteOfAPipelineServesAWaiterButNoneThatWasKilled) {
  TestClient killed(server);
  TestClient first(server);
  TestClient second(server);
  const std::string id = to_string(killed.integer({"CLIENT", "ID"}));
  for (TestClient* waiter : {&killed, &first, &second}) (*waiter)("BZPOPMIN z 0");
  EXPECT_EQ(client.send("CLIENT KILL ID " + id + "\r\nZADD z 5 a\r\nZADD z 1 a\r\nZCARD z\r\n"),
            ":1\r\n:1\r\n:1\r\n:0\r\n");
  EXPECT_THAT(first.send(""), testing::EndsWith("\r\n5\r\n"));
  EXPECT_THAT(second.send(""), testing::EndsWith("\r\n1\r\n"));
}

TEST_P(SortedSets, AMemberThatExpiresBreaksOnlyAWatchFromBefore) {
  client.send("ZADD z 1 kept\r\nZADDEX z PX 1 1 early\r\n");
  let_time_pass();
  EXPECT_THAT(client.send("WATCH z\r\nZCARD z\r\nMULTI\r\nEXEC\r\n"), testing::EndsWith("*0\r\n"));
  const std::string seen = client.send("ZADDEX z PX 50 1 late\r\nWATCH z\r\nZCARD z\r\n");
  std::this_thread::sleep_for(std::chrono::milliseconds(55));
  EXPECT_TRUE(client.send("MULTI\r\nEXEC\r\n").ends_with("*-1\r\n") || seen.ends_with(":1\r\n"));
}

TEST_P(SortedSets, ALifeStartsWhenAConcurrentReaderLetsTheWriteIn) {
  client("ZADD z 1 kept");
  KeyAccess reader(server.state().keyspace, 0);
  reader.lock(reader.key("z"), LockMode::kShared);
  std::jthread writer([&] { client("ZADDEX z EX 100 1 a"); });
  std::this_thread::sleep_for(std::chrono::milliseconds(50));
  const UnixMillis released_at = unix_millis();
  reader.unlock();
  writer.join();
  EXPECT_GE(client.integer({"ZPEXPIRETIME", "z", "MEMBERS", "1", "a"}), released_at + 100'000);
}

TEST_P(SortedSets, ADifferenceWithManySmallSetsAsksNoneOfThemForEachMember) {
  constexpr int kSets = 5000;
  client(with_members({"ZADD", "z"}, 0, 20'000));
  Words command{"ZDIFFSTORE", "out", to_string(kSets + 1), "z"};
  for (int i = 0; i < kSets; ++i)
    client({"ZADD", command.emplace_back(to_string(i)), "0", "m" + to_string(3 * i)});
  EXPECT_EQ(client.integer(command), 20'000 - kSets);
}

TEST_P(SortedSets, AnyWriteThatLeavesMembersServesAWaiter) {
  client("ZADD from 1 a");
  const std::string payload = client.bulk({"DUMP", "from"});
  for (const Words& write : std::vector<Words>{{"COPY", "from", "z", "REPLACE"},
                                               {"ZUNIONSTORE", "z", "1", "from"},
                                               {"RESTORE", "z", "0", payload, "REPLACE"},
                                               {"ZADDEX", "z", "EX", "9", "1", "a"},
                                               {"RENAME", "from", "z"}}) {
    TestClient waiter(server);
    waiter("BZPOPMIN z 0");
    client.send("SET z text\r\nDEL z\r\n");
    EXPECT_EQ(waiter.send(""), "");
    client(write);
    EXPECT_THAT(waiter.send(""), HasSubstr("$1\r\na\r\n")) << write[0];
  }
  EXPECT_EQ(server.state().waiters.size(), 0U);
}

TEST_P(SortedSets, APopWhoseReplyIsTooLargeLosesNothing) {
  server.settings().max_reply_buffer_bytes = 100'000;
  TestClient waiter(server);
  waiter("BZPOPMIN z 0");
  client({"ZADD", "z", "1", std::string(200'000, 'x')});
  EXPECT_THAT(waiter.send(""), HasSubstr("client-reply-buffer-limit"));
  EXPECT_THAT(client("ZPOPMIN z"), HasSubstr("client-reply-buffer-limit"));
  EXPECT_THAT(client("ZRANDMEMBER z -999999999999999"), HasSubstr("client-reply-buffer-limit"));
  EXPECT_EQ(client("ZCARD z"), ":1\r\n");
}

TEST_P(SortedSets, AScanAndRandomMembersReachEveryMember) {
  client(with_members({"ZADD", "z"}, 0, 3000));
  std::string scanned;
  std::string cursor = "0";
  do {
    const std::string reply = client({"ZSCAN", "z", cursor, "COUNT", "40"});
    ASSERT_LT(count_of("m", reply), 100U);
    const size_t start = reply.find('\n', 4) + 1;
    cursor = reply.substr(start, reply.find('\r', start) - start);
    scanned += reply;
  } while (cursor != "0");
  EXPECT_EQ(count_of("m", scanned), 3000U);
  client("ZREMRANGEBYRANK z 10 -1");
  const std::string repeated = client("ZRANDMEMBER z -10000");
  const std::string distinct = client("ZRANDMEMBER z 9");
  for (int i = 0; i < 10; ++i) {
    EXPECT_NEAR(static_cast<double>(count_of("m" + to_string(i), repeated)), 1000, 250);
    EXPECT_LE(count_of("m" + to_string(i), distinct), 1U);
  }
}

TEST_P(SortedSets, ValidateAndItsScheduleCountABrokenSet) {
  client(with_members({"ZADD", "z"}, 0, 20'000));
  EXPECT_EQ(client("VALIDATE z"), "+OK\r\n");
  KeyAccess keys(server.state().keyspace, 0);
  const Member member = value_as<SortedSetValue>(keys.find(keys.key("z")))->shards().at(19'000);
  const_cast<char*>(member.name.data())[0] = 'x';
  EXPECT_EQ(client("VALIDATE z"), "-ERR a member cannot be found by its name\r\n");
  Validator& validator = server.state().validator;
  for (int tries = 0; tries < 3000 && validator.failures() < 2; ++tries) {
    validator.tick(std::chrono::seconds(1));
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  EXPECT_EQ(validator.failures(), 2U);
}

TEST_P(SortedSets, LayersDrawsASmallListAsText) {
  client({"ZADD", "z", "1.5", "a\n\x1b"});
  EXPECT_THAT(client("LAYERS z"), HasSubstr("level 0: [a\\x0a\\x1b=1.5]\n"));
  client(with_members({"ZADD", "z"}, 0, 999));
  EXPECT_THAT(client("LAYERS z"), HasSubstr("level 1: [head("));
  client("ZADD z 1 b");
  EXPECT_THAT(client("LAYERS z"), HasSubstr("up to 1000"));
}

// Each member is popped once, by one of the waiters.
TEST_P(SortedSets, ConcurrentProducersAndWaitersLoseNoMember) {
  constexpr uint64_t kEach = 300;
  std::atomic<uint64_t> popped = 0;
  std::vector<std::jthread> threads;
  for (uint64_t thread = 0; thread < 2; ++thread) {
    threads.emplace_back([&, thread] {
      TestClient own(server);
      for (uint64_t i = thread * kEach; i < (thread + 1) * kEach; i += 3)
        own(with_members({"ZADD", "z"}, i, i + 3));
    });
    threads.emplace_back([&] {
      TestClient own(server);
      while (popped < 2 * kEach && !HasFailure()) {
        std::string reply = own("BZPOPMIN z 0.001");
        while (reply.empty()) reply = own.send("");
        popped += count_of("m", reply);
      }
    });
  }
  threads.clear();
  EXPECT_EQ(popped, 2 * kEach);
  EXPECT_EQ(client("ZCARD z"), ":0\r\n");
}

TEST_P(SortedSets, ConcurrentIncrementsAddUpWhileReadersSeeEveryMember) {
  client(with_members({"ZADD", "z"}, 0, 200));
  std::string pipeline;
  for (int i = 0; i < 50; ++i) pipeline += "ZINCRBY z 1 m" + to_string(i) + "\r\n";
  std::vector<std::jthread> threads;
  threads.reserve(3);
  for (int thread = 0; thread < 3; ++thread) {
    threads.emplace_back([&] {
      TestClient own(server);
      for (int step = 0; step < 100; ++step) {
        own.send(pipeline);
        EXPECT_EQ(count_of("m", own("ZRANGE z 0 -1")), 200U);
        EXPECT_EQ(own.send("ZCOUNT z 0 +inf\r\nZINTERCARD 2 z z\r\n"), ":200\r\n:200\r\n");
      }
    });
  }
  threads.clear();
  EXPECT_EQ(client("ZMSCORE z m0 m49"), "*2\r\n$3\r\n300\r\n$3\r\n349\r\n");
}

INSTANTIATE_TEST_SUITE_P(Both, SortedSets, testing::Bool(),
                         [](const auto& kind) { return kind.param ? "sharded" : "plain"; });

TEST(SortedSetPipeline, EachRequestGetsOneReplyWhenARunIsCutAndThenRefused) {
  TestServer server;
  TestClient client(server);
  client.send("ZRESERVE z SHARDS 256\r\nZADD z 0.1 a\r\n");
  client({"SET", "text", std::string(100'000, 'x')});
  server.settings().max_reply_buffer_bytes = 100'100;
  std::string pipeline = "GET text\r\n";
  for (int i = 0; i < 30; ++i) pipeline += "ZRANK z a WITHSCORE\r\n";
  const std::string replies = client.send(pipeline);
  EXPECT_EQ(count_of("-ERR", replies) + count_of("*2", replies), 30U);
}

TEST(SortedSetLog, AServedPopIsDurableWithTheWriteThatServedIt) {
  const auto disk = SimulatedDisk::holding();
  TestServer server(disk->directory());
  ASSERT_TRUE(server.load());
  TestClient waiter(server);
  waiter("BZPOPMIN z 0");
  TestClient{server}("ZADD z 1 a 2 b");
  ASSERT_THAT(waiter.send(""), HasSubstr("a"));
  const auto after = disk->after_power_cut(0);
  TestServer restarted(after->directory());
  ASSERT_TRUE(restarted.load());
  EXPECT_EQ(TestClient{restarted}("ZRANGE z 0 -1"), "*1\r\n$1\r\nb\r\n");
}

}  // namespace
}  // namespace winnow::test
