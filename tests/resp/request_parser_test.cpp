#include "resp/request_parser.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <string>
#include <utility>
#include <vector>

#include "support/parsed.h"
#include "support/test_server.h"

namespace winnow::resp {
namespace {

using test::Words;
using testing::HasSubstr;

// Runs of equal lengths, and content that looks like framing.
Words any_request() {
  Words words;
  const auto byte = rc::gen::elementOf(std::string("\r\n$*13a"));
  for (int run = *rc::gen::inRange(1, 4); run > 0; --run) {
    const size_t size = *rc::gen::element<size_t>(0, 1, 3, 9, 10, 13, 99, 100, 999, 1000);
    const std::string word = *rc::gen::container<std::string>(size, byte);
    words.insert(words.end(), *rc::gen::resize(100, rc::gen::inRange<size_t>(1, 20)), word);
  }
  return words;
}

RC_GTEST_PROP(RequestParser, GivesBackWhatWasEncodedHoweverItIsCut, ()) {
  const std::vector<Words> requests{any_request(), any_request(), any_request()};
  std::string bytes;
  for (const Words& request : requests) bytes += test::encode(request);
  for (const size_t piece : {size_t{7}, *rc::gen::inRange<size_t>(20, 3000), SIZE_MAX}) {
    RC_ASSERT(parse_all(bytes, piece) == (Parsed{requests, ""}));
  }
}

// A byte at a time takes none of the fast paths that whole input takes.
RC_GTEST_PROP(RequestParser, DamageGivesTheSameResultHoweverItIsCut, ()) {
  const std::string whole =
      test::encode(Words(30, std::string(*rc::gen::element<size_t>(2, 13, 100), 'a')));
  for (int attempt = 0; attempt < 10; ++attempt) {
    std::string bytes = whole + whole;
    bytes[*rc::gen::resize(100, rc::gen::inRange<size_t>(0, whole.size()))] =
        *rc::gen::elementOf(std::string("\r\n$*-019a"));
    RC_ASSERT(parse_all(bytes) == parse_all(bytes, 1));
  }
}

TEST(RequestParser, ALongPipelineComesInBoundedBatches) {
  std::vector<Words> requests(3000, {"PING"});
  requests.insert(requests.begin() + 5, Words(10000, "item"));
  std::string bytes;
  for (const Words& request : requests) bytes += test::encode(request);
  EXPECT_EQ(parse_all(bytes).requests, requests);
}

TEST(RequestParser, InlineCommandsTakeQuotesAndSkipEmptyLines) {
  const std::string bytes = "PING\r\n\r\n*0\r\n*-1\r\n  SET \"a b\\x00\\n\\\"\" 'it\\'s\\n' \"\"\n";
  const Parsed expected{{{"PING"}, {"SET", std::string("a b\0\n\"", 6), "it's\\n", ""}}, ""};
  EXPECT_EQ(parse_all(bytes), expected);
  EXPECT_EQ(parse_all(bytes, 1), expected);
}

TEST(RequestParser, NamesWhatIsWrongAfterTheSoundRequests) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"*x\r\n", "invalid multibulk length"},
      {"*01\r\n", "invalid multibulk length"},
      {"*" + std::string(30, '1'), "invalid multibulk length"},
      {"*20001\r\n", "max-arguments is 20000"},
      {"*1\r\n:1\r\n", "expected '$', got ':'"},
      {"*1\r\n$-1\r\n", "invalid bulk length"},
      {"*1\r\n$03\r\nabc\r\n", "invalid bulk length"},
      {"*1\r\n$5001\r\n", "proto-max-bulk-len is 5000"},
      {"*1\r\n$2\r\nabc\r\n", "does not end at its declared length"},
      {"GET \"a\r\n", "unbalanced quotes"},
      {"GET 'a'b\r\n", "unbalanced quotes"},
      {std::string(kMaxInlineBytes, 'a'), "too big inline request"},
  };
  for (const auto& [bytes, error] : cases) {
    const Parsed parsed = parse_all("PING\r\n" + bytes);
    EXPECT_EQ(parsed.requests, std::vector<Words>{{"PING"}});
    EXPECT_THAT(parsed.error, HasSubstr(error));
  }
}

}  // namespace
}  // namespace winnow::resp
