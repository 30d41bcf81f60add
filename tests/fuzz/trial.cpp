#include "fuzz/trial.h"

#include <fmt/format.h>

#include <cstdlib>
#include <map>

#include "base/text.h"
#include "resp/inline_command.h"

namespace winnow::fuzz {
namespace {

// To make a server takes longer than most inputs do.
test::TestServer& lasting_server(size_t index) {
  static auto& servers = *new std::array<test::TestServer, 2>;
  return servers.at(index);
}

// By TYPE's reply. A filter that has been rebuilt takes the commands of all filters.
const std::map<std::string, std::vector<std::string_view>, std::less<>> kUses{
    {"+string\r\n", {"PFCOUNT k", "PFADD k a b c d", "GET k", "PFMERGE j k", "APPEND k x"}},
    {"+CMSk-TYPE\r\n", {"CMS.QUERY k i1 x", "CMS.INCRBY k i1 70000 x 1", "CMS.MERGE k 2 k k"}},
    {"+TopK-TYPE\r\n",
     {"TOPK.LIST k WITHCOUNT", "TOPK.INCRBY k i1 9 x 900", "TOPK.ADD k y i2", "TOPK.COUNT k x"}},
    {"+TDIS-TYPE\r\n",
     {"TDIGEST.QUANTILE k 0 0.3 1", "TDIGEST.CDF k 9", "TDIGEST.TRIMMED_MEAN k 0.1 0.9",
      "TDIGEST.ADD k 1 9", "TDIGEST.MERGE k 1 k"}},
    {"+zset\r\n",
     {"ZRANGE k 0 -1 WITHSCORES", "ZINCRBY k 1 i1", "ZRANK k i2", "ZPOPMAX k 2", "ZREM k i1"}},
    {"+vmap\r\n", {"VMAP.RANGE k - +", "VMAP.PUT k a 1", "VMAP.HISTORY k a", "VMAP.TRIM k 301"}},
    {"+trie\r\n", {"TRIE.PREFIX k a", "TRIE.SET k abc 1", "TRIE.DEL k a", "TRIE.LONGEST k abd"}},
};
const std::vector<std::string_view> kFilterUses{"FILTER.CHECK k 1 i1",
                                                "BF.MADD k i1 x y",
                                                "BF.MERGE j 2 k k",
                                                "CF.INSERT k ITEMS i1 x x",
                                                "CF.COUNT k i1",
                                                "CF.DEL k i1",
                                                "CF.COMPACT k",
                                                "CBF.MADD k i1 x x",
                                                "CBF.DEL k i2",
                                                "RF.ADD k 7 900",
                                                "RF.RANGE k 1 5000",
                                                "RF.PREFIX k i",
                                                "FILTER.BACKFILL k 2 WATERMARK 900 ITEMS 5",
                                                "FILTER.COMMIT k 2"};

}  // namespace

void require(bool holds, std::string_view what) {
  if (holds) return;
  fmt::print(stderr, "Finding: {}\n", printable(what));
  std::abort();
}

Trial::Trial() : client_(server()) {
  server().settings().max_memory_bytes = Settings::kMiB;
  server().settings().max_reply_buffer_bytes = Settings::kMiB;
}

Trial::~Trial() {
  const bool has_followed = log_.has_value();
  log_.reset();
  for (size_t i = 0; i <= (has_followed ? 1U : 0U); ++i) {
    test::TestServer& used = lasting_server(i);
    Keyspace& keyspace = used.state().keyspace;
    KeyAccess keys(keyspace, kBeforeAllDeadlines);
    keys.lock_everything(LockMode::kShared);
    std::vector<std::string> names;
    keys.scan(0, UINT64_MAX, [&](const Entry& entry) { names.emplace_back(entry.key()); });
    keys.unlock();
    for (const std::string& name : names) {
      keys.lock(keys.key(name), LockMode::kExclusive);
      keys.erase(keys.key(name));
      keys.unlock();
    }
    keyspace.await_freeing();
    for (int waits = 0; used.used_memory() != 0; ++waits) {
      require(waits < 1000, "memory stays charged");
      keyspace.remove_expired(unix_millis(), SIZE_MAX);
      std::this_thread::sleep_for(std::chrono::milliseconds(waits == 0 ? 0 : 1));
    }
  }
}

// NOLINTNEXTLINE(readability-convert-member-functions-to-static): it is empty only within a trial.
test::TestServer& Trial::server() { return lasting_server(0); }

void Trial::follow_log() { log_.emplace(server().state().keyspace.journal()); }

void Trial::replay() {
  if (!log_) return;
  ServerState& follower = lasting_server(1).state();
  for (const Journal::Block& block : log_->take()) {
    const Status applied =
        Replayer(follower.keyspace, follower.types).apply(*block, Replayer::Base::kExact);
    require(static_cast<bool>(applied), applied ? "" : applied.error().message);
  }
}

void Trial::require_equal_replay() {
  replay();
  const test::Contents contents = contents_of(server());
  require(contents == contents_of(lasting_server(1)), "the log replays to other bytes");
  for (const auto& [key, digest] : contents) {
    const std::string reply = test::TestClient{server()}({"VALIDATE", key});
    require(reply == "+OK\r\n" || reply.contains("no such key") || reply.contains("loading"),
            reply);
  }
}

void Trial::use_keys() {
  for (const auto& [key, digest] : contents_of(server())) {
    const auto uses = kUses.find(client_({"TYPE", key}));
    client_({"STATS", key});
    client_({"VALIDATE", key});
    for (const std::string_view line : uses != kUses.end() ? uses->second : kFilterUses) {
      Words words = *resp::split_inline_command(line);
      std::ranges::replace(words, std::string("k"), key);
      client_(words);
    }
    client_({"COPY", key, "copy", "REPLACE"});
    replay();
  }
}

}  // namespace winnow::fuzz
