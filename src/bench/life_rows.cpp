#include <atomic>
#include <boost/asio/connect.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/read.hpp>
#include <boost/asio/write.hpp>
#include <chrono>
#include <future>
#include <memory>
#include <thread>

#include "base/clock.h"
#include "bench/rows.h"

namespace winnow::bench {
namespace {

constexpr uint64_t kMillion = 1'000'000;
constexpr uint64_t kBatch = 100;
constexpr Traffic kRoundTrips{.connections = 8, .pipeline = 1};

// Commands of `head` and then kBatch items each.
Script batches(std::initializer_list<std::string_view> head, uint64_t first, uint64_t count) {
  Script script;
  for (uint64_t item = first; item < first + count;) {
    script.begin(head.size() + kBatch);
    for (const std::string_view word : head) script.word(word);
    for (const uint64_t end = item + kBatch; item < end; ++item) script.word(item_name(item, 13));
  }
  return script;
}

// The latencies of `script` from just before event() until just after it.
std::vector<float> latencies_around(const Target& target, const Script& script,
                                    const std::function<void()>& event) {
  constexpr std::chrono::milliseconds kMargin{20};
  std::atomic<bool> is_over = false;
  auto happening = std::async(std::launch::async, [&] {
    const std::shared_ptr<void> ends_load(nullptr, [&](void*) { is_over = true; });
    std::this_thread::sleep_for(kMargin);
    event();
    std::this_thread::sleep_for(kMargin);
  });
  Timing timing = target.play(script, kRoundTrips, &is_over);
  happening.get();
  return std::move(timing.latency_micros);
}

Figures beside_usual(const Target& target, const Script& script,
                     const std::function<void()>& event) {
  const std::vector<float> usual = latencies_around(target, script, [] {});
  const std::vector<float> during = latencies_around(target, script, event);
  return {{"usual_p99_ms", quantile(usual, 0.99) / 1000},
          {"p99_ms", quantile(during, 0.99) / 1000},
          {"longest_ms", std::ranges::max(during) / 1000}};
}

// The two commands take turns on `items`. The ratio is that of their speeds.
Row beside_command(const Plan& plan, const std::string& name, uint64_t items,
                   std::initializer_list<std::string_view> head,
                   std::initializer_list<std::string_view> usual_head) {
  const Target& target = plan.targets.front();
  const uint64_t slice = plan.scaled(4 * kMillion);
  std::vector<double> nanos;
  std::vector<double> ratios;
  for (uint64_t first = 0; first < items; first += slice) {
    const auto time = [&](auto words) { return target.play(batches(words, first, slice)).seconds; };
    const bool goes_first = nanos.size() % 2 == 0;
    const double earlier = time(goes_first ? head : usual_head);
    const double later = time(goes_first ? usual_head : head);
    nanos.push_back((goes_first ? earlier : later) * 1e9 / static_cast<double>(slice));
    ratios.push_back(goes_first ? later / earlier : earlier / later);
  }
  return {name, {{"ns_per_item", median(nanos)}, {"share_of_speed", median(ratios)}}};
}

void run_rebuild_rows(const Plan& plan, Report& report) {
  const bool wants_begin = plan.wants("rebuild-begin");
  const bool wants_backfill = plan.wants("rebuild-backfill");
  const bool wants_commit = plan.wants("rebuild-commit");
  const bool wants_check = plan.wants("rebuild-check");
  if (!wants_begin && !wants_backfill && !wants_commit && !wants_check) return;
  const Target& target = plan.targets.front();
  const uint64_t items = plan.scaled(100 * kMillion);
  const Dataset dataset{.keys = 2, .capacity = items + (items / 20)};
  const std::string key = key_name(dataset, 0);
  create_dataset(target, dataset);
  sweep_items(target, {}, Operation::Action::kAdd, 0, items);
  target.call({"FILTER.COMPLETE", key});
  const Script reads = batches({"FILTER.CHECK", key}, items - (items / 20), items / 10);

  std::string version;
  Row begin{"rebuild-begin", beside_usual(target, reads, [&] {
              version = fmt::to_string(
                  target.integer({"FILTER.BEGIN", key, "WATERMARK", "1", "SEED", "7"}));
            })};
  if (wants_begin) report.add(std::move(begin));

  Row backfill = beside_command(plan, "rebuild-backfill", items,
                                {"FILTER.BACKFILL", key, version, "WATERMARK", "1", "ITEMS"},
                                {"BF.MADD", key_name(dataset, 1)});
  backfill.goal = "0.8 of BF.MADD's speed";
  backfill.meets_goal = backfill.figures[1].second >= 0.8;
  if (wants_backfill) report.add(std::move(backfill));

  Row commit{"rebuild-commit",
             beside_usual(target, reads, [&] { target.call({"FILTER.COMMIT", key, version}); })};
  commit.goal = "p99 within 2 ms of the usual";
  commit.meets_goal = commit.figures[1].second < commit.figures[0].second + 2;
  if (wants_commit) report.add(std::move(commit));

  if (wants_check)
    report.add(beside_command(plan, "rebuild-check", items / 2, {"FILTER.CHECK", key},
                              {"BF.MEXISTS", key}));
  remove_dataset(target, dataset);
}

// Gives the size of the answer.
double scrape(const std::string& address) {
  const size_t colon = address.rfind(':');
  namespace asio = boost::asio;
  asio::io_context context;
  asio::ip::tcp::socket socket(context);
  asio::connect(socket, asio::ip::tcp::resolver(context).resolve(address.substr(0, colon),
                                                                 address.substr(colon + 1)));
  asio::write(socket, asio::buffer(std::string_view("GET /metrics HTTP/1.0\r\n\r\n")));
  std::string answer;
  boost::system::error_code at_end;
  asio::read(socket, asio::dynamic_buffer(answer), at_end);
  if (!answer.starts_with("HTTP/1.1 200")) throw std::runtime_error(address + " gave no metrics");
  return static_cast<double>(answer.size());
}

Row scrape_row(const Plan& plan, const std::string& address) {
  const Target& target = plan.targets.front();
  const Workload writes{
      .name = "scrape",
      .command = "BF.ADD",
      .dataset = {.keys = plan.scaled(100'000), .preloaded = plan.scaled(5 * kMillion)},
      .items_per_round = plan.scaled(kMillion)};
  create_dataset(target, writes.dataset);
  double bytes = 0;
  std::vector<double> millis;
  for (uint64_t round = 0; round < plan.rounds; ++round) {
    const int64_t start = steady_nanos();
    bytes = scrape(address);
    millis.push_back(static_cast<double>(steady_nanos() - start) / kNanosPerMilli);
  }
  Row row{"scrape", beside_usual(target, build_round(writes, 0), [&] { scrape(address); })};
  row.figures.insert(row.figures.begin(), {{"scrape_ms", median(millis)}, {"kb", bytes / 1000}});
  row.goal = "200 ms";
  row.meets_goal = median(millis) < 200;
  remove_dataset(target, writes.dataset);
  return row;
}

}  // namespace

void run_life_rows(const Plan& plan, const std::string& metrics_address, Report& report) {
  run_rebuild_rows(plan, report);
  if (!plan.wants("scrape")) return;
  if (metrics_address.empty()) {
    std::cerr << "scrape is left out: it needs --metrics\n";
  } else {
    report.add(scrape_row(plan, metrics_address));
  }
}

}  // namespace winnow::bench
