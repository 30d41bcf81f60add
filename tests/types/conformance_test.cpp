// What every type must do.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstring>
#include <set>
#include <string>
#include <vector>

#include "base/xxh3.h"
#include "keyspace/renewal.h"
#include "persistence/replay.h"
#include "support/samples.h"
#include "support/test_server.h"

namespace winnow::test {
namespace {

using testing::HasSubstr;
using testing::StartsWith;

// Changes one byte and mends the checksum, as a faulty or hostile writer would.
std::string resealed(std::string payload, size_t start, size_t end, size_t at, char byte) {
  payload[at] = byte;
  const uint64_t checksum = xxh3_64(std::string_view(payload).substr(start, end - 8 - start));
  std::memcpy(&payload[end - 8], &checksum, sizeof checksum);
  return payload;
}

class Conformance : public testing::TestWithParam<Sample> {
 protected:
  Conformance() {
    Journal::Reader journal(server.state().keyspace.journal());
    for (const Words& command : GetParam().commands) client(command);
    for (const Journal::Block& block : journal.take()) records += *block;
    answers = client(GetParam().query);
    payload = client.bulk({"DUMP", "k"});
  }

  bool is_small() const { return payload.size() < 10000; }

  void expect_sound_and_as_large(TestServer& other) {
    EXPECT_EQ(TestClient{other}("VALIDATE k"), "+OK\r\n");
    const auto bytes = static_cast<double>(server.used_memory());
    EXPECT_NEAR(static_cast<double>(other.used_memory()), bytes,
                is_ordered(server, "k") ? bytes / 3 : 0);
  }

  void expect_refused(const std::string& damaged) {
    const uint64_t before = server.used_memory();
    EXPECT_THAT(client({"RESTORE", "k", "0", damaged, "REPLACE"}), StartsWith("-ERR"));
    EXPECT_EQ(server.used_memory(), before);
  }

