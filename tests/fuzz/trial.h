// One input's run on a server that is empty before and after it.
#pragma once

#include <string>
#include <string_view>

#include "persistence/replay.h"
#include "support/test_server.h"

namespace winnow::fuzz {

using test::Words;

void require(bool holds, std::string_view what);

class Trial {
 public:
  Trial();
  Trial(const Trial&) = delete;
  Trial& operator=(const Trial&) = delete;
  // Removes the keys, and requires that all of their memory comes back.
  ~Trial();

  test::TestServer& server();
  test::TestClient& client() { return client_; }
  Replayer replayer() { return {server().state().keyspace, server().state().types}; }

  // From now on, whatever the server logs must replay on another.
  void follow_log();
  // That one must hold the same bytes, and each value must be valid.
  void require_equal_replay();
  // Sends each key the reads and writes of its type. They may fail, but not crash.
  void use_keys();

 private:
  void replay();

  test::TestClient client_;
  std::optional<Journal::Reader> log_;
};

}  // namespace winnow::fuzz
