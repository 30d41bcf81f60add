#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <map>
#include <memory>
#include <random>
#include <set>
#include <string>

#include "keyspace/key_access.h"

namespace winnow {
namespace {

struct Stored {
  std::string bytes;
  Deadline deadline;

  bool operator==(const Stored&) const = default;
};
using Model = std::map<std::string, Stored>;

class Fixture {
 public:
  Keyspace& keyspace() { return keyspace_; }

  // Names that all fall into one stripe, so that its table and heap get large.
  std::vector<std::string> crowded_names(size_t count) const {
    std::vector<std::string> names;
    for (uint64_t i = 0; names.size() < count; ++i) {
      if (std::string name = std::to_string(i); keyspace_.key(name).stripe == 0)
        names.push_back(std::move(name));
    }
    return names;
  }

  void put(const std::string& name) {
    KeyAccess keys(keyspace_, 0);
    keys.lock(keys.key(name), LockMode::kExclusive);
    ASSERT_TRUE(keys.put_bytes(keys.key(name), "", std::nullopt));
  }

  Model contents(UnixMillis now) {
    Model found;
    const KeyAccess keys(keyspace_, now);
    keys.scan(0, UINT64_MAX, [&](const Entry& entry) {
      found[std::string(entry.key())] = {std::string(entry.bytes()),
                                         keys.deadline(keys.key(entry.key()), entry)};
    });
    return found;
  }

 private:
  static inline const std::atomic<uint64_t> kNoLimit = 0;
  Keyspace keyspace_{kNoLimit};
};

void apply_random_step(KeyAccess& keys, Model& model, const std::vector<std::string>& names,
                       std::mt19937& random) {
  const std::string& name = names[random() % names.size()];
  const std::string& other = names[random() % names.size()];
  const Key key = keys.key(name);
  const Stored fresh{std::string(random() % 70, static_cast<char>(random())),
                     random() % 2 == 0 ? Deadline() : keys.now() + static_cast<int>(random() % 60)};
  keys.lock(key, LockMode::kExclusive);
  Entry* entry = keys.find(key);
  RC_ASSERT((entry != nullptr) == model.contains(name));
  const auto action = entry == nullptr ? 0 : random() % 5;
  if (action == 0) {
    RC_ASSERT(static_cast<bool>(keys.put_bytes(key, fresh.bytes, fresh.deadline)));
    model[name] = fresh;
  } else if (action == 1) {
    RC_ASSERT(static_cast<bool>(keys.append_bytes(key, *entry, fresh.bytes)));
    model[name].bytes += fresh.bytes;
  } else if (action == 2) {
    keys.set_deadline(key, *entry, fresh.deadline);
    model[name].deadline = fresh.deadline;
  } else if (action == 3 && other != name) {
    RC_ASSERT(static_cast<bool>(keys.rename(key, *entry, keys.key(other))));
    model[other] = model.extract(name).mapped();
  } else {
    RC_ASSERT(keys.erase(key));
    model.erase(name);
  }
}

RC_GTEST_PROP(Keyspace, AgreesWithAMapAndRefundsAllMemory, (uint32_t seed)) {
  std::mt19937 random(seed);
  const auto fixture = std::make_unique<Fixture>();
  Keyspace& keyspace = fixture->keyspace();
  const auto names = fixture->crowded_names(1 + (random() % 150));
  Model model;
  for (UnixMillis now = 1; now < 100; ++now) {
    std::erase_if(model,
                  [&](const auto& pair) { return pair.second.deadline.value_or(now) < now; });
    for (int step = 0; step < 10; ++step) {
      KeyAccess keys(keyspace, now);
      apply_random_step(keys, model, names, random);
    }
    if (now % 10 != 0) continue;
    RC_ASSERT(fixture->contents(now) == model);
    while (keyspace.remove_expired(now, 3)) {
    }
    RC_ASSERT(keyspace.size() == model.size());
    const auto expiring = std::ranges::count_if(
        model, [](const auto& pair) { return pair.second.deadline.has_value(); });
    RC_ASSERT(keyspace.expiring() == static_cast<uint64_t>(expiring));
  }
  KeyAccess keys(keyspace, 0);
  keys.lock_everything();
  for (const std::string& name : names) keys.erase(keys.key(name));
  RC_ASSERT(keyspace.budget().used() == 0U);
}

TEST(Keyspace, AScanVisitsEachLastingKeyOnceWhileTablesGrow) {
  const auto fixture = std::make_unique<Fixture>();
  const auto names = fixture->crowded_names(3000);
  const std::set<std::string> lasting(names.begin(), names.begin() + 300);
  for (const std::string& name : lasting) fixture->put(name);

  std::multiset<std::string> visited;
  size_t added = lasting.size();
  size_t calls = 0;
  uint64_t cursor = 0;
  do {
    cursor = *KeyAccess(fixture->keyspace(), 0).scan(cursor, 10, [&](const Entry& entry) {
      visited.emplace(entry.key());
    });
    for (int i = 0; i < 30 && added < names.size(); ++i) fixture->put(names[added++]);
    ++calls;
  } while (cursor != 0);
  for (const std::string& name : lasting) EXPECT_EQ(visited.count(name), 1U) << name;
  EXPECT_GT(calls, 30U);
}

}  // namespace
}  // namespace winnow
