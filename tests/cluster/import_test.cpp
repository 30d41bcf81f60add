// What a move leaves in the target's keys, in its replica and on its disk, with no link between.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <string>

#include "cluster/slot_map.h"
#include "support/random_writes.h"
#include "support/scripted_writes.h"

namespace winnow::test {
namespace {

using Phase = Ledger::Phase;
using ::testing::HasSubstr;

SlotSet all_slots() { return SlotSet().set(); }

void enter(TestServer& server, Phase phase) {
  KeyAccess keys(server.state().keyspace, kBeforeAllDeadlines);
  keys.lock_everything();
  keys.set_ledger({"a", {}, phase, 1, all_slots()});
}

Status import(TestServer& target, std::string_view records, const SlotSet& slots = all_slots()) {
  return Replayer(target.state().keyspace, target.state().types).import(records, slots);
}

bool has_flush(std::string_view records) {
  for (ByteReader in(records); const auto record = read_record(in);) {
    if (record->kind == RecordKind::kEraseAll) return true;
  }
  return false;
}

// The source's contents and then its changes, with writes all through the walk.
std::string walk_under_writes(TestServer& source, uint64_t seed) {
  RandomWrites writes(source, seed,
                      seed % 8 == 0 ? RandomWrites::Sizes::kLarge : RandomWrites::Sizes::kSmall);
  writes.run(30);
  Journal::Reader changes(source.state().keyspace.journal());
  const SlotSet slots = all_slots();
  KeyWalk walk(source.state().keyspace, &slots);
  std::string contents;
  std::string log;
  for (size_t size = 0; walk.save_some(contents); size = contents.size()) {
    for (uint64_t left = size == contents.size() ? 0 : 1 + (seed % 5); left != 0; --left) {
      writes.run(1);
      for (const Journal::Block& units : changes.take()) log += *units;
    }
  }
  return contents + log;
}

TEST(Import, TheTargetItsReplicaAndItsLogAllGiveTheSourcesKeys) {
  size_t imports = 0;
  for (uint64_t seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(seed);
    TestServer source;
    const std::string records = walk_under_writes(source, seed);
    if (has_flush(records)) continue;
    ++imports;
    TestServer target;
    Journal::Reader log(target.state().keyspace.journal());
    enter(target, Phase::kImporting);
    ASSERT_TRUE(import(target, records));
    enter(target, Phase::kImported);
    ASSERT_EQ(contents_of(target), contents_of(source));

    TestServer replica;
    TestServer restarted;
    replica.state().keyspace.journal().set_mirroring(true);
    for (const Journal::Block& units : log.take()) {
      ASSERT_TRUE(Replayer(replica.state().keyspace, replica.state().types).mirror(units));
      ASSERT_TRUE(Replayer(restarted.state().keyspace, restarted.state().types)
                      .apply(*units, Replayer::Base::kExact));
    }
    for (TestServer* server : {&replica, &restarted}) {
      ASSERT_EQ(contents_of(*server), contents_of(source));
      ASSERT_EQ(server->state().keyspace.slots().ledger().phase, Phase::kImported);
    }
  }
  EXPECT_GT(imports, 40);
}

TEST(Import, AWalkSavesOnlyItsSlotsAndTheTargetTakesNoOthers) {
  TestServer source;
  TestClient{source}.send(
      "SET {in}a 1\r\nBF.RESERVE {in}b 0.01 99999\r\nBF.RESERVE out 0.01 99999\r\n");
  const SlotSet slots = SlotSet().set(slot_of("in"));
  KeyWalk walk(source.state().keyspace, &slots);
  std::string records;
  while (walk.save_some(records)) {
  }
  TestServer target;
  enter(target, Phase::kImporting);
  EXPECT_THAT(import(target, records, {}).error().message, HasSubstr("not moving"));
  ASSERT_TRUE(import(target, records));
  EXPECT_THAT(contents_of(target),
              ::testing::ElementsAre(::testing::Key("{in}a"), ::testing::Key("{in}b")));
}

TEST(Import, NothingIsSweptOrSavedBeforeItIsWhole) {
  TestServer target;
  Keyspace& keyspace = target.state().keyspace;
  enter(target, Phase::kImporting);
  std::string records;
  RecordWriter(records, "late").string(1, "its source has kept it");
  ASSERT_TRUE(import(target, records));
  keyspace.remove_expired(unix_millis(), 100);
  EXPECT_EQ(keyspace.size(), 1);
  const KeyWalk walk(keyspace);
  EXPECT_TRUE(keyspace.walk_veto().is_cast());
  enter(target, Phase::kImported);
  keyspace.remove_expired(unix_millis(), 100);
  EXPECT_EQ(keyspace.size(), 0);
}

TEST(SlotMap, AnySetOfSlotsComesBackFromTheMapAndTheLedger) {
  for (uint64_t seed = 0; seed < 30; ++seed) {
    Random random(seed);
    SlotSet some;
    for (uint64_t left = seed; left != 0; --left) {
      const auto first = random.pick<uint64_t>({0, kSlotCount - 1, random.below(kSlotCount)});
      ASSERT_TRUE(
          add_range(some, first, std::min<uint64_t>(first + random.below(900), kSlotCount - 1)));
    }
    const cluster::SlotMap map{"c",
                               9,
                               {{"a", "[::1]:1", 2, {"h:2"}, some}, {"b", "h:3", 0, {}, ~some}},
                               cluster::Move{8, "a", "b", some},
                               "a cause"};
    EXPECT_TRUE(cluster::SlotMap::decode(map.encode()) == map);
    const Ledger ledger{"a", some, Phase::kFrozen, 8, ~some};
    const std::string bytes = ledger.save();
    EXPECT_TRUE(*Ledger::load(ByteReader(bytes)) == ledger);
    EXPECT_FALSE(
        Ledger::load(ByteReader(std::string_view(bytes).substr(0, random.below(bytes.size())))));
  }
}

}  // namespace
}  // namespace winnow::test
