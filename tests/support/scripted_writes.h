// Writes that between them make every kind of record, and ways to see what a disk holds.
#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <stdexcept>
#include <string>
#include <vector>

#include "persistence/key_walk.h"
#include "persistence/replay.h"
#include "support/random.h"
#include "support/simulated_disk.h"
#include "support/test_server.h"

namespace winnow::test {

// Each is one command or one transaction, and changes something unless it is SAVE.
inline std::vector<std::string> scripted_writes() {
  const auto add = [](const char* key, uint64_t first, uint64_t end) {
    return encode(with_items({"BF.MADD", key}, "i", first, end));
  };
  return {
      "SET a 1\r\n",
      "BF.RESERVE f 0.001 10 SHARDS 2 EX 100000\r\n",
      add("f", 0, 5),
      "INCR a\r\n",
      add("f", 3, 40),
      "MSET b 2 c 3 d 4\r\n",
      "MULTI\r\nINCR a\r\nRENAME f g\r\nBF.ADD f new\r\nDEL d\r\nEXEC\r\n",
      "SAVE\r\n",
      "APPEND b " + std::string(100, 'x') + "\r\n",
      "COPY g h\r\n",
      add("h", 40, 80),
      "PEXPIREAT c 99999999999999\r\n",
      "DEL a f\r\n",
      "SAVE\r\n",
      "SAVE\r\n",
      "CMS.INITBYDIM s 4 2\r\n",
      "MULTI\r\nCMS.INCRBY s x 2\r\nPEXPIREAT s 99999999999999\r\nCMS.MERGE s 2 s s\r\nEXEC\r\n",
      "ZADD z 1 a 2 b 3 c\r\n",
      "MULTI\r\nZPOPMIN z 2\r\nVMAP.PUT v a 1\r\nTRIE.SET t a 1\r\nEXEC\r\n",
      "PERSIST g\r\n",
      "MULTI\r\nFLUSHALL\r\nSET e 5\r\nBF.ADD g again\r\nEXEC\r\n",
      "INCR e\r\n"};
}

// Throws if a server refuses to start on it.
inline Contents contents_of(SimulatedDisk& disk, Durability durability = Durability::kNone) {
  TestServer server(disk.directory(), durability);
  if (const Status loaded = server.load(); !loaded)
    throw std::runtime_error(loaded.error().message);
  return contents_of(server);
}

// Takes a snapshot with calls of write() between its pieces, and loads it. It leaves the server
// empty.
inline void expect_exact_snapshot(TestServer& server, uint64_t seed,
                                  const std::function<void()>& write) {
  Random random(seed);
  KeyWalk walk(server.state().keyspace);
  std::string contents;
  // The walk first finds a key, in a step for each few stripes.
  while (walk.save_some(contents) && contents.empty()) {
    if (random.below(8) == 0) write();
  }
  for (size_t size = 0; walk.save_some(contents); size = contents.size()) {
    for (uint64_t left = random.below(3); left != 0 && size != contents.size(); --left) write();
  }
  TestServer loaded;
  Replayer replayer(loaded.state().keyspace, loaded.state().types);
  ASSERT_TRUE(replayer.apply(contents, Replayer::Base::kExact));
  for (const Journal::Block& block : walk.changes().take())
    ASSERT_TRUE(replayer.apply(*block, Replayer::Base::kWalked));
  ASSERT_EQ(contents_of(loaded), contents_of(server));
  // Key by key, because two keys share a name table in one server by chance, and not in the other.
  for (const auto& [key, digest] : contents_of(server)) {
    const Words usage{"MEMORY", "USAGE", key};
    ASSERT_TRUE(is_ordered(server, key) || TestClient{loaded}(usage) == TestClient{server}(usage));
    ASSERT_EQ(TestClient{loaded}({"VALIDATE", key}), "+OK\r\n");
    for (TestServer* both : {&loaded, &server}) TestClient{*both}({"DEL", key});
  }
  ASSERT_EQ(loaded.used_memory() + server.used_memory(), 0U);
}

}  // namespace winnow::test
