// What every type must do. A new type adds a line to samples().
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstring>
#include <set>
#include <string>
#include <vector>

#include "base/xxh3.h"
#include "persistence/replay.h"
#include "support/filter_kinds.h"
#include "support/test_server.h"

namespace winnow::test {
namespace {

using testing::HasSubstr;
using testing::StartsWith;

struct Sample {
  std::string name;
  // They make the key "k".
  std::vector<Words> commands;
  // It reads "k", and shows its content.
  Words query;
};

std::vector<Sample> samples() {
  const Words get{"GET", "k"};
  const Words mexists = with_items({"BF.MEXISTS", "k"}, "i", 0, 1000);
  const Words madd = with_items({"BF.MADD", "k"}, "i", 0, 350);
  const auto cf_insert = [](uint64_t count) {
    return with_items({"CF.INSERT", "k", "ITEMS"}, "i", 0, count);
  };
  const Words cms_query = with_items({"CMS.QUERY", "k"}, "i", 0, 100);
  const Words cms_incrby = with_increments({"CMS.INCRBY", "k"}, "i", 0, 60, 700);
  const Words pfreserve{"PFRESERVE", "k", "PRECISION", "14"};
  const Words topk_list{"TOPK.LIST", "k", "WITHCOUNT"};
  const Words quantiles{"TDIGEST.QUANTILE", "k", "0", "0.01", "0.3", "0.999", "1"};
  const auto pfadd = [](uint64_t first, uint64_t end) {
    return with_items({"PFADD", "k"}, "i", first, end);
  };
  const auto tdigest_add = [](uint64_t first, uint64_t end) {
    return with_items({"TDIGEST.ADD", "k"}, "", first, end);
  };
  const Words zrange{"ZRANGE", "k", "0", "-1", "WITHSCORES"};
  const auto zadd = [](uint64_t count) {
    Words words{"ZADD", "k"};
    for (uint64_t i = 0; i < count; ++i)
      words.insert(words.end(), {std::to_string(i % 7), "i" + std::to_string(i)});
    return words;
  };
  return {
      {"zset_small",
       {zadd(20),
        {"ZREM", "k", "i3"},
        {"ZPOPMAX", "k", "3"},
        {"ZPEXPIREAT", "k", "9000000000000", "MEMBERS", "1", "i1"},
        {"ZINCRBY", "k", "-inf", std::string(130, 'x')}},
       zrange},
      {"zset_sharded",
       {{"ZRESERVE", "k", "SHARDS", "3"}, zadd(20), {"ZREMRANGEBYSCORE", "k", "2", "3"}},
       zrange},
      {"zset_large", {zadd(40'000)}, zrange},
      {"vmap_trimmed",
       {{"VMAP.PUT", "k", "a", "1"},
        {"VMAP.PUT", "k", "", ""},
        {"VMAP.PUT", "k", "a", "2", "VERSION", "300"},
        {"VMAP.DEL", "k", ""},
        {"VMAP.TRIM", "k", "300"}},
       {"VMAP.RANGE", "k", "-", "+", "SINCE", "300"}},
      {"trie_nested",
       {{"TRIE.SET", "k", "ab", "1"},
        {"TRIE.SET", "k", "", "2"},
        {"TRIE.SET", "k", "a", ""},
        {"TRIE.SET", "k", "b", "4"},
        {"TRIE.DEL", "k", "b"}},
       {"TRIE.PREFIX", "k", "", "WITHVALUES"}},
      {"string_empty", {{"SET", "k", ""}}, get},
      {"string_short", {{"SET", "k", std::string("a\0\r\n", 4)}}, get},
      {"string_long", {{"SET", "k", std::string((2U << 20U) + 1, 'x')}}, get},
      {"bloom_grown", {madd}, mexists},
      {"bloom_full",
       {{"BF.RESERVE", "k", "1e-5", "40", "NONSCALING", "SHARDS", "3"}, madd},
       mexists},
      {"bloom_large", {{"BF.RESERVE", "k", "0.001", "3000000", "SEED", "7"}, madd}, mexists},
      {"bloom_merged",
       {{"BF.RESERVE", "k", "0.1", "50"},
        with_items({"BF.MADD", "j"}, "i", 0, 200),
        {"BF.MERGE", "k", "1", "j"},
        {"DEL", "j"},
        madd},
       mexists},
      {"window_grown", {{"BF.RESERVE", "k", "0.01", "100", "WINDOW", "100000000"}, madd}, mexists},
      {"cuckoo_grown",
       {{"CF.RESERVE", "k", "100"},
        cf_insert(350),
        cf_insert(5),
        cf_insert(5),
        cf_insert(5),
        {"CF.DEL", "k", "i1"},
        {"CF.COMPACT", "k"},
        cf_insert(9)},
       with_items({"CF.MEXISTS", "k"}, "i", 0, 1000)},
      {"cuckoo_large",
       {{"CF.RESERVE", "k", "2000000"}, cf_insert(350)},
       with_items({"CF.MEXISTS", "k"}, "i", 0, 1000)},
      {"counting_grown",
       {{"CBF.ADD", "k", "x"}, {"CBF.DEL", "k", "x"}, with_items({"CBF.MADD", "k"}, "i", 0, 200)},
       with_items({"CBF.MEXISTS", "k"}, "i", 0, 1000)},
      {"range_grown",
       {with_items({"RF.ADD", "k"}, "", 0, 350)},
       with_items({"RF.MEXISTS", "k"}, "", 0, 1000)},
      {"range_strings",
       {{"RF.RESERVE", "k", "0.01", "50", "PREFIXLEN", "3"},
        with_items({"RF.ADD", "k"}, "i", 0, 100)},
       with_items({"RF.MEXISTS", "k"}, "i", 0, 1000)},
      {"bloom_rebuilding",
       {{"BF.ADD", "k", "x"},
        {"FILTER.BEGIN", "k", "WATERMARK", "900", "TYPE", "cuckoo"},
        {"FILTER.COMPLETE", "k"},
        with_items({"FILTER.BACKFILL", "k", "2", "WATERMARK", "300", "ITEMS"}, "i", 0, 200),
        madd},
       mexists},
      {"counting_rebuilt",
       {{"FILTER.BEGIN", "k", "WATERMARK", "0"},
        {"FILTER.ABORT", "k", "2"},
        {"FILTER.BEGIN", "k", "WATERMARK", "0", "TYPE", "counting"},
        {"FILTER.COMMIT", "k", "3"},
        madd,
        {"FILTER.DEL", "k", "3", "i1"}},
       mexists},
      {"imported_grown", foreign_filter("k", 144), mexists},
      {"imported_large", foreign_filter("k", 2'500'000), mexists},
      {"cms_wide",
       {{"CMS.INITBYDIM", "k", "20", "3"},
        cms_incrby,
        {"CMS.INCRBY", "k", "i1", "5000000000", "i2", "40000"},
        cms_incrby},
       cms_query},
      {"cms_merged",
       {{"CMS.INITBYDIM", "k", "20", "4", "SEED", "7"},
        {"CMS.INITBYDIM", "j", "20", "4", "SEED", "7"},
        with_increments({"CMS.INCRBY", "j"}, "i", 0, 9, 9000),
        {"CMS.MERGE", "k", "2", "j", "j", "WEIGHTS", "9", "2"},
        {"DEL", "j"},
        cms_incrby},
       cms_query},
      {"cms_large", {{"CMS.INITBYDIM", "k", "100000", "5"}, cms_incrby}, cms_query},
      {"hll_sparse", {pfreserve, pfadd(0, 20), pfadd(10, 90)}, {"PFCOUNT", "k"}},
      {"hll_dense", {pfreserve, pfadd(0, 20), pfadd(10, 9000)}, {"PFCOUNT", "k"}},
      {"hll_folded",
       {{"PFRESERVE", "j", "PRECISION", "7"},
        pfreserve,
        pfadd(0, 300),
        {"PFMERGE", "k", "j"},
        {"DEL", "j"},
        pfadd(300, 400)},
       {"PFCOUNT", "k"}},
      {"topk_narrow",
       {{"TOPK.RESERVE", "k", "6", "3", "2", "0.8"},
        with_increments({"TOPK.INCRBY", "k"}, "a name that needs the heap ", 0, 9, 3),
        with_items({"TOPK.ADD", "k"}, "i", 0, 40),
        with_increments({"TOPK.INCRBY", "k"}, "i", 7, 10, 5)},
       topk_list},
      {"topk_large",
       {{"TOPK.RESERVE", "k", "3000"},
        with_items({"TOPK.ADD", "k"}, std::string(400, 'i'), 0, 4000)},
       topk_list},
      {"tdigest_exact",
       {{"TDIGEST.CREATE", "k"}, tdigest_add(5, 20), tdigest_add(0, 9)},
       quantiles},
      {"tdigest_compressed",
       {{"TDIGEST.CREATE", "k", "COMPRESSION", "10"},
        tdigest_add(0, 5),
        {"TDIGEST.RESET", "k"},
        tdigest_add(0, 300),
        tdigest_add(7, 20),
        {"TDIGEST.MERGE", "k", "1", "k"},
        tdigest_add(1, 4)},
       quantiles},
  };
}

// The start of each chunk, and the end of the last.
std::vector<size_t> chunk_bounds(const std::string& payload) {
  std::vector<size_t> bounds{0};
  while (bounds.back() < payload.size()) {
    uint64_t size = 0;
    std::memcpy(&size, &payload[bounds.back() + 4], sizeof size);
    bounds.push_back(bounds.back() + 12 + size + 8);
  }
  return bounds;
}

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
