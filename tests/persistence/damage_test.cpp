// Directories that are not as they were written: what is refused, dropped and salvaged.
#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstring>
#include <string>
#include <vector>

#include "persistence/maintenance.h"
#include "support/scripted_writes.h"

namespace winnow::test {
namespace {

using testing::HasSubstr;
using Files = SimulatedDisk::Files;

std::string check(SimulatedDisk& disk) {
  TestServer server;
  return check_directory(*disk.directory(), server.state().keyspace, server.state().types);
}

std::string repair(SimulatedDisk& disk) {
  TestServer server;
  return repair_directory(*disk.directory(), server.state().keyspace, server.state().types, [] {});
}

// A snapshot with the filter "old", and a log that adds to it and creates the filter "new".
class Damaged : public testing::Test {
 protected:
  Damaged() {
    const auto disk = SimulatedDisk::holding();
    TestServer server(disk->directory());
    EXPECT_TRUE(server.load());
    TestClient client(server);
    client.send("SET s 1\r\nBF.MADD old a b\r\nSAVE\r\n");
    for (const char* write : {"BF.ADD old c", "BF.ADD new a", "BF.MADD new b c", "APPEND s 2"}) {
      before_last = contents_of(server);
      last_group = disk->files().rbegin()->second.find_last_not_of('\0') + 1;
      client(write);
    }
    whole = contents_of(server);
    killed = disk->files();
    EXPECT_TRUE(server.state().storage.close());
    stopped = disk->files();
    segment = stopped.rbegin()->first;
  }

  // Empty if it loads. A refusal must leave every file alone.
  static std::string refusal(const Files& files) {
    const auto disk = SimulatedDisk::holding(files);
    TestServer server(disk->directory());
    const Status loaded = server.load();
    if (loaded) return "";
    EXPECT_EQ(disk->steps(), 0U);
    return loaded.error().message;
  }

  static Files flipped(Files files, const std::string& name, size_t at, char bits = 0x10) {
    files[name][at] = static_cast<char>(files[name][at] ^ bits);
    return files;
  }

