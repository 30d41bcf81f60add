// The commands of versioned maps and tries against std::map.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <map>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "support/random.h"
#include "support/test_server.h"

namespace winnow::test {
namespace {

using std::to_string;
using testing::HasSubstr;
using Text = std::optional<std::string>;

std::string bulk(const Text& text) {
  return text ? "$" + to_string(text->size()) + "\r\n" + *text + "\r\n" : "$-1\r\n";
}
std::string integer(uint64_t number) { return ":" + to_string(number) + "\r\n"; }
std::string array(const std::vector<std::string>& replies, size_t limit = SIZE_MAX) {
  std::string text = "*" + to_string(std::min(replies.size(), limit)) + "\r\n";
  for (size_t i = 0; i < std::min(replies.size(), limit); ++i) text += replies[i];
  return text;
}

// Many are prefixes of others.
std::string any_field(Random& random, uint64_t longest) {
  std::string field(random.below(longest + 1), 'a');
  for (char& byte : field) byte = random.pick({'\0', 'a', '\xff'});
  return field;
}

class MapCommands : public testing::Test {
 protected:
  TestServer server;
  TestClient client{server};
};

// It never forgets, so it shows that trimming changes no answer that is still given.
struct History {
  std::map<std::string, std::map<uint64_t, Text>> fields;
  uint64_t version = 0;
  uint64_t horizon = 0;

