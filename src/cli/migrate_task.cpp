// Copies keys from a running Redis, which it only reads. A HyperLogLog is a string there and here.
#include <fmt/format.h>

#include <array>
#include <boost/unordered/unordered_flat_set.hpp>
#include <sstream>

#include "base/text.h"
#include "base/xxh3.h"
#include "cli/output.h"
#include "cli/progress.h"
#include "cli/staging.h"
#include "cli/tasks.h"

namespace winnow::cli {
namespace {

constexpr std::string_view kTaken = "it exists here; --replace replaces it";
constexpr std::string_view kGone = "it was removed meanwhile";

struct SourceKey {
  std::string name;
  std::string type;
  // By this machine's clock, which may differ from the source's. 0 is none.
  UnixMillis deadline;
};

class Migration {
 public:
  explicit Migration(const Task& task) : task_(task), source_(task.source), target_(task.server) {}

  void run() {
    const auto total = static_cast<uint64_t>(source_.call({"DBSIZE"}).integer());
    std::string cursor = "0";
    do {
      const Reply page = source_.call({"SCAN", cursor, "MATCH", task_.pattern, "COUNT", "200"});
      cursor = page.elements.at(0).text;
      copy(describe(page.elements.at(1).elements));
      progress_.show(seen_.size(), seen_.size(), task_.pattern == "*" ? total : 0);
    } while (cursor != "0");
    progress_.clear();
    name_other_databases();
    if (source_.call({"INFO", "cluster"}).text.contains("cluster_enabled:1"))
      print("Not read: the cluster's other shards; run this for each of its primaries\n");
    print(fmt::format("Copied {} of {} keys in {:.1f} s\n", seen_.size() - missed_, seen_.size(),
                      progress_.seconds()));
    if (missed_ != 0) throw std::runtime_error(fmt::format("{} keys were not copied", missed_));
  }

 private:
  void name_other_databases() {
    std::istringstream lines(source_.call({"INFO", "keyspace"}).text);
    for (std::string line; lines >> line;) {
      if (line.starts_with("db") && !line.starts_with(fmt::format("db{}:", task_.source.database)))
        print(fmt::format("Not read: {}; a URL can name that database\n",
                          printable(line.substr(0, line.find(',')))));
    }
  }

  // SCAN may give a key twice.
  std::vector<SourceKey> describe(const std::vector<Reply>& names) {
    std::vector<SourceKey> keys;
    for (const Reply& name : names) {
      if (!seen_.insert(xxh3_64(name.text)).second) continue;
      keys.push_back({name.text, {}, 0});
      source_.send({"TYPE", name.text});
      source_.send({"PTTL", name.text});
    }
    for (SourceKey& key : keys) {
      key.type = checked(source_.read()).text;
      const int64_t millis = checked(source_.read()).integer();
      key.deadline = millis >= 0 ? unix_millis() + millis : 0;
    }
    return keys;
  }

  void miss(const SourceKey& key, std::string_view why) {
    ++missed_;
    progress_.clear();
    print(fmt::format("Not copied: {}: {}\n", printable(key.name), why));
  }

  void copy(const std::vector<SourceKey>& keys) {
    std::vector<const SourceKey*> strings;
    for (const SourceKey& key : keys) {
      if (key.type == "string") {
        strings.push_back(&key);
      } else if (key.type == "zset" || key.type == "MBbloom--") {
        copy_staged(key);
      } else {
        miss(key, key.type == "none" ? kGone : fmt::format("its type is {}", printable(key.type)));
      }
    }
    copy_strings(strings);
  }

  void copy_strings(const std::vector<const SourceKey*>& keys) {
    for (const SourceKey* key : keys) source_.send({"GET", key->name});
    std::vector<const SourceKey*> sent;
    for (const SourceKey* key : keys) {
      const Reply value = source_.read();
      if (value.is_null() || value.is_error()) {
        miss(*key, value.is_null() ? kGone : printable(value.text));
        continue;
      }
      const std::string deadline = std::to_string(key->deadline);
      std::vector<std::string_view> words{"SET", key->name, value.text};
      if (key->deadline != 0) words.insert(words.end(), {"PXAT", deadline});
      if (!task_.replaces) words.emplace_back("NX");
      target_.send(words);
      sent.push_back(key);
    }
    for (const SourceKey* key : sent) {
      const Reply stored = target_.read();
      if (stored.is_null() || stored.is_error())
        miss(*key, stored.is_null() ? kTaken : printable(stored.text));
    }
  }

  void copy_staged(const SourceKey& key) try {
    Staging staging(target_, key.name);
    const std::string_view obstacle =
        key.type == "zset" ? stage_sorted_set(key, staging) : stage_filter(key, staging);
    if (!obstacle.empty()) return miss(key, obstacle);
    if (!staging.publish(task_.replaces, key.deadline)) miss(key, kTaken);
  } catch (const Refusal& refusal) {
    miss(key, refusal.what());
  }

  std::string_view stage_sorted_set(const SourceKey& key, Staging& staging) {
    std::string cursor = "0";
    do {
      const Reply page = source_.call({"ZSCAN", key.name, cursor, "COUNT", "2000"});
      cursor = page.elements.at(0).text;
      const std::vector<Reply>& members = page.elements.at(1).elements;
      std::vector<std::string_view> pairs;
      for (size_t i = 0; i + 1 < members.size(); i += 2)
        pairs.insert(pairs.end(), {members[i + 1].text, members[i].text});
      if (!pairs.empty()) staging.write("ZADD", pairs);
    } while (cursor != "0");
    return source_.call({"EXISTS", key.name}).is_yes() ? "" : kGone;
  }

  // The copy would lack some of the adds during its dump, and answer 0 for them.
  std::string_view stage_filter(const SourceKey& key, Staging& staging) {
    const auto count = [&] {
      return source_.call({"BF.INFO", key.name})["Number of items inserted"].text;
    };
    const std::string before = count();
    for_each_dumped_chunk(source_, "BF.SCANDUMP", key.name,
                          [&](std::string_view iterator, std::string_view chunk) {
                            staging.write("BF.LOADCHUNK", std::array{iterator, chunk});
                          });
    return count() == before ? "" : "it took adds meanwhile; stop its writers";
  }

  const Task& task_;
  Link source_;
  Router target_;
  Progress progress_{"keys"};
  boost::unordered_flat_set<uint64_t> seen_;
  uint64_t missed_ = 0;
};

}  // namespace

void migrate(const Task& task) { Migration(task).run(); }

}  // namespace winnow::cli