  Files killed;
  Files stopped;
  std::string segment;
  Contents whole;
  Contents before_last;
  size_t last_group = 0;
};

TEST_F(Damaged, EveryFlippedByteAfterACleanStopIsRefusedByName) {
  ASSERT_EQ(stopped.size(), 3U);
  EXPECT_EQ(contents_of(*SimulatedDisk::holding(stopped)), whole);
  for (const auto& [name, bytes] : stopped) {
    for (size_t at = 0; at < bytes.size(); ++at) {
      for (const char bits : {'\x01', '\x80'}) {
        const std::string message = refusal(flipped(stopped, name, at, bits));
        const std::string lead = fmt::format("disk/{} is corrupt at offset ", name);
        ASSERT_THAT(message, testing::StartsWith(lead)) << at;
        EXPECT_LE(std::stoul(message.substr(lead.size())), at);
      }
    }
  }
}

TEST_F(Damaged, AfterAKillOnlyTheLastGroupIsTakenForTorn) {
  for (size_t at = 0; at < stopped[segment].size() + 100; ++at) {
    const Files files = flipped(killed, segment, at);
    if (at < last_group) {
      EXPECT_THAT(refusal(files), HasSubstr("is corrupt")) << at;
    } else {
      EXPECT_EQ(contents_of(*SimulatedDisk::holding(files)),
                at < stopped[segment].size() ? before_last : whole);
    }
  }
}

TEST_F(Damaged, AfterAKillUnderEverysecUnsyncedGroupsAreNotTakenForTorn) {
  const auto disk = SimulatedDisk::holding();
  TestServer server(disk->directory(), Durability::kEverySecond);
  ASSERT_TRUE(server.load());
  TestClient client(server);
  for (int i = 0; i < 5; ++i) client("INCR n");
  const Files files = disk->files();
  for (size_t at = 0; at < 150; ++at) {
    EXPECT_THAT(refusal(flipped(files, segment_name(0), at)), HasSubstr("is corrupt")) << at;
  }
}

TEST_F(Damaged, RepairGivesTheTargetOfALostRenameAStandIn) {
  const auto disk = SimulatedDisk::holding(stopped);
  TestServer server(disk->directory());
  ASSERT_TRUE(server.load());
  EXPECT_EQ(TestClient(server)("RENAME new live"), "+OK\r\n");
  ASSERT_TRUE(server.state().storage.close());
  const auto damaged =
      SimulatedDisk::holding(flipped(disk->files(), segment, stopped[segment].size() + 20));
  repair(*damaged);
  TestServer repaired(damaged->directory());
  ASSERT_TRUE(repaired.load());
  EXPECT_EQ(TestClient(repaired)("BF.EXISTS live a"), ":1\r\n");
}

TEST_F(Damaged, AFileThatIsCutShortOrMissingIsRefused) {
  for (const auto& [name, bytes] : stopped) {
    Files files = stopped;
    for (size_t size = 0; size < bytes.size(); ++size) {
      files[name] = bytes.substr(0, size);
      EXPECT_THAT(refusal(files), HasSubstr(name + " is corrupt")) << size;
    }
    files.erase(name);
    EXPECT_THAT(refusal(files), HasSubstr(name + " is missing"));
  }
}

TEST_F(Damaged, ASnapshotFromElsewhereIsRefusedBesideALogAndLoadsAlone) {
  const auto other = SimulatedDisk::holding();
  TestServer server(other->directory());
  ASSERT_TRUE(server.load());
  TestClient(server).send("SET other " + std::string(5000, 'x') + "\r\nSAVE\r\n");
  stopped["snapshot"] = other->files()["snapshot"];
  EXPECT_THAT(refusal(stopped), HasSubstr("is from another data directory"));
  EXPECT_EQ(contents_of(*SimulatedDisk::holding({{"snapshot", stopped["snapshot"]}})),
            contents_of(server));
}

TEST_F(Damaged, ANewerFormatIsRefusedByNameAndIsNotRepaired) {
  for (const auto& [name, bytes] : stopped) {
    Files files = flipped(stopped, name, 7, 3);
    const uint64_t checksum = xxh3_64(files[name].substr(0, 24));
    std::memcpy(&files[name][24], &checksum, sizeof checksum);
    EXPECT_EQ(refusal(files),
              fmt::format("disk/{}: format version 2 is not supported: this server reads version 1",
                          name));
    const auto disk = SimulatedDisk::holding(files);
    EXPECT_THROW(repair(*disk), StorageError);
    EXPECT_EQ(disk->steps(), 0U);
  }
}

TEST_F(Damaged, CheckAndRepairLeaveASoundDirectoryAlone) {
  for (const Files& files : {stopped, killed, flipped(killed, segment, last_group + 40)}) {
    const auto disk = SimulatedDisk::holding(files);
    EXPECT_THAT(check(*disk), HasSubstr("is sound: 3 keys"));
    EXPECT_THAT(repair(*disk), HasSubstr("needs no repair"));
    EXPECT_EQ(disk->steps(), 0U);
  }
}

void expect_no_false_negative(SimulatedDisk& disk) {
  TestServer server(disk.directory());
  const Status loaded = server.load();
  ASSERT_TRUE(loaded) << loaded.error().message;
  TestClient client(server);
  for (const char* key : {"old", "new"}) {
    EXPECT_EQ(client({"BF.MEXISTS", key, "a", "b", "c"}), "*3\r\n:1\r\n:1\r\n:1\r\n");
    EXPECT_THAT(client({"STATS", key}), HasSubstr("degraded"));
    EXPECT_THAT(client({"BF.ADD", key, "later"}), testing::StartsWith(":"));
  }
}

TEST_F(Damaged, RepairOfAnyFlippedByteKeepsTheOriginalsAndDegradesTheFilters) {
  for (const auto& [name, bytes] : stopped) {
    for (size_t at = 0; at < bytes.size(); ++at) {
      SCOPED_TRACE(fmt::format("{} at {}", name, at));
      const Files files = flipped(stopped, name, at);
      const auto disk = SimulatedDisk::holding(files);
      EXPECT_THROW(check(*disk), Damage);
      EXPECT_THAT(repair(*disk), HasSubstr("Repaired"));
      Files kept;
      for (const auto& [new_name, content] : disk->files()) {
        if (new_name != "snapshot") kept[new_name.substr(new_name.find('.') + 1)] = content;
      }
      EXPECT_TRUE(kept == files);
      expect_no_false_negative(*disk->after_power_cut(0));
    }
  }
}

TEST_F(Damaged, RepairFindsTheOtherFiltersOfADamagedFrame) {
  constexpr uint64_t kFilters = 8;
  const auto disk = SimulatedDisk::holding();
  TestServer server(disk->directory(), Durability::kNone);
  ASSERT_TRUE(server.load());
  TestClient client(server);
  for (uint64_t i = 0; i < kFilters; ++i) client({"BF.ADD", fmt::format("f{}", i), "x"});
  client("SAVE");
  for (size_t at = 0; at < 500; ++at) {
    const auto damaged = SimulatedDisk::holding(flipped(disk->files(), "snapshot", at));
    repair(*damaged);
    TestServer repaired(damaged->directory(), Durability::kNone);
    ASSERT_TRUE(repaired.load());
    // Only the record that was hit may be past reading.
    EXPECT_GE(TestClient(repaired).integer(with_items({"EXISTS"}, "f", 0, kFilters)), kFilters - 1)
        << at;
  }
}

TEST_F(Damaged, RepairSalvagesWhatFollowsTheDamageAndSurvivesACrash) {
  const auto disk = SimulatedDisk::holding(flipped(stopped, segment, 70));
  std::vector<SimulatedDisk::Pointer> crashes;
  disk->before_each_step([&] { crashes.push_back(disk->after_power_cut(crashes.size())); });
  repair(*disk);
  disk->before_each_step({});
  EXPECT_EQ(contents_of(*disk)["s"], whole["s"]);
  for (const auto& crashed : crashes) {
    if (!refusal(crashed->files()).empty()) repair(*crashed);
    expect_no_false_negative(*crashed);
  }
}

TEST(DamagedValue, GetsARefundForWhatItsRepairDrops) {
  TestServer server;
  TestClient client(server);
  client("TOPK.RESERVE k 2");
  // No tallies, and then one long name for both slots.
  std::string change(10, '\0');
  for (const char head : {'\2', '\6'}) change += std::string{head, 40} + std::string(40, 'x');
  KeyAccess keys(server.state().keyspace, 0);
  keys.lock_everything();
  ByteReader in(change);
  ASSERT_TRUE(keys.find(keys.key("k"))->value()->apply_change(in, keys.budget()));
  keys.degrade_values([](const Entry&) { return true; });
  keys.unlock();
  client("DEL k");
  EXPECT_EQ(server.used_memory(), 0U);
}

}  // namespace
}  // namespace winnow::test
