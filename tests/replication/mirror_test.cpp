// A replica's keys, its own snapshots and its directory, with no link between the two servers.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <thread>
#include <vector>

#include "replication/frame_stream.h"
#include "support/random_writes.h"
#include "support/scripted_writes.h"

namespace winnow::test {
namespace {

using Base = Replayer::Base;

class Pair {
 public:
  Pair() { replica.state().keyspace.journal().set_mirroring(true); }

  void pass_on() {
    for (const Journal::Block& units : reader_.take()) {
      const Status applied = replayer_.mirror(units);
      ASSERT_TRUE(applied) << applied.error().message;
    }
  }

  TestServer primary;
  TestServer replica;

 private:
  Journal::Reader reader_{primary.state().keyspace.journal()};
  Replayer replayer_{replica.state().keyspace, replica.state().types};
};

// Ends the walk, and loads what it has saved.
Contents loaded_from(KeyWalk& walk, std::string contents) {
  while (walk.save_some(contents)) {
  }
  TestServer loaded;
  Replayer replayer(loaded.state().keyspace, loaded.state().types);
  EXPECT_TRUE(replayer.apply(contents, Base::kExact));
  for (const Journal::Block& units : walk.changes().take())
    EXPECT_TRUE(replayer.apply(*units, Base::kWalked));
  return contents_of(loaded);
}

// The primary logs these as operations, since it has no snapshot under way.
Words operation(Random& random) {
  const std::string version = std::to_string(1 + random.below(6));
  return random.pick<Words>({{"CMS.INCRBY", "s", "x", "3"},
                             {"CMS.MERGE", "t", "2", "s", "t"},
                             {"FILTER.BEGIN", "f", "WATERMARK", "0"},
                             {"BF.ADD", "f", std::to_string(random.any())},
                             {"FILTER.COMMIT", "f", version}});
}

TEST(Mirror, ASnapshotOfAReplicaIsExactThoughItsPrimaryKnowsNothingOfIt) {
  for (uint64_t seed = 0; seed < 150; ++seed) {
    SCOPED_TRACE(seed);
    Pair pair;
    Random random(seed);
    TestClient client(pair.primary);
    client.send("CMS.INITBYDIM s 9 2\r\nCMS.INITBYDIM t 9 2\r\nBF.ADD f x\r\n");
    RandomWrites writes(pair.primary, seed, RandomWrites::Sizes::kSmall);
    writes.run(20);
    pair.pass_on();
    KeyWalk walk(pair.replica.state().keyspace);
    std::string contents;
    do {
      for (uint64_t left = seed % 12; left != 0; --left) {
        writes.run(1);
        client(operation(random));
        if (random.below(2) == 0) pair.pass_on();
      }
      pair.pass_on();
    } while (walk.save_some(contents));
    ASSERT_FALSE(pair.replica.state().keyspace.walk_veto().is_cast());
    ASSERT_EQ(contents_of(pair.replica), contents_of(pair.primary));
    ASSERT_EQ(loaded_from(walk, contents), contents_of(pair.primary));
    ASSERT_EQ(pair.replica.state().keyspace.journal().position(),
              pair.primary.state().keyspace.journal().position());
  }
}

TEST(Mirror, ALargeCopyEndsTheSnapshotButNotEveryTime) {
  Pair pair;
  TestClient client(pair.primary);
  client("BF.RESERVE large 0.01 5000000");
  pair.pass_on();
  for (const bool is_ended : {true, true, false, true}) {
    KeyWalk walk(pair.replica.state().keyspace);
    client.send("COPY large copy REPLACE\r\nBF.ADD large x\r\n");
    pair.pass_on();
    ASSERT_EQ(pair.replica.state().keyspace.walk_veto().is_cast(), is_ended);
    const Contents loaded = loaded_from(walk, {});
    ASSERT_TRUE(is_ended || loaded == contents_of(pair.primary));
  }
}

TEST(Backlog, GivesTheLogFromEachUnitOnThoughSnapshotsHaveReplacedIt) {
  for (const Durability durability : {Durability::kAlways, Durability::kNone}) {
    TestServer server(SimulatedDisk::holding()->directory(), durability);
    ASSERT_TRUE(server.load());
    Storage& storage = server.state().storage;
    storage.keep_backlog();
    Journal& journal = server.state().keyspace.journal();
    const uint64_t start = journal.position();
    Journal::Reader reader(journal);
    std::vector<uint64_t> positions;
    for (TestClient client(server); const std::string& write : scripted_writes()) {
      positions.push_back(journal.position());
      client.send(write);
    }
    std::string all;
    for (const Journal::Block& units : reader.take()) all += units ? *units : "";
    Random random(1);
    for (const uint64_t position : positions) {
      const auto cursor = storage.backlog().seek(position);
      ASSERT_LE(cursor->origin(), position);
      replication::FrameStream frames;
      std::string read;
      while (cursor->unread_bytes() != 0)
        frames.take(cursor->read(1 + random.below(90)),
                    [&](const std::string& units) { read += units; });
      ASSERT_EQ(read, all.substr(cursor->origin() - start));
    }
    EXPECT_EQ(storage.backlog().seek(journal.position() + 1), nullptr);
    FileSlice damaged = storage.backlog().seek(start)->read(SIZE_MAX);
    damaged.bytes.back() ^= 1;
    EXPECT_THROW(replication::FrameStream().take(damaged, [](const std::string&) {}),
                 std::runtime_error);
  }
}

TEST(Backlog, LeavesNothingOutUnlessTheDiskFailsAndThenOffersNothingFromBefore) {
  const auto disk = SimulatedDisk::holding();
  TestServer server(disk->directory());
  ASSERT_TRUE(server.load());
  Storage& storage = server.state().storage;
  storage.keep_backlog();
  const auto write_and_save = [&](SimulatedDisk::Fault fault) {
    // Nobody awaits it, so the snapshot has it before the log does.
    KeyAccess keys(server.state().keyspace, 0);
    keys.lock_everything();
    ASSERT_TRUE(keys.put_bytes(keys.key("k"), "unawaited", {}));
    keys.unlock();
    disk->set_fault(fault);
    if (fault != SimulatedDisk::Fault::kNone) server.state().replication.node().await_log();
    disk->set_fault(SimulatedDisk::Fault::kNone);
    ASSERT_TRUE(storage.request_snapshot()->get());
    while (storage.backlog().end() != server.state().keyspace.journal().position())
      std::this_thread::yield();
  };
  const auto reaches_the_end = [&] {
    const auto cursor = storage.backlog().seek(0);
    while (cursor && cursor->unread_bytes() != 0) cursor->read(100);
    return cursor != nullptr;
  };
  write_and_save(SimulatedDisk::Fault::kNone);
  EXPECT_TRUE(reaches_the_end());
  write_and_save(SimulatedDisk::Fault::kErrors);
  EXPECT_NO_THROW(reaches_the_end());
}

TEST(Gate, ACommandThatFoundItShutIsTriedAgainIfItHasOpenedSince) {
  TestServer server;
  replication::Replication& replication = server.state().replication;
  replication.node().gate.writes_until = 0;
  EXPECT_THAT(replication.refusal(true), ::testing::StartsWith("NOREPLICAS"));
  replication.node().refresh();
  EXPECT_EQ(replication.refusal(true), "");
}

TEST(FullSync, APowerCutAtAnyStepLeavesTheOldDataOrTheNewWithNoLineage) {
  const auto source_disk = SimulatedDisk::holding();
  TestServer source(source_disk->directory());
  ASSERT_TRUE(source.load());
  TestClient{source}.send("BF.ADD f x\r\nSAVE\r\n");

  const auto disk = SimulatedDisk::holding();
  TestServer server(disk->directory());
  ASSERT_TRUE(server.load());
  TestClient{server}.send("SET a 1\r\nMSET b 2 c 3 d " + std::string(900, 'x') +
                          "\r\nSAVE\r\nSET e 5\r\n");
  Storage& storage = server.state().storage;
  storage.write_note(kLineageName, "[]");
  const Contents old = contents_of(server);
  std::vector<SimulatedDisk::Pointer> crashed;
  disk->before_each_step([&] {
    for (uint64_t seed = 0; seed < 4; ++seed) crashed.push_back(disk->after_power_cut(seed));
  });
  server.state().keyspace.journal().set_mirroring(true);
  const auto file = storage.start_receiving();
  file->write(0, {source_disk->files().at(kSnapshotName)});
  storage.replace_data(*file);
  disk->before_each_step({});
  EXPECT_EQ(contents_of(server), contents_of(source));
  EXPECT_EQ(server.state().keyspace.journal().position(),
            source.state().keyspace.journal().position());

  std::map<bool, int> outcomes;
  for (const auto& after : crashed) {
    const Contents found = contents_of(*after, Durability::kAlways);
    ++outcomes[found == old];
    ASSERT_TRUE(found == old || found == contents_of(source));
    ASSERT_EQ(after->files().contains(kLineageName), found == old);
  }
  EXPECT_EQ(outcomes.size(), 2U);
}

}  // namespace
}  // namespace winnow::test
