#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <chrono>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include "command/syntax.h"
#include "support/test_server.h"

namespace winnow::test {
namespace {

using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

class SessionTest : public testing::Test {
 protected:
  TestServer server;
  TestClient client{server};
  TestClient other{server};
};

TEST(Pipeline, GivesTheRepliesOfOneCommandAtATime) {
  const std::vector<Words> shapes = {{"BF.ADD", "k", "i"},
                                     {"bf.add", "k", "i"},
                                     {"BF.EXISTS", "k", "i"},
                                     {"BF.MADD", "k", "i", "i"},
                                     {"BF.MEXISTS", "k", "i", "i"},
                                     {"BF.ADD", "k"},
                                     {"BF.ADD", "k", "i", "i"},
                                     {"SET", "k", "i"},
                                     {"GET", "k"},
                                     {"DEL", "k"},
                                     {"BF.RESERVE", "k", "0.1", "3", "NONSCALING"},
                                     {"MULTI"},
                                     {"EXEC"},
                                     {"NOSUCH", "k"},
                                     {"CLIENT", "GETNAME"},
                                     {"CLIENT", "NOSUCH"}};
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  TestServer stepwise_server;
  TestClient stepwise(stepwise_server);
  std::string pipeline;
  std::string expected;
  for (int run = 0; run < 3000; ++run) {
    const Words& shape = shapes[random() % shapes.size()];
    const std::string key = std::to_string(random() % 3);
    for (auto repeats = 1 + (random() % 6); repeats > 0; --repeats) {
      Words words = shape;
      for (std::string& word : words) {
        if (word == "k") word = random() % 8 == 0 ? "0" : key;
        if (word == "i") word = std::to_string(random() % 30);
      }
      pipeline += encode(words);
      expected += stepwise(words);
    }
  }
  TestServer server;
  EXPECT_EQ(TestClient(server).send(pipeline), expected);
}

TEST_F(SessionTest, NothingRunsBeforeAuth) {
  server.settings().requirepass.set("secret");
  TestClient stranger(server);
  for (const CommandRow& row : server.state().commands.rows()) {
    if (row.has(kNoAuth) || row.handler == nullptr) continue;
    Words words{std::string(row.name.substr(0, row.name.find('|')))};
    if (row.is_subcommand) words.emplace_back(row.name.substr(row.name.find('|') + 1));
    words.resize(static_cast<size_t>(std::abs(row.arity)), "x");
    EXPECT_THAT(stranger(words), StartsWith("-NOAUTH")) << row.name;
  }
  EXPECT_THAT(stranger("HELLO 3"), StartsWith("-NOAUTH"));
  EXPECT_THAT(stranger("AUTH wrong"), StartsWith("-WRONGPASS"));
  EXPECT_THAT(stranger("AUTH root secret"), StartsWith("-WRONGPASS"));
  EXPECT_THAT(stranger("HELLO 3 AUTH default secret"), StartsWith("%7"));
  EXPECT_EQ(stranger.send("RESET\r\nGET a\r\n"), "+RESET\r\n-NOAUTH Authentication required.\r\n");
}

TEST_F(SessionTest, LimitsAreSmallBeforeAuthAndLiftWithinThePipeline) {
  server.settings().requirepass.set("secret");
  const std::string large = encode({"ECHO", std::string(20000, 'x')});
  EXPECT_THAT(TestClient(server).send(large), HasSubstr("unauthenticated bulk length"));
  EXPECT_THAT(TestClient(server).send("*11\r\n"), HasSubstr("unauthenticated multibulk length"));
  EXPECT_THAT(TestClient(server).send("AUTH secret\r\n" + large), StartsWith("+OK\r\n$20000"));
}

TEST_F(SessionTest, HttpIsDroppedBeforeItsBodyRuns) {
  EXPECT_EQ(client.send("POST / HTTP/1.1\r\n\r\nSET a 1\r\n"), "");
  EXPECT_TRUE(client.is_closed());
  TestClient browser(server);
  browser.send("PUT / HTTP/1.1\r\nHost: localhost\r\n\r\nSET a 1\r\n");
  EXPECT_TRUE(browser.is_closed());
  EXPECT_EQ(other("EXISTS a"), ":0\r\n");
}

TEST_F(SessionTest, AnErrorCannotCarryAForgedReply) {
  EXPECT_EQ(client(Words{"x\r\n+OK\x1b"}), "-ERR unknown command 'x  +OK '\r\n");
}

TEST_F(SessionTest, EveryKindOfWriteBreaksAWatch) {
  for (const char* write :
       {"BF.ADD k x", "BF.MADD k x", "SET k v", "DEL k", "EXPIRE k 100", "RENAME k j", "RENAME s k",
        "COPY s k REPLACE", "MSET j 1 k 2", "FLUSHALL"}) {
    other.send("FLUSHALL\r\nSET s 1\r\nBF.RESERVE k 0.01 1000 SHARDS 4\r\n");
    client("WATCH k");
    other(write);
    EXPECT_EQ(client.send("MULTI\r\nPING\r\nEXEC\r\n"), "+OK\r\n+QUEUED\r\n*-1\r\n") << write;
  }
  client("WATCH k");
  other.send("SET unrelated 1\r\nBF.EXISTS k x\r\nDEL k\r\n");
  EXPECT_EQ(client.send("MULTI\r\nPING\r\nEXEC\r\n"), "+OK\r\n+QUEUED\r\n*1\r\n+PONG\r\n");
}

TEST_F(SessionTest, ExpiryBreaksAWatch) {
  ASSERT_EQ(client.send("SET k v PX 200\r\nWATCH k\r\nEXISTS k\r\n"), "+OK\r\n+OK\r\n:1\r\n");
  std::this_thread::sleep_for(std::chrono::milliseconds(210));
  EXPECT_EQ(client.send("MULTI\r\nEXEC\r\n"), "+OK\r\n*-1\r\n");
}

TEST_F(SessionTest, ATransactionOverItsLimitRunsNothing) {
  server.settings().max_query_buffer_bytes = 1000;
  client.send("MULTI\r\nSET a 1\r\n");
  EXPECT_THAT(client({"SET", "b", std::string(1000, 'x')}), HasSubstr("client-query-buffer-limit"));
  EXPECT_THAT(client("EXEC"), StartsWith("-EXECABORT"));
  EXPECT_EQ(client("DBSIZE"), ":0\r\n");
  EXPECT_EQ(server.state().client_memory.used(), 0U);
}

TEST_F(SessionTest, AReplyOverItsLimitBecomesAnErrorAndLosesNothing) {
  server.settings().max_reply_buffer_bytes = Settings::kMiB;
  client({"SET", "big", std::string(2 * Settings::kMiB, 'x')});
  client({"SET", "half", std::string(Settings::kMiB / 2, 'x')});
  for (const char* command :
       {"GET big", "GETDEL big", "SET big small GET", "DUMP big", "MGET half half half"}) {
    EXPECT_EQ(client(command), "-ERR reply is larger than 'client-reply-buffer-limit' allows\r\n")
        << command;
  }
  EXPECT_EQ(client("STRLEN big"), ":2097152\r\n");
  EXPECT_THAT(client.send("MULTI\r\nGET big\r\nPING\r\nEXEC\r\n"),
              testing::EndsWith("allows\r\n+PONG\r\n"));
}

TEST_F(SessionTest, AtTheMemoryLimitWritesAreRefusedWhole) {
  client("MSET a 1 b 2");
  server.settings().max_memory_bytes = server.used_memory() + 100;
  const std::string large(1000, 'x');
  const uint64_t before = server.used_memory();
  for (const Words& write : std::vector<Words>{{"SET", "a", large},
                                               {"SET", "a", large, "GET"},
                                               {"APPEND", "a", large},
                                               {"MSET", "a", "9", "c", large},
                                               {"SETNX", "c", large},
                                               {"RENAME", "a", large}}) {
    EXPECT_EQ(client(write), "-OOM command not allowed when used memory > 'maxmemory'.\r\n")
        << write[0];
  }
  EXPECT_EQ(client("MGET a b c"), "*3\r\n$1\r\n1\r\n$1\r\n2\r\n$-1\r\n");
  EXPECT_EQ(server.used_memory(), before);
  server.settings().max_memory_bytes = 1;
  EXPECT_EQ(client.send("INCR a\r\nRENAME a z\r\nDEL b\r\n"), ":2\r\n+OK\r\n:1\r\n");
}

TEST_F(SessionTest, ABusyKeySendsOnlyItsOwnCommandsOffTheEventLoop) {
  Keyspace& keyspace = server.state().keyspace;
  std::string free_key = "free";
  while (keyspace.key(free_key).stripe == keyspace.key("busy").stripe) free_key += '+';
  KeyAccess holder(keyspace, 0);
  holder.lock(keyspace.key("busy"), LockMode::kExclusive);

  Session session(server.state(), {});
  const std::string first = encode({"INCR", free_key});
  const std::string second = encode({"MSET", free_key, "5", "busy", "6"});
  const auto progress = session.run(first + second);
  EXPECT_EQ(progress.consumed, first.size());
  EXPECT_EQ(progress.next, Session::Next::kRunLongRequest);
  EXPECT_EQ(other({"INCR", free_key}), ":2\r\n");
  holder.unlock();
  session.run_long_request(second);
  EXPECT_EQ(session.sendable_output(), ":1\r\n+OK\r\n");
}

TEST_F(SessionTest, ScansLeaveTheLoopForABusyKeyAndEndingAWatchDoesNotWait) {
  client.send("SET busy 1\r\nWATCH busy\r\n");
  KeyAccess holder(server.state().keyspace, 0);
  holder.lock(holder.key("busy"), LockMode::kExclusive);
  EXPECT_EQ(client("UNWATCH"), "+OK\r\n");
  for (const char* scan : {"SCAN 0\r\n", "KEYS *\r\n"}) {
    EXPECT_EQ(Session(server.state(), {}).run(scan).next, Session::Next::kRunLongRequest) << scan;
  }
}

TEST_F(SessionTest, LongWorkLeavesTheEventLoopAndUsualWorkStays) {
  const auto leaves_loop = [&](const std::string& input) {
    Session session(server.state(), {});
    Session::Progress progress{0, Session::Next::kRun};
    for (size_t done = 0; progress.next == Session::Next::kRun; done += progress.consumed) {
      progress = session.run(std::string_view(input).substr(done));
    }
    return progress.next == Session::Next::kRunLongRequest;
  };
  const auto expect = [&](bool leaves, const std::string& command) {
    EXPECT_EQ(leaves_loop(command + "\r\n"), leaves) << command;
    EXPECT_EQ(leaves_loop("MULTI\r\n" + command + "\r\nEXEC\r\n"), leaves) << command;
  };
  client("BF.RESERVE big 0.01 10000000");
  client({"SET", "text", std::string(kMaxLoopBytes + 1, 'x')});
  for (const char* command :
       {"BF.ADD big x", "COPY big c", "DUMP big", "GET text", "MGET a text"}) {
    expect(true, command);
  }
  client("BF.ADD big x");
  for (const char* command : {"BF.ADD big y", "BF.EXISTS big x", "SET a 1", "SCAN 0"})
    expect(false, command);
}

TEST_F(SessionTest, APipelineOfHeavyCommandsYields) {
  client("BF.RESERVE f 0.01 2000000");
  std::string pipeline;
  for (int i = 0; i < 300; ++i) pipeline += "COPY f g REPLACE\r\n";
  const auto progress = Session(server.state(), {}).run(pipeline);
  EXPECT_EQ(progress.next, Session::Next::kRun);
  EXPECT_LT(progress.consumed, pipeline.size() / 2);
}

TEST_F(SessionTest, ALifetimeStartsWhenTheWaitForTheKeyEnds) {
  KeyAccess holder(server.state().keyspace, 0);
  holder.lock(holder.key("k"), LockMode::kExclusive);
  std::jthread waiter([&] { client("SET k v PX 100000"); });
  std::this_thread::sleep_for(std::chrono::milliseconds(50));
  const UnixMillis released_at = unix_millis();
  holder.unlock();
  waiter.join();
  EXPECT_GE(client.integer({"PEXPIRETIME", "k"}), released_at + 100000);
}

TEST_F(SessionTest, TheSlowLogHasEachCommandAndNoSecret) {
  client("CONFIG SET slowlog-log-slower-than 0");
  client.send(
      "GET a\r\nGET b\r\nAUTH hunter2\r\nHELLO 2 AUTH x hunter2\r\nCONFIG SET requirepass "
      "hunter2\r\n");
  const std::string log = client("SLOWLOG GET -1");
  EXPECT_EQ(count_of("$3\r\nGET\r\n", log), 2U);
  EXPECT_THAT(log, testing::AllOf(HasSubstr("AUTH"), Not(HasSubstr("hunter2"))));
}

TEST_F(SessionTest, InfoCountsEachCall) {
  client.send(
      "GET a\r\nGET a\r\nGET\r\nGET b\r\nBF.ADD f 1\r\nBF.ADD f 2\r\nMULTI\r\nGET a\r\nGET "
      "a\r\nEXEC\r\n");
  EXPECT_THAT(client("INFO commandstats"), testing::AllOf(HasSubstr("cmdstat_get:calls=5,"),
                                                          HasSubstr("cmdstat_bf.add:calls=2,")));
  client("CONFIG RESETSTAT");
  EXPECT_THAT(client("INFO commandstats"), Not(HasSubstr("cmdstat_get")));
}

int required_words(const std::vector<SyntaxNode>& nodes) {
  int words = 0;
  for (const SyntaxNode& node : nodes) {
    if (node.is_optional) continue;
    words += (node.name.empty() ? 0 : 1) + (node.token.empty() ? 0 : 1);
    words += required_words(node.kind == SyntaxNode::Kind::kOneOf ? std::vector{node.children[0]}
                                                                  : node.children);
  }
  return words;
}

TEST_F(SessionTest, EachRowsSyntaxAgreesWithItsArity) {
  for (const CommandRow& row : server.state().commands.rows()) {
    // CLIENT KILL needs any one of its optional arguments.
    if (row.handler == nullptr || row.name == "client|kill") continue;
    EXPECT_EQ((row.is_subcommand ? 2 : 1) + required_words(parse_syntax(row.syntax)),
              std::abs(row.arity))
        << row.name;
  }
}

}  // namespace
}  // namespace winnow::test