  Text at(const std::string& field, uint64_t time) {
    const auto after = fields[field].upper_bound(time);
    return after == fields[field].begin() ? std::nullopt : std::prev(after)->second;
  }
  std::vector<std::string> rows(const std::string& after, uint64_t time, bool is_since) {
    std::vector<std::string> found;
    for (auto field = fields.upper_bound(after); field != fields.end(); ++field) {
      const auto later = field->second.upper_bound(time);
      const auto add = [&](auto row) {
        found.push_back(array({bulk(field->first), integer(row->first), bulk(row->second)}));
      };
      if (!is_since && at(field->first, time)) add(std::prev(later));
      for (auto row = later; is_since && row != field->second.end(); ++row) add(row);
    }
    return found;
  }
};

void write_or_trim(TestClient& client, History& history, Random& random) {
  const std::string field = random.below(3) == 0 ? "a" : any_field(random, 3);
  const Text value = random.below(4) == 0 ? Text() : any_field(random, 5);
  Words words = value ? Words{"VMAP.PUT", "k", field, *value} : Words{"VMAP.DEL", "k", field};
  uint64_t version = history.version + 1;
  if (random.below(4) == 0) {
    version = std::max<uint64_t>(1, history.horizon + random.below(version + 3 - history.horizon));
    words.insert(words.end(), {"VERSION", to_string(version)});
  }
  ASSERT_EQ(client(words), integer(version));
  history.fields[field][version] = value;
  history.version = std::max(history.version, version);
  if (random.below(300) != 0) return;
  history.horizon += random.below(history.version + 1 - history.horizon);
  client({"VMAP.TRIM", "k", to_string(history.horizon)});
}

TEST_F(MapCommands, AVersionedMapAnswersAsOfAnyVersionThatIsNotTrimmed) {
  Random random(1);
  History history;
  for (int step = 0; step < 1500 && !HasFailure(); ++step) {
    write_or_trim(client, history, random);
    ASSERT_EQ(client("VALIDATE k"), "+OK\r\n");
    const uint64_t time = history.horizon + random.below(history.version + 2 - history.horizon);
    const std::string field = any_field(random, 2);
    const auto limit = random.pick<size_t>({0, 1, 5, 9999});
    ASSERT_EQ(client.send(encode({"VMAP.GET", "k", field, "AT", to_string(time)}) +
                          encode({"VMAP.GET", "k", field})),
              bulk(history.at(field, time)) + bulk(history.at(field, UINT64_MAX)));
    const bool is_since = step % 2 == 0;
    ASSERT_EQ(client({"VMAP.RANGE", "k", "(" + field, "+", is_since ? "SINCE" : "AT",
                      to_string(time), "LIMIT", to_string(limit)}),
              array(history.rows(field, time, is_since), limit));
  }
  EXPECT_GT(history.horizon, 0U);
}

TEST_F(MapCommands, TrimmingKeepsOnlyWhatLaterReadsNeedAndRefusesEarlierOnes) {
  client.send(
      "VMAP.PUT k a 1\r\nVMAP.PUT k b 2\r\nVMAP.PUT k a 3\r\nVMAP.DEL k b\r\nVMAP.DEL k a\r\n");
  EXPECT_EQ(client("VMAP.HISTORY k b"),
            array({array({integer(2), bulk("2")}), array({integer(4), bulk({})})}));
  EXPECT_EQ(client("VMAP.RANGE k [a [a AT 4"), array({array({bulk("a"), integer(3), bulk("3")})}));
  EXPECT_EQ(client("VMAP.TRIM k 4"), integer(3));
  for (const char* old :
       {"VMAP.GET k a AT 3", "VMAP.RANGE k - + SINCE 3", "VMAP.PUT k b 9 VERSION 3"})
    EXPECT_EQ(client(old), "-ERR version 3 is gone: the map is trimmed to version 4\r\n");
  EXPECT_EQ(client.send("VMAP.TRIM k 99\r\nVMAP.HISTORY k a\r\nVMAP.PUT k a 6\r\n"),
            ":2\r\n*0\r\n:6\r\n");
  EXPECT_THAT(client("LAYERS k"), HasSubstr("level 0: [a@6]"));
}

TEST_F(MapCommands, ALongWalkOfAVersionedMapLeavesTheLoopAndEnds) {
  std::string pipeline;
  for (int i = 0; i < 40'000; ++i)
    pipeline += (i < 20'000 ? "VMAP.DEL k f" + to_string(i) : "VMAP.PUT k hot x") + "\r\n";
  client.send(pipeline);
  EXPECT_EQ(client("VMAP.RANGE k - + LIMIT 1"),
            array({array({bulk("hot"), integer(40'000), bulk("x")})}));
  EXPECT_EQ(client("VMAP.TRIM k 30000"), integer(29'999));
  EXPECT_EQ(count_of("x", client("VMAP.HISTORY k hot")), 10'001U);
}

TEST_F(MapCommands, AConcurrentReadGetsInWhileALargeMapIsTrimmed) {
  std::string pipeline;
  for (int i = 0; i < 100'000; ++i) pipeline += "VMAP.PUT k f x\r\n";
  bool was_midway = false;
  // A busy machine may not run the reader at all during one trim.
  for (int attempt = 0; attempt < 10 && !was_midway; ++attempt) {
    client.send("DEL k\r\n" + pipeline);
    const std::jthread trimmer([&] { TestClient{server}("VMAP.TRIM k 100000"); });
    for (std::string stats; !was_midway && count_of("items\r\n:1\r\n", stats) == 0;) {
      stats = client("STATS k");
      was_midway =
          count_of("items\r\n:1\r\n", stats) + count_of("items\r\n:100000\r\n", stats) == 0;
    }
  }
  EXPECT_TRUE(was_midway);
}

TEST_F(MapCommands, BadInputIsNamedAndCreatesNothing) {
  client.send("SET text x\r\nVMAP.PUT last a b VERSION 9223372036854775807\r\n");
  const std::map<std::string, std::string> complaints{{"VMAP.PUT k a b VERSION 0", "from 1 to"},
                                                      {"VMAP.PUT k a b c", "syntax"},
                                                      {"VMAP.GET k a AT x", "from 0 to"},
                                                      {"VMAP.RANGE k a +", "range item"},
                                                      {"VMAP.RANGE k - + AT 1 SINCE 1", "only one"},
                                                      {"VMAP.RANGE k - + LIMIT -1", "LIMIT"},
                                                      {"VMAP.PUT last a b", "last version"},
                                                      {"VMAP.DEL text a", "WRONGTYPE"},
                                                      {"TRIE.SET last a b", "WRONGTYPE"},
                                                      {"TRIE.PREFIX k a LIMIT x", "LIMIT"},
                                                      {"TRIE.PREFIX k a AFTER", "syntax"},
                                                      {"VALIDATE k", "no such key"},
                                                      {"LAYERS text", "WRONGTYPE"}};
  for (const auto& [command, complaint] : complaints)
    EXPECT_THAT(client(command.c_str()), HasSubstr(complaint));
  EXPECT_EQ(client("DBSIZE"), ":2\r\n");
}

TEST_F(MapCommands, APipelineOfLargeRepliesWaitsForItsClientAndGetsNoError) {
  const std::string large(300'000, 'v');
  client({"TRIE.SET", "t", "a", large});
  client({"VMAP.PUT", "m", "a", large});
  client({"ZADD", "z", "1", large});
  server.settings().max_reply_buffer_bytes = 2'000'000;
  server.settings().reply_pause_bytes = 500'000;
  for (const std::string read : {"TRIE.GET t a", "TRIE.LONGEST t ab", "TRIE.PREFIX t a WITHVALUES",
                                 "VMAP.GET m a", "ZRANGE z 0 -1"}) {
    std::string pipeline;
    for (int i = 0; i < 40; ++i) pipeline += read + "\r\n";
    EXPECT_EQ(count_of("$300000", client.send(pipeline)), 40U) << read;
  }
}

// Requests on one field, and what the model says of them.
void ask_trie(const std::map<std::string, std::string>& model, Random& random,
              std::array<Words, 4>& requests, std::array<std::string, 4>& replies) {
  const std::string field = any_field(random, 9);
  const std::string prefix = field.substr(0, 3 + random.below(4));
  const std::string after = random.pick({field, any_field(random, 5)});
  std::vector<std::string> listed;
  size_t count = 0;
  for (auto entry = model.lower_bound(prefix);
       entry != model.end() && entry->first.starts_with(prefix); ++entry, ++count) {
    if (entry->first > after)
      listed.insert(listed.end(), {bulk(entry->first), bulk(entry->second)});
  }
  std::string longest = "*-1\r\n";
  for (size_t size = 0; size <= field.size(); ++size) {
    if (const auto entry = model.find(field.substr(0, size)); entry != model.end())
      longest = array({bulk(entry->first), bulk(entry->second)});
  }
  requests = {{{"TRIE.GET", "k", field},
               {"TRIE.COUNT", "k", prefix},
               {"TRIE.LONGEST", "k", field},
               {"TRIE.PREFIX", "k", prefix, "AFTER", after, "LIMIT", "5", "WITHVALUES"}}};
  replies = {bulk(model.contains(field) ? Text(model.at(field)) : Text()), integer(count), longest,
             array(listed, 10)};
}

void change_trie(TestClient& client, std::map<std::string, std::string>& model, Random& random,
                 bool sets) {
  std::string pipeline;
  std::string expected;
  for (size_t left = 1 + (model.size() / 8); left != 0; --left) {
    const std::string field = any_field(random, 9);
    const std::string value(random.below(200), 'v');
    pipeline +=
        encode(sets ? Words{"TRIE.SET", "k", field, value} : Words{"TRIE.DEL", "k", field, field});
    expected +=
        integer(sets ? uint64_t{model.insert_or_assign(field, value).second} : model.erase(field));
  }
  ASSERT_EQ(client.send(pipeline), expected);
  ASSERT_EQ(client("TRIE.LEN k"), integer(model.size()));
  ASSERT_EQ(client("VALIDATE k"), model.empty() ? "-ERR no such key\r\n" : "+OK\r\n");
}

TEST_F(MapCommands, ATrieAnswersPipelinesAsAMapDoes) {
  Random random(1);
  std::map<std::string, std::string> model;
  for (int step = 0; model.size() < 4000 && !HasFailure(); ++step) {
    change_trie(client, model, random, step % 4 != 1);
    std::array<std::string, 4> pipelines;
    std::array<std::string, 4> expected;
    for (int i = 0; i < 40; ++i) {
      std::array<Words, 4> requests;
      std::array<std::string, 4> replies;
      ask_trie(model, random, requests, replies);
      for (size_t kind = 0; kind < requests.size(); ++kind) {
        pipelines[kind] += encode(requests[kind]);
        expected[kind] += replies[kind];
      }
    }
    for (size_t kind = 0; kind < pipelines.size(); ++kind)
      ASSERT_EQ(client.send(pipelines[kind]), expected[kind]);
  }
}

TEST_F(MapCommands, ATrieListsAllOfALargeOneAndGoesWithItsLastField) {
  std::string pipeline;
  for (int i = 0; i < 20'000; ++i) pipeline += "TRIE.SET k f" + to_string(i) + " v\r\n";
  client.send(pipeline);
  EXPECT_EQ(count_of("f", client.send("TRIE.PREFIX k f LIMIT 1\r\nTRIE.PREFIX k f\r\n")), 20'001U);
  client("HELLO 3");
  EXPECT_EQ(client("TRIE.PREFIX k f0 WITHVALUES"), array({array({bulk("f0"), bulk("v")})}));
  EXPECT_EQ(client(with_items({"TRIE.DEL", "k"}, "f", 0, 20'001)), integer(20'000));
  EXPECT_EQ(server.used_memory(), 0U);
}

}  // namespace
}  // namespace winnow::test
