// The trie against std::map.
#include "winnow/trie.h"

#include <gtest/gtest.h>
#include <pthread.h>

#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "support/random.h"

namespace winnow {
namespace {

using test::Random;
using Model = std::map<std::string, std::string>;
using Entries = std::vector<std::pair<std::string, std::string>>;

// Few kinds of bytes make fields prefixes of each other, and many make wide branches.
std::string any_field(Random& random, uint64_t kinds) {
  std::string field(random.below(kinds > 3 ? 3 : 8), '\0');
  for (char& byte : field) byte = static_cast<char>(random.below(kinds) * 255);
  return random.below(4) == 0 ? "a long common start " + field : field;
}

void expect_same_listing(const Trie& trie, const Model& model, const std::string& prefix,
                         const std::optional<std::string>& after, size_t limit) {
  Entries expected;
  size_t count = 0;
  for (const auto& [field, value] : model) {
    if (!field.starts_with(prefix)) continue;
    ++count;
    if (field > after && expected.size() < limit) expected.emplace_back(field, value);
  }
  Entries listed;
  trie.for_each(prefix, after, [&](const Trie::Entry& entry) {
    listed.emplace_back(entry.field, entry.value);
    return listed.size() < limit;
  });
  ASSERT_EQ(listed, expected);
  ASSERT_EQ(trie.count(prefix), count);
}

void expect_same_lookups(const Trie& trie, const Model& model, const std::string& text) {
  std::optional<std::string> longest;
  for (size_t size = 0; size <= text.size(); ++size) {
    if (model.contains(text.substr(0, size))) longest = text.substr(0, size);
  }
  const auto found = trie.longest_prefix_of(text);
  ASSERT_EQ(found.has_value(), longest.has_value());
  ASSERT_TRUE(!found || (found->field == *longest && found->value == model.at(*longest)));
  ASSERT_EQ(trie.get(text), longest == text ? std::optional(model.at(text)) : std::nullopt);
}

void change(Trie& trie, Model& model, const std::string& field,
            const std::optional<std::string>& value) {
  if (value) {
    ASSERT_EQ(*trie.set(field, *value), model.insert_or_assign(field, *value).second);
  } else {
    ASSERT_EQ(trie.erase(field), model.erase(field) == 1);
  }
  ASSERT_EQ(trie.size(), model.size());
  const Status valid = trie.validate();
  ASSERT_TRUE(valid) << valid.error().message;
}

TEST(Trie, MatchesAMapAsItGrowsAndShrinks) {
  for (uint64_t seed = 0; seed < 16 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const auto kinds = std::array<uint64_t, 4>{1, 2, 3, 256}[seed % 4];
    Trie trie;
    Model model;
    for (int step = 0; step < 1000; ++step) {
      const std::string text = any_field(random, kinds);
      expect_same_lookups(trie, model, text);
      expect_same_listing(
          trie, model, text.substr(0, random.below(text.size() + 1)),
          random.below(2) == 0 ? std::optional(any_field(random, kinds)) : std::nullopt,
          random.pick<size_t>({1, 5, 999}));
      change(
          trie, model, text,
          random.below(4) != 0 ? std::optional(std::string(random.below(40), 'v')) : std::nullopt);
    }
    while (!model.empty()) {
      const std::string field =
          std::next(model.begin(), static_cast<ptrdiff_t>(random.below(model.size())))->first;
      change(trie, model, field, std::nullopt);
    }
    EXPECT_EQ(trie.memory_bytes(), 0U);
  }
}

TEST(Trie, ABranchTakesEveryByteAndAFieldsEnd) {
  Trie trie;
  Model model;
  for (int byte = 255; byte >= 0; --byte) change(trie, model, {'p', static_cast<char>(byte)}, "");
  change(trie, model, "p", "end");
  expect_same_listing(Trie(std::move(trie)), model, "p", std::nullopt, 999);
}

void use_a_deep_trie() {
  const std::string text(6000, 'x');
  Trie trie;
  for (size_t size = text.size(); size != 0; --size)
    ASSERT_TRUE(trie.set(text.substr(0, size - 1) + 'y', ""));
  size_t listed = 0;
  trie.for_each("", std::nullopt, [&](const Trie::Entry&) { return ++listed != 0; });
  EXPECT_EQ(listed, text.size());
  EXPECT_EQ(trie.count(text.substr(10)), 10U);
  EXPECT_TRUE(trie.erase(text.substr(1) + 'y'));
}

TEST(Trie, DepthNeedsNoStack) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  // The least that every processor and sanitizer accepts. Recursion would need more.
  ASSERT_EQ(pthread_attr_setstacksize(&attributes, size_t{128} << 10U), 0);
  pthread_t thread{};
  ASSERT_EQ(
      pthread_create(
          &thread, &attributes, [](void*) -> void* { return use_a_deep_trie(), nullptr; }, nullptr),
      0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
}

}  // namespace
}  // namespace winnow
