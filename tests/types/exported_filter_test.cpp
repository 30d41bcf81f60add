#include "winnow/exported_filter.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>

#include "support/filter_kinds.h"

namespace winnow::test {
namespace {

using testing::HasSubstr;

class Exported : public testing::TestWithParam<FilterKind> {
 protected:
  Result<ExportedFilter> open(std::string_view bytes) const {
    return ExportedFilter::open(folder.write("f", bytes));
  }

  TemporaryFolder folder;
  TestServer server;
  TestClient client{server};
};

TEST_P(Exported, AnswersAsTheServer) {
  client(GetParam().reservation(100, "0.2", "2"));
  client(with_items(GetParam().add, "", 0, 500));
  for (const char* then : {"FILTER.BEGIN f WATERMARK 0", "FILTER.DEGRADE f"}) {
    client(then);
    const auto filter = open(client.bulk({"DUMP", "f"}));
    ASSERT_TRUE(filter);
    EXPECT_EQ(filter->type(), client.stat("f", "type"));
    for (int64_t i = 0; i < 2000; i += 3) {
      const std::string item = std::to_string(i);
      ASSERT_EQ(filter->contains(item), count_of(":1", client({GetParam().query, "f", item})) != 0);
      const bool has_prefix = client({"RF.PREFIX", "f", item}) != ":0\r\n";
      const bool overlaps = GetParam().name == "prefix" ||
                            client({"RF.RANGE", "f", item, std::to_string(i + 9)}) != ":0\r\n";
      ASSERT_EQ(std::pair(filter->has_prefix(item), filter->overlaps(i, i + 9)),
                std::pair(has_prefix, overlaps));
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Kinds, Exported, testing::ValuesIn(lasting_filter_kinds()), kNameOfKind);

class ExportedFile : public Exported {};

TEST_F(ExportedFile, ThatIsNoWholeFilterIsRefusedByName) {
  client.send("BF.ADD f x\r\nSET s x\r\nPFADD h x\r\n");
  const std::string dump = client.bulk({"DUMP", "f"});
  for (size_t size = 12; size < dump.size(); ++size)
    EXPECT_THAT(open(dump.substr(0, size)).error().message, HasSubstr("cut short"));
  for (const char* key : {"s", "h"})
    EXPECT_THAT(open(client.bulk({"DUMP", key})).error().message, HasSubstr("holds no filter"));
  EXPECT_THAT(open("ada\ngrace\nalan\n").error().message, HasSubstr("no export"));
  EXPECT_THAT(ExportedFilter::open(folder.path() / "none").error().message,
              HasSubstr("No such file"));
}

}  // namespace
}  // namespace winnow::test
