// A whole new type: this file and its line in a catalog. The rest of the server knows nothing of
// it.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>

#include "metrics/collector.h"
#include "persistence/replay.h"
#include "support/simulated_disk.h"
#include "support/test_server.h"
#include "types/sketch/sketch_commands.h"
#include "types/sketch/sketch_value.h"

namespace winnow::test {
namespace {

using testing::HasSubstr;

// The greatest number that it was given.
class Peak final : public SketchValue {
 public:
  static const ValueType kType;
  static constexpr std::string_view kMissing = "ERR no such peak";

  explicit Peak(uint64_t height) : height_(height) {}
  static Result<OwnedValue> create(MemoryBudget& budget) {
    return create_from<Peak>(budget, 0, [] { return uint64_t{0}; });
  }

  uint64_t height() const { return height_; }
  void raise(uint64_t height, KeyAccess& keys, Key key) {
    height_ = std::max(height_, height);
    keys.note_write(key);
    std::string bytes;
    ByteWriter(bytes).put(height_);
    keys.record_change(key, kType, {}, bytes);
  }

  const ValueType& type() const override { return kType; }
  size_t memory_bytes() const override { return heap_size(sizeof(Peak)); }
  void add_stats(Stats& stats) const override { add_sketch_stats(height_, 0, stats); }
  Result<Cursor> validate_part(Cursor /*cursor*/, Bookmark& /*bookmark*/) const override {
    return kNoMorePieces;
  }
  void save_header(ByteWriter& /*out*/) const override {}
  Status apply_change(ByteReader& in, MemoryBudget& /*budget*/) override {
    height_ = std::max(height_, in.get<uint64_t>());
    return in.ok() ? Status{} : bad_data();
  }

 private:
  static Result<OwnedValue> load_header(ByteReader& /*in*/, MemoryBudget& budget) {
    return awaiting_pieces(create(budget));
  }
  Cursor save_part(Cursor /*cursor*/, ByteWriter& out) const override {
    out.put(height_);
    return kNoMorePieces;
  }
  Result<Cursor> load_part(Cursor /*cursor*/, ByteReader& in, MemoryBudget& budget) override {
    return apply_change(in, budget) ? Result<Cursor>(kNoMorePieces) : bad_data();
  }

  uint64_t height_;
};

const ValueType Peak::kType{.name = "peak",
                            .id = 200,
                            .redis_name = "peak",
                            .family = kSketchFamily,
                            .format_version = 1,
                            .load_header = load_header,
                            .make_stand_in = nullptr};

void raise(Call& call) {
  ArgReader args(call.args, 2);
  const uint64_t height = args.unsigned_integer("ERR the height must be a number");
  if (args.refused(call.reply)) return;
  if (call.keys.find(call.key) == nullptr && !install_value(call, Peak::create(call.keys.budget())))
    return;
  if (auto* peak = find_sketch<Peak>(call)) {
    peak->raise(height, call.keys, call.key);
    call.reply.count(peak->height());
  }
}

void get(Call& call) {
  if (const auto* peak = find_sketch<Peak>(call)) call.reply.count(peak->height());
}

constexpr auto kCommands = std::to_array<Command>({
    {"peak.raise", 3, kWrite | kGrows, kOneKey, "key height", "Raises a peak.", raise},
    {"peak.get", 2, kRead, kOneKey, "key", "Gives its height.", get},
});

Catalog catalog_with_peaks() {
  Catalog catalog = full_catalog();
  catalog.add(Peak::kType, {{"peak", kCommands}});
  return catalog;
}

TEST(ToyType, IsLoggedSavedAndRecovered) {
  const auto disk = SimulatedDisk::holding();
  TestServer server(disk->directory(), Durability::kAlways, catalog_with_peaks());
  ASSERT_TRUE(server.load());
  EXPECT_EQ(
      TestClient{server}.send("PEAK.RAISE a 7\r\nSAVE\r\nPEAK.RAISE b 9\r\nPEAK.RAISE b 8\r\n"),
      ":7\r\n+OK\r\n:9\r\n:9\r\n");
  const auto after = disk->after_power_cut(0);
  TestServer restarted(after->directory(), Durability::kAlways, catalog_with_peaks());
  ASSERT_TRUE(restarted.load());
  EXPECT_EQ(TestClient{restarted}.send("PEAK.GET a\r\nPEAK.GET b\r\n"), ":7\r\n:9\r\n");
}

TEST(ToyType, IsCopiedAndReplicated) {
  TestServer primary(catalog_with_peaks());
  TestServer replica(catalog_with_peaks());
  replica.state().keyspace.journal().set_mirroring(true);
  Journal::Reader log(primary.state().keyspace.journal());
  TestClient client(primary);
  client.send("MULTI\r\nPEAK.RAISE a 7\r\nCOPY a b\r\nEXEC\r\n");
  EXPECT_EQ(client({"RESTORE", "c", "0", client.bulk({"DUMP", "b"})}), "+OK\r\n");
  Replayer replayer(replica.state().keyspace, replica.state().types);
  for (const Journal::Block& units : log.take()) ASSERT_TRUE(replayer.mirror(units));
  EXPECT_EQ(contents_of(replica), contents_of(primary));
  EXPECT_EQ(TestClient{replica}("PEAK.GET c"), ":7\r\n");
}

TEST(ToyType, IsDescribedMeasuredAndLimited) {
  TestServer server(catalog_with_peaks());
  TestClient client(server);
  client("PEAK.RAISE a 7");
  EXPECT_THAT(client("COMMAND DOCS peak.raise"), HasSubstr("Raises a peak."));
  EXPECT_EQ(client.stat("a", "type"), "peak");
  EXPECT_THAT(client("BF.ADD a x"), HasSubstr("WRONGTYPE"));
  const std::string metrics = Collector(server.state()).scrape();
  EXPECT_THAT(metrics, HasSubstr("peak.raise"));
  EXPECT_THAT(metrics, testing::ContainsRegex("winnow_sketch_items.key=.a.[^\n]* 7\n"));
  server.settings().max_memory_bytes = server.used_memory();
  EXPECT_THAT(client("PEAK.RAISE b 1"), HasSubstr("-OOM"));
}

}  // namespace
}  // namespace winnow::test