  TestServer server;
  TestClient client{server};
  std::string answers;
  std::string payload;
  std::string records;
};

TEST_P(Conformance, SurvivesDumpCopyAndRename) {
  TestServer other_server;
  TestClient other(other_server);
  EXPECT_EQ(other({"RESTORE", "a", "0", payload}), "+OK\r\n");
  EXPECT_EQ(other.send("COPY a b\r\nDEL a\r\nRENAME b k\r\n"), ":1\r\n:1\r\n+OK\r\n");
  EXPECT_TRUE(other(GetParam().query) == answers);
  // A copy is not complete, and has no rebuild.
  if (client.stat("k", "state") == "complete") return;
  EXPECT_TRUE(other.bulk({"DUMP", "k"}) == payload);
  expect_sound_and_as_large(other_server);
}

TEST_P(Conformance, MovesToOtherMemoryUnnoticed) {
  Keyspace& keyspace = server.state().keyspace;
  const auto address = [&] {
    KeyAccess keys(keyspace, 0);
    keys.lock(keys.key("k"), LockMode::kShared);
    return static_cast<const void*>(keys.find(keys.key("k")));
  };
  client.send("FILTER.REPORT k 1\r\nEXPIRE k 9000\r\nWATCH k\r\n");
  const auto seen = [&] {
    return std::tuple(contents_of(server), client.stat("k", "queries"),
                      client.stat("k", "measured_error"), client("BF.SCANDUMP k 1"));
  };
  const auto before = seen();
  const void* old_address = address();
  Journal::Reader log(keyspace.journal());
  for (Renewal renewal(keyspace); renewal.step();) {
  }
  EXPECT_TRUE(address() != old_address || !is_small() ||
              !client.stat("k", "rebuild_state").empty());
  EXPECT_TRUE(seen() == before);
  EXPECT_TRUE(log.take().empty());
  EXPECT_EQ(client.send("MULTI\r\nDEL k\r\nEXEC\r\n"), "+OK\r\n+QUEUED\r\n*1\r\n:1\r\n");
  EXPECT_EQ(server.used_memory(), 0U);
}

TEST_P(Conformance, ItsRecordsGiveTheSameBytesAlsoOverAValueThatHoldsThem) {
  TestServer other;
  Replayer replayer(other.state().keyspace, other.state().types);
  EXPECT_TRUE(replayer.apply(records, Replayer::Base::kExact));
  EXPECT_EQ(contents_of(other), contents_of(server));
  ByteReader after_creation(records);
  read_record(after_creation);
  for (ByteReader in = after_creation; const auto record = read_record(in);) {
    if (record->kind == RecordKind::kReshape) after_creation = in;
  }
  EXPECT_TRUE(replayer.apply(after_creation.rest(), Replayer::Base::kWalked));
  EXPECT_EQ(contents_of(other), contents_of(server));
  expect_sound_and_as_large(other);
}

TEST_P(Conformance, NoWrongRecordCrashesOrLeaks) {
  server.settings().max_memory_bytes = 64 * Settings::kMiB;
  Replayer replayer(server.state().keyspace, server.state().types);
  for (size_t at = 0; at < records.size() && is_small(); at += at < 200 ? 1 : 13) {
    for (const char byte : {'\x00', '\x03', '\xff'}) {
      std::string wrong = records;
      wrong[at] = byte;
      std::ignore = replayer.apply(wrong, Replayer::Base::kExact);
      client(GetParam().query);
    }
  }
  for (const auto& [key, digest] : contents_of(server)) client({"DEL", key});
  server.state().keyspace.remove_expired(unix_millis(), SIZE_MAX);
  EXPECT_EQ(server.used_memory(), 0U);
}

TEST_P(Conformance, ChunksAreBounded) {
  const auto bounds = chunk_bounds(payload);
  for (size_t i = 1; i < bounds.size(); ++i)
    EXPECT_LE(bounds[i] - bounds[i - 1], Value::kMaxPieceBytes + 256);
}

TEST_P(Conformance, RefusesWhatIsCutShortExtendedOrDamaged) {
  const auto bounds = chunk_bounds(payload);
  for (size_t i = 0; i + 1 < bounds.size(); ++i) expect_refused(payload.substr(0, bounds[i]));
  expect_refused(payload + payload);
  for (size_t at = 0; at < payload.size(); at += is_small() ? 1 : payload.size() / 7) {
    expect_refused(payload.substr(0, at));
    std::string flipped = payload;
    flipped[at] ^= 1;
    expect_refused(flipped);
  }
  EXPECT_TRUE(client(GetParam().query) == answers);
}

TEST_P(Conformance, NamesAVersionOrTypeThatItDoesNotKnow) {
  const size_t end = chunk_bounds(payload)[1];
  const auto restore = [&](size_t at, char byte) {
    return client({"RESTORE", "n", "0", resealed(payload, 0, end, at, byte)});
  };
  EXPECT_THAT(restore(2, 9), HasSubstr("chunk format version 9 is not supported"));
  EXPECT_THAT(restore(13, 'Z'), HasSubstr("unknown type 'Z"));
  EXPECT_THAT(restore(13 + static_cast<size_t>(payload[12]), 9),
              HasSubstr("format version 9 is not supported"));
}

TEST_P(Conformance, NoWellSealedLieCrashesLeaksOrSpoilsTheLog) {
  TestServer restarted;
  Replayer replayer(restarted.state().keyspace, restarted.state().types);
  ASSERT_TRUE(replayer.apply(records, Replayer::Base::kExact));
  Journal::Reader log(server.state().keyspace.journal());
  const auto run_and_replay = [&](const Words& command) {
    client(command);
    for (const Journal::Block& block : log.take()) {
      const Status replayed = replayer.apply(*block, Replayer::Base::kExact);
      EXPECT_TRUE(replayed) << replayed.error().message;
    }
  };
  server.settings().max_memory_bytes = 64 * Settings::kMiB;
  const auto bounds = chunk_bounds(payload);
  for (size_t i = 0; i + 1 < bounds.size() && is_small(); ++i) {
    for (size_t at = bounds[i]; at < bounds[i + 1] - 8; ++at) {
      for (const char byte : {'\x00', '\x01', '\xff'}) {
        const std::string lie = resealed(payload, bounds[i], bounds[i + 1], at, byte);
        for (const Words& command : {{"RESTORE", "k", "0", lie, "REPLACE"},
                                     GetParam().query,
                                     GetParam().commands.back(),
                                     {"STATS", "k"}})
          run_and_replay(command);
      }
    }
  }
  client("DEL k");
  server.state().keyspace.remove_expired(unix_millis(), SIZE_MAX);
  EXPECT_EQ(server.used_memory(), 0U);
}

TEST_P(Conformance, IsChargedWhatItReportsAndMustFitTheLimit) {
  const auto reported = static_cast<uint64_t>(client.integer({"MEMORY", "USAGE", "k"}));
  // The rest is the smallest name table, and a place among the keys with a deadline.
  EXPECT_EQ(server.used_memory(), reported + 64 + (GetParam().name == "zset_small" ? 24 : 0));
  EXPECT_GE(reported + 512, payload.size());
  server.settings().max_memory_bytes = server.used_memory() + reported - 1;
  EXPECT_THAT(client("COPY k j"), StartsWith("-OOM"));
  EXPECT_THAT(client({"RESTORE", "j", "0", payload}), StartsWith("-OOM"));
  EXPECT_EQ(client("DEL k j"), ":1\r\n");
  EXPECT_EQ(server.used_memory(), 0U);
}

INSTANTIATE_TEST_SUITE_P(Types, Conformance, testing::ValuesIn(samples()),
                         [](const auto& sample) { return sample.param.name; });

TEST(ConformanceSamples, CoverEveryType) {
  TestServer server;
  std::set<std::string> sampled;
  for (const Sample& sample : samples())
    sampled.insert(sample.name.substr(0, sample.name.find('_')));
  for (const ValueType* type : server.state().types)
    EXPECT_TRUE(sampled.contains(std::string(type->name))) << type->name;
}

}  // namespace
}  // namespace winnow::test
