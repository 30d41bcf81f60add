#include "bench/sweep_forms.h"

#include <array>

namespace winnow::bench {
namespace {

// Reads come before the writes that leave an instance larger.
template <class... Lines>
constexpr auto cycles(Lines... lines) {
  return std::to_array<std::string_view>({lines...});
}

constexpr auto kAnyKey =
    cycles("MEMORY USAGE %key", "STATS %key", "VALIDATE %key", "DUMP %key",
           "RESTORE %fresh 0 %dump | ~ DEL %fresh", "COPY %key %fresh | DEL %fresh");

constexpr auto kStrings = cycles(
    "GET %key", "MGET ( %key )", "STRLEN %key", "EXISTS ( %key )", "TYPE %key", "TTL %key",
    "PTTL %key", "EXPIRETIME %key", "PEXPIRETIME %key", "SCAN 0 COUNT %n", "KEYS wb:none*",
    "DBSIZE", "SET %key %item", "SET %key %item EX 1000 GET", "SETEX %key 1000 %item",
    "PSETEX %key 1000000 %item", "GETEX %key EX 1000", "MSET ( %key %item )",
    "EXPIRE %key 1000 | PERSIST %key", "PEXPIRE %key 1000000", "EXPIREAT %key 9000000000",
    "PEXPIREAT %key 9000000000000", "SETNX %fresh %item | GETDEL %fresh",
    "~ MSET ( %fresh %item ) | DEL ( %fresh )", "~ MSET ( %fresh %item ) | UNLINK ( %fresh )",
    "~ SET %fresh %item | RENAME %fresh %spare | RENAMENX %spare %fresh | ~ DEL %fresh",
    "MULTI ; SET %key %item ; GET %key ; EXEC", "MULTI ; DISCARD", "WATCH %key ; UNWATCH",
    "APPEND %key %item");

constexpr auto kCounters = cycles("INCR %key", "DECR %key", "INCRBY %key %score",
                                  "DECRBY %key %score", "INCRBYFLOAT %key %share");

constexpr auto kBloom =
    cycles("BF.EXISTS %key %item", "BF.MEXISTS %key ( %item )", "FILTER.CHECK %key ( %item )",
           "BF.CARD %key", "BF.INFO %key", "BF.SCANDUMP %key 0", "FILTER.REPORT %key 1",
           "BF.RESERVE %fresh 0.01 %size | ~ DEL %fresh", "BF.MERGE %fresh 1 %key | ~ DEL %fresh",
           "~ BF.RESERVE %fresh 0.01 100 | FILTER.COMPLETE %fresh | FILTER.DEGRADE %fresh"
           " | FILTER.BEGIN %fresh WATERMARK 1 | ~ DEL %fresh",
           "BF.ADD %key %new", "BF.MADD %key ( %new )", "BF.INSERT %key ITEMS ( %new )");

constexpr auto kWindow = cycles("BF.MEXISTS %key ( %item )", "BF.MADD %key ( %new )");

constexpr auto kCuckoo = cycles("CF.EXISTS %key %item", "CF.MEXISTS %key ( %item )",
                                "CF.COUNT %key %item", "CF.INFO %key", "CF.SCANDUMP %key 0",
                                "CF.COMPACT %key", "CF.RESERVE %fresh %size | ~ DEL %fresh",
                                "CF.ADD %key %new | CF.DEL %key %new", "CF.ADDNX %key %new",
                                "CF.INSERT %key ITEMS ( %new )", "CF.INSERTNX %key ITEMS ( %new )");

constexpr auto kCounting = cycles(
    "CBF.EXISTS %key %item", "CBF.MEXISTS %key ( %item )", "CBF.COUNT %key %item", "CBF.INFO %key",
    "CBF.RESERVE %fresh 0.01 %size | ~ DEL %fresh", "CBF.ADD %key %new | CBF.DEL %key %new",
    "CBF.MADD %key ( %new ) | FILTER.DEL %key 1 ( %new )");

constexpr auto kRange =
    cycles("RF.EXISTS %key %item", "RF.MEXISTS %key ( %item )", "RF.RANGE %key %serial %serial",
           "RF.INFO %key", "RF.RESERVE %fresh 0.01 %size | ~ DEL %fresh", "RF.ADD %key ( %new )");

constexpr auto kPrefixes = cycles("RF.PREFIX %key %item", "RF.ADD %key ( %new )");

constexpr auto kCountMin =
    cycles("CMS.QUERY %key ( %item )", "CMS.INFO %key", "CMS.INCRBY %key ( %item 1 )",
           "CMS.INITBYDIM %fresh %size 5 | CMS.MERGE %fresh 2 %key %other | ~ DEL %fresh",
           "CMS.INITBYPROB %fresh 0.001 0.01 | ~ DEL %fresh");

constexpr auto kHyperLogLog = cycles(
    "PFCOUNT %key", "PFCOUNT %key %other", "GET %key", "PFMERGE %fresh %key %other | ~ DEL %fresh",
    "PFMERGE %key %other", "PFRESERVE %fresh PRECISION 12 | ~ DEL %fresh", "PFADD %key ( %item )",
    "PFADD %key %new ; PFCOUNT %key");

constexpr auto kTopK =
    cycles("TOPK.QUERY %key ( %item )", "TOPK.COUNT %key ( %item )", "TOPK.LIST %key WITHCOUNT",
           "TOPK.INFO %key", "TOPK.RESERVE %fresh 10 | ~ DEL %fresh", "TOPK.ADD %key ( %item )",
           "TOPK.INCRBY %key ( %item 3 )");

constexpr auto kDigest = cycles(
    "TDIGEST.MIN %key", "TDIGEST.MAX %key", "TDIGEST.INFO %key", "TDIGEST.QUANTILE %key ( %share )",
    "TDIGEST.CDF %key ( %score )", "TDIGEST.RANK %key ( %score )",
    "TDIGEST.REVRANK %key ( %score )", "TDIGEST.BYRANK %key ( %rank )",
    "TDIGEST.BYREVRANK %key ( %rank )", "TDIGEST.TRIMMED_MEAN %key 0.1 0.9",
    "TDIGEST.MERGE %fresh 2 %key %other | TDIGEST.RESET %fresh | ~ DEL %fresh",
    "TDIGEST.CREATE %fresh | ~ DEL %fresh", "TDIGEST.ADD %key ( %score )",
    "TDIGEST.ADD %key %score ; TDIGEST.QUANTILE %key 0.99");

constexpr auto kSortedSet = cycles(
    "ZCARD %key", "ZSCORE %key %item", "ZMSCORE %key ( %item )", "ZRANK %key %held",
    "ZREVRANK %key %held WITHSCORE", "ZRANDMEMBER %key", "ZRANDMEMBER %key %n WITHSCORES",
    "ZSCAN %key 0 COUNT %n", "ZRANGE %key 0 %last", "ZREVRANGE %key 0 %last WITHSCORES",
    "ZRANGEBYSCORE %key %score +inf LIMIT 0 %n", "ZREVRANGEBYSCORE %key %score -inf LIMIT 0 %n",
    "ZCOUNT %key %score +inf", "ZRANGESTORE %fresh %key 0 %last | ~ DEL %fresh",
    "ZUNION 2 %key %other", "ZINTER 2 %key %other", "ZDIFF 2 %key %other",
    "ZINTERCARD 2 %key %other", "ZUNIONSTORE %fresh 2 %key %other | ~ DEL %fresh",
    "ZINTERSTORE %fresh 2 %key %other | ~ DEL %fresh",
    "ZDIFFSTORE %fresh 2 %key %other | ~ DEL %fresh", "ZINCRBY %key 1000 %held",
    "ZADD %key XX ( %score %held )", "ZADD %fresh ( %score %new ) | ~ DEL %fresh",
    "ZADD %key ( %score %new ) | ZREM %key ( %new )",
    "~ ZADD %key ( %serial %new ) | ZPOPMIN %key %n", "~ ZADD %key inf %new | ZPOPMAX %key",
    "~ ZADD %key ( %serial %new ) | ZMPOP 1 %key MIN COUNT %n",
    "~ ZADD %key %serial %new | BZPOPMIN %key 1", "~ ZADD %key inf %new | BZPOPMAX %key 1",
    "~ ZADD %key %serial %new | BZMPOP 1 1 %key MIN",
    "~ ZADD %key ( %serial %new ) | ZREMRANGEBYRANK %key 0 %last",
    "~ ZADD %key %serial %new | ZREMRANGEBYSCORE %key %serial %serial",
    "ZRESERVE %fresh SHARDS 4 | ~ DEL %fresh");

constexpr auto kNames =
    cycles("ZRANGEBYLEX %key [%item + LIMIT 0 %n", "ZREVRANGEBYLEX %key [%item - LIMIT 0 %n",
           "ZLEXCOUNT %key [%item +", "~ ZADD %key 0 %new | ZREMRANGEBYLEX %key [%new [%new");

constexpr auto kExpiring = cycles(
    "ZTTL %key MEMBERS %n ( %item )", "ZPTTL %key MEMBERS %n ( %item )",
    "ZEXPIRETIME %key MEMBERS %n ( %item )", "ZPEXPIRETIME %key MEMBERS %n ( %item )",
    "ZEXPIRE %key 9000 MEMBERS %n ( %held )", "ZPEXPIRE %key 9000000 MEMBERS %n ( %held )",
    "ZEXPIREAT %key 9000000000 MEMBERS %n ( %held )",
    "ZPEXPIREAT %key 9000000000000 MEMBERS %n ( %held ) | ZPERSIST %key MEMBERS %n ( %held )",
    "ZADDEX %key EX 9000 ( %score %held )");

constexpr auto kVersionedMap =
    cycles("VMAP.GET %key %item", "VMAP.HISTORY %key %item", "VMAP.RANGE %key [%item + LIMIT %n",
           "VMAP.TRIM %key 1", "VMAP.PUT %key %new 1 | VMAP.DEL %key %new");

constexpr auto kTrie =
    cycles("TRIE.GET %key %item", "TRIE.LEN %key", "TRIE.PREFIX %key u LIMIT %n",
           "TRIE.COUNT %key %item", "TRIE.LONGEST %key %item",
           "~ TRIE.SET %key %new 1 | TRIE.DEL %key %new", "TRIE.SET %key %item 1");

constexpr auto kServer =
    cycles("PING", "ECHO %item", "TIME", "SELECT 0", "HELLO 2", "RESET", "ROLE", "WAIT 0 0",
           "LASTSAVE", "INFO", "INFO memory", "CLIENT ID", "CLIENT SETNAME %item", "CLIENT GETNAME",
           "CLIENT SETINFO LIB-NAME %item", "CLIENT INFO", "CLIENT LIST", "CONFIG GET maxmemory",
           "COMMAND COUNT", "COMMAND INFO get", "COMMAND DOCS set", "COMMAND LIST",
           "COMMAND GETKEYS GET k", "SLOWLOG LEN", "SLOWLOG GET 0", "MODULE LIST",
           "PUBLISH wb:channel %item", "PLAN BLOOM CAPACITY %size ERROR 0.01");

constexpr std::string_view kScored = "ZADD %key ( %score %held )";

constexpr auto kFamilies = std::to_array<Family>({
    {"string", "SET %key %item", "", kStrings},
    {"counter", "SET %key 0", "", kCounters},
    {"bloom", "BF.RESERVE %key 0.01 %size", "BF.MADD %key ( %held )", kBloom},
    {"window", "BF.RESERVE %key 0.01 %size WINDOW 3600", "BF.MADD %key ( %held )", kWindow},
    {"cuckoo", "CF.RESERVE %key %size EXPANSION 2", "CF.INSERT %key ITEMS ( %held )", kCuckoo},
    {"counting", "CBF.RESERVE %key 0.01 %size", "CBF.MADD %key ( %held )", kCounting},
    {"range", "RF.RESERVE %key 0.01 %size", "RF.ADD %key ( %held )", kRange, true},
    {"prefix", "RF.RESERVE %key 0.01 %size PREFIXLEN 8", "RF.ADD %key ( %held )", kPrefixes},
    {"cms", "CMS.INITBYDIM %key %size 5", "CMS.INCRBY %key ( %held 1 )", kCountMin},
    {"hll", "", "PFADD %key ( %held )", kHyperLogLog},
    {"topk", "TOPK.RESERVE %key 10 50 4 0.9", "TOPK.ADD %key ( %held )", kTopK},
    {"tdigest", "TDIGEST.CREATE %key", "TDIGEST.ADD %key ( %score )", kDigest},
    {"zset", "", kScored, kSortedSet},
    {"names", "", "ZADD %key ( 0 %held )", kNames},
    {"expiring", "", "ZADDEX %key EX 9000 ( %score %held )", kExpiring},
    {"vmap", "", "VMAP.PUT %key %held 1", kVersionedMap},
    {"trie", "", "TRIE.SET %key %held 1", kTrie},
    {"server", "", "", kServer},
});

}  // namespace

std::span<const Family> sweep_families() { return kFamilies; }

std::span<const std::string_view> key_cycles() { return kAnyKey; }

}  // namespace winnow::bench
