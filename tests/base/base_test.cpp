#include <fnmatch.h>
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <string>
#include <thread>
#include <vector>

#include "base/byte_buffer.h"
#include "base/double_text.h"
#include "base/numbers.h"
#include "base/resources.h"
#include "base/rw_lock.h"
#include "base/text.h"
#include "support/random.h"
#include "support/test_server.h"

namespace winnow {
namespace {

rc::Gen<std::string> text_of(std::string alphabet) {
  return rc::gen::resize(20,
                         rc::gen::container<std::string>(rc::gen::elementOf(std::move(alphabet))));
}

RC_GTEST_PROP(Text, GlobAgreesWithFnmatch, ()) {
  const auto parts = *rc::gen::resize(
      8, rc::gen::container<std::vector<std::string>>(rc::gen::element<std::string>(
             "a", "b", "*", "*", "?", "[ab]", "[^a]", "[a-c]", "\\*")));
  std::string pattern;
  for (const std::string& part : parts) pattern += part;
  for (int i = 0; i < 20; ++i) {
    const std::string text = *rc::gen::resize(
        6, rc::gen::container<std::string>(rc::gen::elementOf(std::string("abc*"))));
    RC_ASSERT(glob_match(pattern, text) == (fnmatch(pattern.c_str(), text.c_str(), 0) == 0));
  }
}

TEST(Text, GlobWithManyStarsEnds) {
  std::string pattern;
  for (int i = 0; i < 500; ++i) pattern += "a*";
  EXPECT_FALSE(glob_match(pattern + "b", std::string(5000, 'a')));
}

RC_GTEST_PROP(Text, SameBytesSeesEveryPosition, ()) {
  const std::string text = *text_of("abc");
  RC_ASSERT(same_bytes(text, std::string(text)));
  RC_ASSERT(!same_bytes(text, text + 'a'));
  for (size_t i = 0; i < text.size(); ++i) {
    std::string changed = text;
    changed[i] = 'x';
    RC_ASSERT(!same_bytes(text, changed));
  }
}

TEST(Text, PrintableKeepsTextAndEscapesTheRest) {
  EXPECT_EQ(printable("caf\xc3\xa9 \"x\""), "caf\xc3\xa9 \"x\"");
  EXPECT_EQ(printable("a\r\n\x1b[2J"), "a\\x0d\\x0a\\x1b[2J");
  EXPECT_EQ(printable("\xff\xc3"), "\\xff\\xc3");
  EXPECT_EQ(printable("\xed\xa0\x80"), "\\xed\\xa0\\x80");
  EXPECT_EQ(printable("\xc2\x9b"), "\\xc2\\x9b");
  EXPECT_NE(printable("\\xff"), printable("\xff"));
}

TEST(Text, SecretMustMatchWhole) {
  EXPECT_TRUE(equals_secret("abc", "abc"));
  for (const char* attempt : {"", "ab", "abd", "abcabc"})
    EXPECT_FALSE(equals_secret(attempt, "abc"));
}

TEST(Numbers, IntegersAreCanonical) {
  EXPECT_EQ(parse_integer("-9223372036854775808"), INT64_MIN);
  EXPECT_EQ(parse_integer("0"), 0);
  EXPECT_EQ(parse_integer("9223372036854775808"), std::nullopt);
  EXPECT_EQ(parse_integer<uint32_t>("4294967296"), std::nullopt);
  for (int64_t number = INT64_MAX; number != 0; number /= 7) {
    const std::string digits = std::to_string(number);
    EXPECT_EQ(parse_integer(digits), number);
    for (size_t at = 0; at < digits.size() * 4; ++at) {
      std::string wrong = digits;
      wrong[at / 4] = "/: \xb1"[at % 4];
      EXPECT_EQ(parse_integer(wrong), std::nullopt) << wrong;
    }
  }
  for (const char* text : {"", "+1", "01", "-0", " 1", "1 ", "1.0", "9223372036854775808"}) {
    EXPECT_EQ(parse_integer(text), std::nullopt) << text;
  }
}

TEST(Numbers, SizesTakeUnits) {
  EXPECT_EQ(parse_byte_size("512mb"), 512U << 20U);
  EXPECT_EQ(parse_byte_size("2GiB"), 2U << 30U);
  EXPECT_EQ(parse_byte_size("256Mi"), 256U << 20U);
  EXPECT_EQ(parse_byte_size("1.5g"), 1'500'000'000U);
  for (const char* text : {"", "mb", "-1", "0.5", "1e9", "12 parsecs", "99999999999tb"}) {
    EXPECT_EQ(parse_byte_size(text), std::nullopt) << text;
  }
}

RC_GTEST_PROP(ByteBuffer, IsAQueueAndChargesItsCapacity, ()) {
  const std::atomic<uint64_t> no_limit = 0;
  MemoryBudget budget(no_limit);
  {
    ByteBuffer buffer(budget);
    std::string model;
    for (int step = 0; step < 50; ++step) {
      const std::string bytes(*rc::gen::inRange<size_t>(1, 3000), static_cast<char>(step));
      std::ranges::copy(bytes, buffer.reserve(bytes.size()));
      buffer.commit(bytes.size());
      model += bytes;
      const size_t taken = std::min(model.size(), *rc::gen::inRange<size_t>(0, 4000));
      buffer.consume(taken);
      model.erase(0, taken);
      buffer.trim(1024);
      RC_ASSERT(std::string(buffer.view()) == model);
      RC_ASSERT(budget.used() == buffer.capacity());
    }
  }
  RC_ASSERT(budget.used() == 0U);
}

TEST(Resources, TheTightestCgroupV2LimitCounts) {
  const test::TemporaryFolder root;
  root.write("proc/self/cgroup", "0::/pods/web\n");
  root.write("sys/fs/cgroup/pods/memory.max", "268435456\n");
  root.write("sys/fs/cgroup/pods/web/memory.max", "max\n");
  root.write("sys/fs/cgroup/pods/cpu.max", "max 100000\n");
  root.write("sys/fs/cgroup/pods/web/cpu.max", "50000 100000\n");
  EXPECT_EQ(available_memory_bytes(root.path()), 268435456U);
  EXPECT_EQ(available_cpus(root.path()), 1U);
}

TEST(Resources, CgroupV1InAContainerHasItsLimitsAtTheRoot) {
  const test::TemporaryFolder root;
  root.write("proc/self/cgroup", "5:memory:/docker/1\n4:cpu,cpuacct:/docker/1\n");
  root.write("sys/fs/cgroup/memory/memory.limit_in_bytes", "134217728\n");
  root.write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "100000\n");
  root.write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(available_memory_bytes(root.path()), 134217728U);
  EXPECT_EQ(available_cpus(root.path()), 1U);
}

TEST(RwLockConcurrent, ReadersNeverSeeAWriteHalfDone) {
  constexpr int kRounds = 20000;
  RwLock lock;
  int first = 0;
  int second = 0;
  std::atomic<int> torn = 0;
  const auto work = [&] {
    for (int round = 0; round < kRounds; ++round) {
      if (round % 3 != 0 || !lock.lock_if_soon()) lock.lock();
      ++first;
      // Now and then long enough that the others go to sleep.
      if (round % 2000 == 0) std::this_thread::sleep_for(std::chrono::milliseconds(1));
      ++second;
      lock.unlock();
      lock.lock_shared();
      if (first != second) ++torn;
      lock.unlock_shared();
    }
  };
  {
    std::vector<std::jthread> threads(4);
    for (auto& thread : threads) thread = std::jthread(work);
  }
  EXPECT_EQ(torn, 0);
  EXPECT_EQ(first, 4 * kRounds);
}

TEST(Numbers, TheFastIntegerParserAgreesWithTheGeneralOne) {
  for (const char* text : {"", "0", "00", "07", "7", "-7", "-0", "+7", "7x", "x", "7 ", ":", "/",
                           "99999999", "100000000", "9223372036854775807", "9223372036854775808"})
    EXPECT_EQ(parse_small_integer(text, -99), parse_integer(text).value_or(-99)) << text;
}

// The texts are Redis's.
TEST(Numbers, ADoubleIsWrittenInRedissNotation) {
  for (const char* text :
       {"0", "-0", "inf", "-inf", "-2.5", "0.001", "0.000001", "1e-7", "1.5e-7", "1.2345e-4",
        "0.0012345678", "123456.789", "1.23456789012345e+5", "1000000000000000000", "1e+19",
        "12345678901234567000", "1.7976931348623157e+308", "5e-324"}) {
    EXPECT_EQ(DoubleText(*parse_double(text)).str(), text);
  }
  // Redis 8.8 prints these, though shorter or closer forms exist.
  EXPECT_EQ(DoubleText(1e23).str(), "99999999999999990000000");
  EXPECT_EQ(DoubleText(900719925474099.25).str(), "900719925474099.3");
}

TEST(Numbers, AnyDoubleReadsBackFromItsText) {
  test::Random random(1);
  for (int i = 0; i < 200'000; ++i) {
    const uint64_t bits = random.below(UINT64_MAX) >> (i % 4 == 0 ? random.below(64) : 0);
    const double value = i % 4 == 1 ? static_cast<double>(bits >> random.below(64)) / 1000
                                    : std::bit_cast<double>(bits);
    if (std::isnan(value)) continue;
    const DoubleText text(value);
    ASSERT_EQ(text.str().size(), text.size());
    ASSERT_EQ(parse_double(text.str()), value) << text.str();
  }
}

}  // namespace
}  // namespace winnow
