#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>

#include "support/filter_kinds.h"
#include "support/scripted_writes.h"

namespace winnow::test {
namespace {

using testing::HasSubstr;
using testing::StartsWith;

constexpr std::string_view kOk = "+OK\r\n";
constexpr std::string_view kYesNo = "*2\r\n:1\r\n:0\r\n";
constexpr std::string_view kYesYes = "*2\r\n:1\r\n:1\r\n";

// A filter "f" that holds the item 1 and not the item 2.
class FilterLife : public testing::TestWithParam<FilterKind> {
 protected:
  FilterLife() {
    client(GetParam().reservation(1000, "1e-6", "2"));
    add(1, 2);
  }

  std::string add(uint64_t first, uint64_t end) {
    return client(with_items(GetParam().add, "", first, end));
  }
  std::string check() { return client("FILTER.CHECK f 1 2"); }
  std::string query() { return client({GetParam().query, "f", "1", "2"}); }
  std::string stat(const std::string& name) { return client.stat("f", name); }

  TestServer server;
  TestClient client{server};
};

TEST_P(FilterLife, OnlyACompleteFilterSaysThatTheSourceLacksAnItem) {
  EXPECT_EQ(check() + query(), std::string(kYesYes).append(kYesNo));
  EXPECT_EQ(client("FILTER.COMPLETE f"), kOk);
  EXPECT_EQ(check(), kYesNo);
  EXPECT_EQ(client("FILTER.DEGRADE f"), kOk);
  EXPECT_EQ(check() + query(), std::string(kYesYes).append(kYesYes));
  client("FILTER.COMPLETE f");
  EXPECT_EQ(check(), kYesNo);

  client("DEL f");
  EXPECT_EQ(check(), kYesYes);
  add(3, 4);
  EXPECT_EQ(check(), kYesYes);
}

TEST_P(FilterLife, TheOldVersionServesUntilTheCommitAndTheCountsGoOn) {
  client("FILTER.COMPLETE f");
  EXPECT_EQ(client("FILTER.BEGIN f WATERMARK 10 CAPACITY 5000 ERROR 1e-7 SEED 9"), ":2\r\n");
  EXPECT_THAT(client("FILTER.BEGIN f WATERMARK 10"), HasSubstr("version 2 is being built"));
  EXPECT_EQ(client("FILTER.BACKFILL f 2 WATERMARK 5 ITEMS 2"), kOk);
  EXPECT_EQ(client("FILTER.BACKFILL f 2 WATERMARK 4 ITEMS"), kOk);
  EXPECT_EQ(check(), kYesNo);
  client("FILTER.REPORT f 1");
  EXPECT_EQ(stat("rebuild_progress") + ' ' + stat("measured_error"), "0.5 0.5");
  EXPECT_THAT(client("FILTER.COMMIT f 2"), HasSubstr("at watermark 5, and must reach 10"));
  // The old version holds it already.
  add(1, 2);
  client("FILTER.BACKFILL f 2 WATERMARK 18446744073709551615 ITEMS");
  const uint64_t both = server.used_memory();
  EXPECT_EQ(client("FILTER.COMMIT f 2"), kOk);
  EXPECT_LT(server.used_memory(), both);
  EXPECT_EQ(check(), kYesYes);
  for (const auto& [name, value] : {std::pair{"version", "2"},
                                    {"watermark", "18446744073709551615"},
                                    {"state", "complete"},
                                    {"seed", "9"},
                                    {"queries", "4"},
                                    {"filtered", "1"},
                                    {"false_positives", "1"},
                                    {"measured_error", "0"},
                                    {"rebuild_state", ""}})
    EXPECT_EQ(stat(name), value) << name;
}

TEST_P(FilterLife, AVersionNumberIsNeverGivenTwiceAndAStaleOneIsRefused) {
  const auto expect_stale = [&](const std::string& version) {
    for (const Words& words : {Words{"FILTER.BACKFILL", "f", version, "ITEMS", "2"},
                               {"FILTER.COMMIT", "f", version},
                               {"FILTER.ABORT", "f", version}})
      EXPECT_THAT(client(words), StartsWith("-ERR stale version " + version));
  };
  client("FILTER.BEGIN f WATERMARK 0");
  const uint64_t both = server.used_memory();
  EXPECT_EQ(client("FILTER.ABORT f 2"), kOk);
  EXPECT_LT(server.used_memory(), both);
  expect_stale("2");
  EXPECT_EQ(client("FILTER.BEGIN f WATERMARK 0"), ":3\r\n");
  for (const char* version : {"1", "2", "4"}) expect_stale(version);
  client("DEL f");
  add(1, 2);
  EXPECT_EQ(client("FILTER.BEGIN f WATERMARK 0"), ":4\r\n");
  expect_stale("3");
  client("FLUSHALL");
  EXPECT_EQ(client("FILTER.BEGIN f WATERMARK 0"), ":5\r\n");
}

TEST_P(FilterLife, ACommitCompletesItUnlessItWasDegradedSinceTheBegin) {
  client.send("FILTER.DEGRADE f\r\nFILTER.BEGIN f WATERMARK 0\r\nFILTER.COMMIT f 2\r\n");
  EXPECT_EQ(stat("state"), "complete");
  client.send("FILTER.BEGIN f WATERMARK 0\r\nFILTER.DEGRADE f\r\nFILTER.COMPLETE f\r\n");
  EXPECT_EQ(stat("rebuild_state"), "degraded");
  EXPECT_EQ(client("FILTER.COMMIT f 3"), kOk);
  EXPECT_EQ(stat("state") + check(), std::string("degraded").append(kYesYes));
}

TEST_P(FilterLife, ADeleterThatIsPausedAcrossTheCommitTakesNoOtherItem) {
  // At this rate, many of the deleted rows' items would match another's entry.
  client("FILTER.BEGIN f WATERMARK 0 ERROR 0.25");
  client(with_items({"FILTER.BACKFILL", "f", "2", "ITEMS"}, "", 1, 1000));
  EXPECT_EQ(client("FILTER.DEL f 2 1"), "*1\r\n:0\r\n");
  EXPECT_EQ(client("FILTER.DEL f 1 1 2"),
            GetParam().remove.empty() ? "*2\r\n:0\r\n:0\r\n" : kYesNo);
  client("FILTER.COMMIT f 2");
  EXPECT_EQ(count_of(":0", client(with_items({"FILTER.DEL", "f", "1"}, "", 5000, 9000))), 4000U);
  EXPECT_EQ(count_of(":1", client(with_items({"FILTER.CHECK", "f"}, "", 1, 1000))), 999U);
  EXPECT_EQ(client("FILTER.DEL f 2 1"),
            GetParam().remove.empty() ? "*1\r\n:0\r\n" : "*1\r\n:1\r\n");
  client("FILTER.DEGRADE f");
  EXPECT_EQ(client("FILTER.DEL f 2 2"), "*1\r\n:0\r\n");
}

TEST_P(FilterLife, ANextVersionThatIsFullNeverServesAndStopsNoAdd) {
  client("FILTER.BEGIN f WATERMARK 0 CAPACITY 10 NONSCALING");
  EXPECT_THAT(
      client(with_items({"FILTER.BACKFILL", "f", "2", "WATERMARK", "7", "ITEMS"}, "", 0, 9000)),
      StartsWith("-ERR non scaling filter is full"));
  EXPECT_EQ(stat("rebuild_watermark") + stat("rebuild_state"), "0running");
  EXPECT_EQ(count_of("-", add(10'000, 19'000)), 0U);
  EXPECT_EQ(stat("rebuild_state"), "failed");
  for (const char* command : {"FILTER.COMMIT f 2", "FILTER.BACKFILL f 2 ITEMS"})
    EXPECT_THAT(client(command), HasSubstr("has refused an add"));
  EXPECT_EQ(client("FILTER.ABORT f 2"), kOk);
}

TEST_P(FilterLife, AtTheMemoryLimitNoneBeginsButOneCanEndOrBeDegraded) {
  const Contents before = contents_of(server);
  server.settings().max_memory_bytes = server.used_memory() + 1000;
  for (const char* capacity : {"100000", "100000000"})
    EXPECT_THAT(client({"FILTER.BEGIN", "f", "WATERMARK", "0", "CAPACITY", capacity}),
                StartsWith("-OOM"));
  EXPECT_EQ(contents_of(server), before);
  server.settings().max_memory_bytes = 0;
  client("FILTER.BEGIN f WATERMARK 0");
  server.settings().max_memory_bytes = 1;
  EXPECT_EQ(client.send("FILTER.COMMIT f 2\r\nFILTER.DEGRADE f\r\nDEL f\r\n"),
            "+OK\r\n+OK\r\n:1\r\n");
  EXPECT_EQ(server.used_memory(), 0U);
}

TEST_P(FilterLife, OptionsThatAreLeftOutStayButAnOutgrownCapacityDoubles) {
  const auto design = [&] {
    std::string all;
    for (const char* name : {"type", "capacity", "target_error", "seed", "shards", "expansion",
                             "window_seconds", "max_range", "prefix_length"})
      all += stat(name) + ' ';
    return all;
  };
  client.send("FILTER.BEGIN f WATERMARK 0 SEED 5\r\nFILTER.COMMIT f 2\r\n");
  const std::string before = design();
  client.send("FILTER.BEGIN f WATERMARK 0\r\nFILTER.COMMIT f 3\r\n");
  EXPECT_EQ(design(), before);
  EXPECT_EQ(stat("shards"), "2");
  add(100'000, 200'000);
  client("FILTER.BEGIN f WATERMARK 0");
  add(100'000, 200'000);
  client("FILTER.COMMIT f 4");
  EXPECT_NEAR(std::stod(stat("reserved_fill_ratio")), 0.5, 0.1);
}

TEST_P(FilterLife, ItsClientsNoticeNothingOfAnotherType) {
  for (const char* type : {"counting", "cuckoo", "range", "bloom"}) {
    SCOPED_TRACE(type);
    const std::string version =
        std::to_string(client.integer({"FILTER.BEGIN", "f", "WATERMARK", "0", "TYPE", type}));
    client({"FILTER.BACKFILL", "f", version, "ITEMS", "1"});
    client({"FILTER.COMMIT", "f", version});
    EXPECT_EQ(stat("type"), type);
    EXPECT_EQ(query(), kYesNo);
    EXPECT_EQ(add(77, 79), kYesYes);
    EXPECT_EQ(client("FILTER.CHECK f 77 78"), kYesYes);
    EXPECT_EQ(client("BF.CARD f"), ":3\r\n");
    EXPECT_THAT(client(GetParam().reservation(10, "0.1", "1")), HasSubstr("item exists"));
  }
  EXPECT_EQ(client.send("RF.RANGE f 3 9\r\nRF.PREFIX f x\r\nCF.DEL f 1\r\nCBF.COUNT f 1\r\n"),
            ":1\r\n:1\r\n:0\r\n:1\r\n");
}

TEST_P(FilterLife, ADumpOrACopyIsNotCompleteSinceItMissesLaterAdds) {
  client.send("FILTER.COMPLETE f\r\nFILTER.BEGIN f WATERMARK 0\r\nCOPY f copy\r\n");
  EXPECT_EQ(client({"RESTORE", "dump", "0", client.bulk({"DUMP", "f"})}), kOk);
  for (const char* key : {"dump", "copy"}) {
    client({"RENAME", key, "f"});
    EXPECT_EQ(stat("state") + stat("rebuild_state") + query(), std::string("open").append(kYesNo));
  }
  client("DEL f");
  EXPECT_EQ(server.used_memory(), 0U);
}

TEST_P(FilterLife, RepeatsDoNotFillItAndOneThatRefusesItemsShowsAsFull) {
  for (int i = 0; i < 12; ++i) add(1, 101);
  for (const char* name : {"fill_ratio", "reserved_fill_ratio"})
    EXPECT_LT(std::stod(stat(name)), 0.25) << name;
  client("DEL f");
  Words nonscaling = GetParam().reservation(500, "1e-6", "1");
  nonscaling.insert(nonscaling.end(), {"EXPANSION", "0"});
  client(nonscaling);
  EXPECT_NE(count_of("-", add(1000, 9000)), 0U);
  EXPECT_GE(std::stod(stat("reserved_fill_ratio")), 1);
}

TEST_P(FilterLife, ARepairsStandInPassesOnNothingThatCouldHideARow) {
  const std::string type = stat("type");
  {
    KeyAccess keys(server.state().keyspace, 0);
    keys.lock(keys.key("f"), LockMode::kExclusive);
    auto value = keys.find(keys.key("f"))->value()->type().make_stand_in(keys.budget());
    (*value)->degrade();
    keys.install(keys.key("f"), std::move(*keys.make_entry(keys.key("f"), std::move(*value))), {});
  }
  client.send("COPY f g\r\nRENAME g f\r\n");
  // The lost filter may have had another type than its clients' commands.
  EXPECT_EQ(client.send("BF.EXISTS f 1\r\nCF.EXISTS f 1\r\n"), ":1\r\n:1\r\n");
  EXPECT_THAT(client("FILTER.COMPLETE f"), HasSubstr("a repair has lost"));
  const std::string begun = client("FILTER.BEGIN f WATERMARK 0");
  EXPECT_EQ(begun.starts_with('-'), type == "range" || type == "window") << begun;
  client(type == "range" ? "FILTER.BEGIN f WATERMARK 0 MAXRANGE 64"
                         : "FILTER.BEGIN f WATERMARK 0 WINDOW 9");
  EXPECT_EQ(client.send("FILTER.BACKFILL f 2 ITEMS 7\r\nFILTER.COMMIT f 2\r\nFILTER.COMPLETE f\r\n"
                        "RF.RANGE f 5 50\r\nBF.EXISTS f 7\r\nCF.EXISTS f 7\r\n"),
            "+OK\r\n+OK\r\n+OK\r\n:1\r\n:1\r\n:1\r\n");
}

INSTANTIATE_TEST_SUITE_P(Kinds, FilterLife, testing::ValuesIn(lasting_filter_kinds()), kNameOfKind);

class LifeCommands : public testing::Test {
 protected:
  TestServer server;
  TestClient client{server};
};

TEST_F(LifeCommands, AMissingKeyGetsAFilterThatIsDegradedUntilTheCommit) {
  EXPECT_EQ(client("FILTER.BEGIN f WATERMARK 0 TYPE cuckoo CAPACITY 5000 ERROR 1e-6"), ":2\r\n");
  EXPECT_EQ(client.send("CF.ADD f 1\r\nCF.EXISTS f 2\r\n"), ":1\r\n:1\r\n");
  EXPECT_THAT(client("FILTER.COMPLETE f"), HasSubstr("until FILTER.COMMIT"));
  client("FILTER.COMMIT f 2");
  EXPECT_EQ(client("FILTER.CHECK f 1 2"), kYesNo);
  // The key may have held another type before it was lost.
  EXPECT_EQ(client("BF.MEXISTS f 1 2"), kYesNo);
  EXPECT_EQ(client.stat("f", "capacity"), "5000");
}

TEST_F(LifeCommands, AnAddThatSeemsARepeatIsCountedInTheNextVersionAndInAnotherType) {
  client.send("BF.ADD f x\r\nFILTER.BEGIN f WATERMARK 0 TYPE cuckoo\r\nBF.MADD f x x\r\n");
  client.send("FILTER.BACKFILL f 2 ITEMS x x\r\nFILTER.COMMIT f 2\r\n");
  EXPECT_EQ(client("BF.MADD f x y y"), "*3\r\n:0\r\n:1\r\n:0\r\n");
  EXPECT_EQ(client.send("CF.COUNT f x\r\nCF.COUNT f y\r\n"), ":5\r\n:2\r\n");
  client.send("FILTER.BEGIN f WATERMARK 0\r\nCF.ADDNX f x\r\nCF.DEL f x\r\nFILTER.COMMIT f 3\r\n");
  EXPECT_EQ(client("CF.COUNT f x"), ":1\r\n");
}

TEST_F(LifeCommands, AScanDumpUnderARebuildLoadsAsAnOpenFilter) {
  client.send("BF.ADD f 1\r\nFILTER.COMPLETE f\r\nFILTER.BEGIN f WATERMARK 0\r\n");
  for (Words step{"BF.SCANDUMP", "f", "0"}; client.integer(step) != 0;) {
    EXPECT_EQ(client("FILTER.CHECK g 1 2"), kYesYes);
    EXPECT_THAT(client("FILTER.COMPLETE g"), StartsWith("-ERR"));
    const std::string next = std::to_string(client.integer(step));
    ASSERT_EQ(client({"BF.LOADCHUNK", "g", next, client.bulk(step)}), kOk);
    step.back() = next;
  }
  EXPECT_EQ(client.stat("g", "state") + client("BF.MEXISTS g 1 2"),
            std::string("open").append(kYesNo));
}

TEST_F(LifeCommands, AMergeKeepsItsTargetsLifeButCannotJoinARebuild) {
  client.send("BF.ADD g 1\r\nFILTER.BEGIN f WATERMARK 0\r\n");
  EXPECT_THAT(client("BF.MERGE f 1 g"), HasSubstr("end the rebuild first"));
  client.send("FILTER.COMMIT f 2\r\nBF.MERGE f 1 g\r\nBF.MERGE h 1 f\r\n");
  EXPECT_EQ(client.stat("f", "version") + client("FILTER.CHECK f 1 2"),
            std::string("2").append(kYesNo));
  EXPECT_EQ(client.stat("h", "state"), "open");
  client("DEL f g h");
  EXPECT_EQ(server.used_memory(), 0U);
}

TEST_F(LifeCommands, AFilterOfIntegersHidesNoOtherItem) {
  client.send("RF.ADD f 1\r\nFILTER.COMPLETE f\r\nBF.ADD g x\r\n");
  EXPECT_EQ(client("FILTER.CHECK f x 2"), kYesNo);
  client("FILTER.BEGIN g WATERMARK 0 TYPE range");
  EXPECT_THAT(client("FILTER.BACKFILL g 2 ITEMS 1 x"), HasSubstr("holds integers"));
  client("BF.ADD g y");
  EXPECT_THAT(client("FILTER.COMMIT g 2"), HasSubstr("has refused an add"));
}

TEST_F(LifeCommands, BadInputIsNamedAndChangesNothing) {
  client.send("SET s x\r\nBF.ADD f x\r\nRF.ADD r 1\r\n");
  const Contents before = contents_of(server);
  for (const auto& [command, cause] :
       {std::pair{"FILTER.BEGIN f CAPACITY 5", "WATERMARK is missing"},
        {"FILTER.BEGIN f WATERMARK -1", "watermark must be"},
        {"FILTER.BEGIN f WATERMARK 1 TYPE cms", "type must be"},
        {"FILTER.BEGIN f WATERMARK 1 TYPE", "syntax error"},
        {"FILTER.BEGIN n WATERMARK 1 CAPACITY 0", "capacity must be"},
        {"FILTER.BEGIN f WATERMARK 1 ERROR 100", "error rate must be"},
        {"FILTER.BEGIN f WATERMARK 1 TYPE cuckoo ERROR 1e-15", "error rate must be"},
        {"FILTER.BEGIN f WATERMARK 1 TYPE window", "WINDOW is missing"},
        {"FILTER.BEGIN r WATERMARK 1 WINDOW 5", "only a Bloom filter"},
        {"FILTER.BEGIN f WATERMARK 1 MAXRANGE 5", "only a range filter"},
        {"FILTER.BEGIN r WATERMARK 1 PREFIXLEN 5", "between integers and strings"},
        {"FILTER.BEGIN f WATERMARK 1 EX 5", "unknown option 'EX'"},
        {"FILTER.BEGIN s WATERMARK 1", "WRONGTYPE"},
        {"FILTER.BACKFILL f 2 x", "ITEMS is missing"},
        {"FILTER.BACKFILL f two ITEMS", "version must be"},
        {"FILTER.BACKFILL n 2 ITEMS x", "not found"},
        {"FILTER.COMMIT s 2", "WRONGTYPE"},
        {"FILTER.CHECK s x", "WRONGTYPE"},
        {"FILTER.DEL s 1 x", "WRONGTYPE"},
        {"FILTER.DEL f x x", "version must be"},
        {"FILTER.REPORT f -1", "count must be"},
        {"FILTER.REPORT n 1", "not found"},
        {"FILTER.COMPLETE n", "not found"},
        {"FILTER.DEGRADE n", "not found"}})
    EXPECT_THAT(client(command), HasSubstr(cause)) << command;
  EXPECT_EQ(contents_of(server), before);
}

// Gives the state and the rebuild's after a start.
std::string start_on(SimulatedDisk& disk, Durability durability, const char* then = "PING") {
  TestServer server(disk.directory(), durability);
  EXPECT_TRUE(server.load());
  TestClient client(server);
  const std::string states = client.stat("f", "state") + client.stat("f", "rebuild_state");
  client.send(std::string(then) + "\r\n");
  return states;
}

TEST(CompleteFilter, IsDegradedWhereNoLogShowsThatItMissedNoAdd) {
  constexpr const char* kMake =
      "BF.ADD f 1\r\nFILTER.COMPLETE f\r\nFILTER.BEGIN f WATERMARK 0\r\nSAVE";
  const auto logged = SimulatedDisk::holding();
  start_on(*logged, Durability::kAlways, kMake);
  EXPECT_EQ(start_on(*logged, Durability::kAlways), "completerunning");
  EXPECT_EQ(start_on(*logged, Durability::kNone, "BF.ADD f unlogged"), "degraded");
  EXPECT_EQ(start_on(*logged, Durability::kAlways), "degraded");

  // A backup is such a directory too.
  const auto saved = SimulatedDisk::holding();
  start_on(*saved, Durability::kNone, kMake);
  EXPECT_EQ(start_on(*saved, Durability::kNone), "degraded");
  EXPECT_EQ(start_on(*saved, Durability::kAlways), "degraded");
  EXPECT_EQ(start_on(*saved, Durability::kAlways, "FILTER.COMPLETE f"), "degraded");
  EXPECT_EQ(start_on(*saved, Durability::kAlways), "complete");
}

}  // namespace
}  // namespace winnow::test
