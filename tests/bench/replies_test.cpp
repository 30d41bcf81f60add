#include "bench/replies.h"

#include <gtest/gtest.h>

#include <string>

namespace winnow::bench {
namespace {

TEST(ReplyCounter, CountsTheSameHoweverTheBytesAreCut) {
  const std::string bytes =
      "+OK\r\n:1\r\n:10\r\n*3\r\n:1\r\n*2\r\n:0\r\n$4\r\n:1\r\n\r\n-ERR "
      "no\r\n*0\r\n$-1\r\n$0\r\n\r\n";
  for (size_t piece = 1; piece <= bytes.size(); ++piece) {
    ReplyCounter counter;
    std::string waiting;
    for (size_t at = 0; at < bytes.size(); at += piece) {
      waiting += bytes.substr(at, piece);
      waiting.erase(0, counter.feed(waiting));
    }
    EXPECT_EQ(counter.replies(), 7U);
    EXPECT_EQ(counter.ones(), 2U);
    EXPECT_EQ(counter.first_error(), "ERR no");
  }
}

}  // namespace
}  // namespace winnow::bench
