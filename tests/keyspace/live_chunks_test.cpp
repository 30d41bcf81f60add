#include "keyspace/live_chunks.h"

#include <gtest/gtest.h>

#include <array>
#include <functional>
#include <string>

#include "support/test_server.h"

namespace winnow::test {
namespace {

// The other client runs between the chunks on the same thread, so a lock that was kept would hang
// it.
class LiveChunks : public testing::Test {
 protected:
  LiveChunks() { client("BF.RESERVE f 0.01 3000000"); }

  bool save(const std::function<void(uint64_t)>& between_chunks) {
    KeyAccess keys(server.state().keyspace, unix_millis());
    const std::array locked{keys.key("f")};
    keys.lock(locked, LockMode::kExclusive);
    uint64_t turn = 0;
    const auto saved = save_live_chunks(keys, locked, [&](std::string_view chunk) {
      chunks += chunk;
      if (turn < 5) between_chunks(turn++);
      return Status{};
    });
    EXPECT_TRUE(keys.is_exclusive());
    return *saved;
  }

  TestServer server;
  TestClient client{server};
  std::string chunks;
};

TEST_F(LiveChunks, GiveTheValueAsItIsAtTheEnd) {
  EXPECT_TRUE(save([&](uint64_t turn) {
    client(with_items({"BF.MADD", "f"}, "i", turn * 1000, (turn + 1) * 1000));
    client.send("EXPIRE f 1000\r\nCOPY f other\r\nDEL other\r\n");
  }));
  EXPECT_EQ(client({"RESTORE", "g", "0", chunks}), "+OK\r\n");
  EXPECT_TRUE(client({"DUMP", "g"}) == client({"DUMP", "f"}));
}

TEST_F(LiveChunks, StopWhenTheKeyIsReplaced) {
  for (const char* write : {"DEL f", "SET f x", "FLUSHALL", "RENAME f g", "RENAME h f",
                            "COPY h f REPLACE", "DEL f\r\nBF.RESERVE f 0.01 3000000"}) {
    for (const uint64_t when : {0U, 4U}) {
      client.send("FLUSHALL\r\nBF.RESERVE f 0.01 3000000\r\nCOPY f h\r\n");
      EXPECT_FALSE(save([&](uint64_t turn) { turn == when ? void(client(write)) : void(); }))
          << write;
    }
  }
}

TEST(Loan, OutlivesAFlush) {
  TestServer server;
  TestClient client(server);
  client("SET a 1");
  {
    const Keyspace::Loan loan(server.state().keyspace, 1000);
    client("FLUSHALL");
    EXPECT_EQ(server.used_memory(), 1000U);
  }
  EXPECT_EQ(server.used_memory(), 0U);
}

}  // namespace
}  // namespace winnow::test
