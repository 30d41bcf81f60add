#include "support/samples.h"

#include "keyspace/chunks.h"
#include "support/filter_kinds.h"

namespace winnow::test {

std::vector<Sample> samples() {
  const Words get{"GET", "k"};
  const Words mexists = with_items({"BF.MEXISTS", "k"}, "i", 0, 1000);
  const Words madd = with_items({"BF.MADD", "k"}, "i", 0, 350);
  const auto cf_insert = [](uint64_t count) {
    return with_items({"CF.INSERT", "k", "ITEMS"}, "i", 0, count);
  };
  const Words cms_query = with_items({"CMS.QUERY", "k"}, "i", 0, 100);
  const Words cms_incrby = with_increments({"CMS.INCRBY", "k"}, "i", 0, 60, 700);
  const Words pfreserve{"PFRESERVE", "k", "PRECISION", "14"};
  const Words topk_list{"TOPK.LIST", "k", "WITHCOUNT"};
  const Words quantiles{"TDIGEST.QUANTILE", "k", "0", "0.01", "0.3", "0.999", "1"};
  const auto pfadd = [](uint64_t first, uint64_t end) {
    return with_items({"PFADD", "k"}, "i", first, end);
  };
  const auto tdigest_add = [](uint64_t first, uint64_t end) {
    return with_items({"TDIGEST.ADD", "k"}, "", first, end);
  };
  const Words zrange{"ZRANGE", "k", "0", "-1", "WITHSCORES"};
  const auto zadd = [](uint64_t count) {
    Words words{"ZADD", "k"};
    for (uint64_t i = 0; i < count; ++i)
      words.insert(words.end(), {std::to_string(i % 7), "i" + std::to_string(i)});
    return words;
  };
  return {
      {"zset_small",
       {zadd(20),
        {"ZREM", "k", "i3"},
        {"ZPOPMAX", "k", "3"},
        {"ZPEXPIREAT", "k", "9000000000000", "MEMBERS", "1", "i1"},
        {"ZINCRBY", "k", "-inf", std::string(130, 'x')}},
       zrange},
      {"zset_sharded",
       {{"ZRESERVE", "k", "SHARDS", "3"}, zadd(20), {"ZREMRANGEBYSCORE", "k", "2", "3"}},
       zrange},
      {"zset_large", {zadd(40'000)}, zrange},
      {"vmap_trimmed",
       {{"VMAP.PUT", "k", "a", "1"},
        {"VMAP.PUT", "k", "", ""},
        {"VMAP.PUT", "k", "a", "2", "VERSION", "300"},
        {"VMAP.DEL", "k", ""},
        {"VMAP.TRIM", "k", "300"}},
       {"VMAP.RANGE", "k", "-", "+", "SINCE", "300"}},
      {"trie_nested",
       {{"TRIE.SET", "k", "ab", "1"},
        {"TRIE.SET", "k", "", "2"},
        {"TRIE.SET", "k", "a", ""},
        {"TRIE.SET", "k", "b", "4"},
        {"TRIE.DEL", "k", "b"}},
       {"TRIE.PREFIX", "k", "", "WITHVALUES"}},
      {"string_empty", {{"SET", "k", ""}}, get},
      {"string_short", {{"SET", "k", std::string("a\0\r\n", 4)}}, get},
      {"string_long", {{"SET", "k", std::string((2U << 20U) + 1, 'x')}}, get},
      {"bloom_grown", {madd}, mexists},
      {"bloom_full",
       {{"BF.RESERVE", "k", "1e-5", "40", "NONSCALING", "SHARDS", "3"}, madd},
       mexists},
      {"bloom_large", {{"BF.RESERVE", "k", "0.001", "3000000", "SEED", "7"}, madd}, mexists},
      {"bloom_merged",
       {{"BF.RESERVE", "k", "0.1", "50"},
        with_items({"BF.MADD", "j"}, "i", 0, 200),
        {"BF.MERGE", "k", "1", "j"},
        {"DEL", "j"},
        madd},
       mexists},
      {"window_grown", {{"BF.RESERVE", "k", "0.01", "100", "WINDOW", "100000000"}, madd}, mexists},
      {"cuckoo_grown",
       {{"CF.RESERVE", "k", "100"},
        cf_insert(350),
        cf_insert(5),
        cf_insert(5),
        cf_insert(5),
        {"CF.DEL", "k", "i1"},
        {"CF.COMPACT", "k"},
        cf_insert(9)},
       with_items({"CF.MEXISTS", "k"}, "i", 0, 1000)},
      {"cuckoo_large",
       {{"CF.RESERVE", "k", "2000000"}, cf_insert(350)},
       with_items({"CF.MEXISTS", "k"}, "i", 0, 1000)},
      {"counting_grown",
       {{"CBF.ADD", "k", "x"}, {"CBF.DEL", "k", "x"}, with_items({"CBF.MADD", "k"}, "i", 0, 200)},
       with_items({"CBF.MEXISTS", "k"}, "i", 0, 1000)},
      {"range_grown",
       {with_items({"RF.ADD", "k"}, "", 0, 350)},
       with_items({"RF.MEXISTS", "k"}, "", 0, 1000)},
      {"range_strings",
       {{"RF.RESERVE", "k", "0.01", "50", "PREFIXLEN", "3"},
        with_items({"RF.ADD", "k"}, "i", 0, 100)},
       with_items({"RF.MEXISTS", "k"}, "i", 0, 1000)},
      {"bloom_rebuilding",
       {{"BF.ADD", "k", "x"},
        {"FILTER.BEGIN", "k", "WATERMARK", "900", "TYPE", "cuckoo"},
        {"FILTER.COMPLETE", "k"},
        with_items({"FILTER.BACKFILL", "k", "2", "WATERMARK", "300", "ITEMS"}, "i", 0, 200),
        madd},
       mexists},
      {"counting_rebuilt",
       {{"FILTER.BEGIN", "k", "WATERMARK", "0"},
        {"FILTER.ABORT", "k", "2"},
        {"FILTER.BEGIN", "k", "WATERMARK", "0", "TYPE", "counting"},
        {"FILTER.COMMIT", "k", "3"},
        madd,
        {"FILTER.DEL", "k", "3", "i1"}},
       mexists},
      {"imported_grown", foreign_filter("k", 144), mexists},
      {"imported_large", foreign_filter("k", 2'500'000), mexists},
      {"cms_wide",
       {{"CMS.INITBYDIM", "k", "20", "3"},
        cms_incrby,
        {"CMS.INCRBY", "k", "i1", "5000000000", "i2", "40000"},
        cms_incrby},
       cms_query},
      {"cms_merged",
       {{"CMS.INITBYDIM", "k", "20", "4", "SEED", "7"},
        {"CMS.INITBYDIM", "j", "20", "4", "SEED", "7"},
        with_increments({"CMS.INCRBY", "j"}, "i", 0, 9, 9000),
        {"CMS.MERGE", "k", "2", "j", "j", "WEIGHTS", "9", "2"},
        {"DEL", "j"},
        cms_incrby},
       cms_query},
      {"cms_large", {{"CMS.INITBYDIM", "k", "100000", "5"}, cms_incrby}, cms_query},
      {"hll_sparse", {pfreserve, pfadd(0, 20), pfadd(10, 90)}, {"PFCOUNT", "k"}},
      {"hll_dense", {pfreserve, pfadd(0, 20), pfadd(10, 9000)}, {"PFCOUNT", "k"}},
      {"hll_folded",
       {{"PFRESERVE", "j", "PRECISION", "7"},
        pfreserve,
        pfadd(0, 300),
        {"PFMERGE", "k", "j"},
        {"DEL", "j"},
        pfadd(300, 400)},
       {"PFCOUNT", "k"}},
      {"topk_narrow",
       {{"TOPK.RESERVE", "k", "6", "3", "2", "0.8"},
        with_increments({"TOPK.INCRBY", "k"}, "a name that needs the heap ", 0, 9, 3),
        with_items({"TOPK.ADD", "k"}, "i", 0, 40),
        with_increments({"TOPK.INCRBY", "k"}, "i", 7, 10, 5)},
       topk_list},
      {"topk_large",
       {{"TOPK.RESERVE", "k", "3000"},
        with_items({"TOPK.ADD", "k"}, std::string(400, 'i'), 0, 4000)},
       topk_list},
      {"tdigest_exact",
       {{"TDIGEST.CREATE", "k"}, tdigest_add(5, 20), tdigest_add(0, 9)},
       quantiles},
      {"tdigest_compressed",
       {{"TDIGEST.CREATE", "k", "COMPRESSION", "10"},
        tdigest_add(0, 5),
        {"TDIGEST.RESET", "k"},
        tdigest_add(0, 300),
        tdigest_add(7, 20),
        {"TDIGEST.MERGE", "k", "1", "k"},
        tdigest_add(1, 4)},
       quantiles},
  };
}

std::vector<size_t> chunk_bounds(const std::string& payload) {
  std::vector<size_t> bounds{0};
  while (bounds.back() < payload.size())
    bounds.push_back(bounds.back() + chunk_size(std::string_view(payload).substr(bounds.back())));
  return bounds;
}

}  // namespace winnow::test
