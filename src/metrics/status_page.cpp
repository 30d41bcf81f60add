#include "metrics/status_page.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <iterator>
#include <span>
#include <tuple>
#include <vector>

#include "base/text.h"
#include "metrics/html.h"
#include "metrics/survey.h"

namespace winnow {
namespace {

using enum Figure;
using html::bar;
using html::count;
using html::percent;

struct ConcernText {
  std::string_view tone;
  std::string_view name;
  std::string_view advice;
};

// In the order of Concern.
constexpr auto kConcernTexts = std::to_array<ConcernText>({
    {"bad", "degraded", "It may lack an add, so every query goes to the source until a rebuild."},
    {"bad", "rebuild spoiled",
     "The next version lacks an add. Abort the rebuild, and begin again."},
    {"bad", "error above promise",
     "Too many absent items pass. Rebuild it if rows were deleted, or if it is not complete."},
    {"warn", "rebuild stalled", "Nothing has been backfilled for 10 minutes. Resume or abort it."},
    {"warn", "over capacity",
     "It is full, so adds make it slower or are refused. Rebuild it with more capacity."},
    {"warn", "heights skewed", "Its skip list is out of shape. Run VALIDATE, and copy it anew."},
    {"warn", "near capacity", "Plan a rebuild with more capacity."},
    {"busy", "rebuilding", ""},
});
static_assert(kConcernTexts.size() == kConcerns);

const ConcernText& text_of(Concern concern) { return kConcernTexts[static_cast<size_t>(concern)]; }

std::string_view tone_if(const Instance& instance, Concern concern) {
  return instance.has(concern) ? text_of(concern).tone : "";
}

std::string key_of(const Instance& instance) {
  if (instance.label == kRestLabel)
    return fmt::format("<small>{} more, summed</small>", count(instance[kInstances]));
  // The element keeps a right-to-left mark in a name from turning the rest of the row.
  return "<bdi>" + html::escaped(instance.label) + "</bdi>";
}

std::string type_of(const Instance& instance) { return std::string(instance.type->name); }
std::string items_of(const Instance& instance) { return count(instance[kItems]); }
std::string memory_of(const Instance& instance) { return html::size(instance[kMemoryBytes]); }

std::string state_of(const Instance& filter) {
  if (filter.state.empty()) return {};
  const std::string_view tone = filter[kComplete] != 0 ? "good" : "soft";
  return fmt::format("{} <small>v{:.0f}</small>",
                     html::badge(filter.has(Concern::kDegraded) ? "bad" : tone, filter.state),
                     filter[kVersion]);
}

std::string fill_of(const Instance& filter) {
  if (!filter.has(kReservedCapacity)) return {};
  const double fill = filter[kReservedFillRatio];
  const bool is_tight = filter.has(Concern::kOverCapacity) || filter.has(Concern::kNearCapacity);
  return bar(fill, is_tight ? "warn" : "",
             fmt::format("{:.0f}% <small>of {}</small>", std::floor(100 * fill),
                         count(filter[kReservedCapacity])));
}

// What was measured, once a false positive was reported; before that, what is expected.
std::string error_of(const Instance& filter) {
  if (!filter.has(kTargetError)) return {};
  const bool is_measured = filter[kMeasuredError] != 0 && !filter.has(Concern::kDegraded);
  const double error = filter[is_measured ? kMeasuredError : kEstimatedError];
  const bool is_bad = filter.has(Concern::kDegraded) || filter.has(Concern::kErrorTooHigh);
  return bar(error / filter[kTargetError], is_bad ? "bad" : "",
             fmt::format("{} <small>{}, promised {}</small>", percent(error),
                         is_measured ? "measured" : "expected", percent(filter[kTargetError])));
}

std::string filtered_of(const Instance& filter) {
  if (filter[kQueries] == 0) return "<small>no queries</small>";
  const double share = filter[kFiltered] / filter[kQueries];
  return bar(share, "good",
             fmt::format("{} <small>of {}</small>", percent(share), count(filter[kQueries])));
}

std::string rebuild_of(const Instance& filter) {
  if (filter.rebuild_state.empty()) return {};
  std::string_view tone = tone_if(filter, Concern::kRebuildSpoiled);
  if (tone.empty()) tone = filter.has(Concern::kRebuildStalled) ? "warn" : "busy";
  return bar(
      filter[kRebuildProgress], tone,
      fmt::format("{:.0f}% <small>v{:.0f}, {}</small>", std::floor(100 * filter[kRebuildProgress]),
                  filter[kRebuildVersion], html::duration(filter[kRebuildSeconds])));
}

// On a log scale, a sound list's bars fall by equal steps.
std::string heights_of(const Instance& list) {
  if (list.heights.size == 0) return {};
  const double top = std::log2(2 + static_cast<double>(std::ranges::max(list.heights.counts())));
  std::string bars;
  std::vector<std::string> counts;
  for (const uint64_t items : list.heights.counts()) {
    bars += fmt::format(R"(<i style="height:{:.0f}%"></i>)",
                        100 * std::log2(1 + static_cast<double>(items)) / top);
    counts.push_back(count(static_cast<double>(items)));
  }
  return fmt::format(R"(<span class="heights {}">{}</span>{})",
                     list.has(Concern::kHeightsSkewed) ? "warn" : "soft", bars,
                     fmt::join(counts, " / "));
}

template <Figure kFigure>
std::string count_if_any(const Instance& instance) {
  return instance.has(kFigure) ? count(instance[kFigure]) : "";
}

std::string concerns_of(const Instance& instance) {
  std::string badges;
  for (size_t i = 0; i < kConcerns; ++i) {
    if (instance.has(static_cast<Concern>(i)))
      badges += html::badge(kConcernTexts[i].tone, kConcernTexts[i].name) + ' ';
  }
  return badges;
}

std::string advice_of(const Instance& instance) {
  return std::string(text_of(instance.gravest_concern()).advice);
}

struct Column {
  std::string_view title;
  std::string (*cell)(const Instance&);
  std::string_view css_class = {};
};

constexpr Column kKey{"Key", key_of, "key"};
constexpr Column kType{"Type", type_of};
constexpr Column kItemCount{"Items", items_of, "number"};
constexpr Column kMemory{"Memory", memory_of, "number"};

constexpr auto kAttentionColumns = std::to_array<Column>(
    {kKey, kType, {"Concern", concerns_of}, {"What to do", advice_of, "text"}});
constexpr auto kFilterColumns = std::to_array<Column>({kKey,
                                                       kType,
                                                       {"State", state_of},
                                                       kItemCount,
                                                       {"Fill", fill_of},
                                                       {"Error", error_of},
                                                       {"Queries filtered", filtered_of},
                                                       {"Rebuild", rebuild_of},
                                                       kMemory});
constexpr auto kSketchColumns = std::to_array<Column>(
    {kKey, kType, kItemCount, {"Error bound", count_if_any<kErrorBound>, "number"}, kMemory});
constexpr auto kOrderedColumns =
    std::to_array<Column>({kKey,
                           kType,
                           kItemCount,
                           {"Items by height", heights_of},
                           {"Comparisons, p99", count_if_any<kSearchPathP99>, "number"},
                           kMemory});

class Page {
 public:
  template <class... Args>
  void write(fmt::format_string<Args...> format, Args&&... args) {
    fmt::format_to(std::back_inserter(text_), format, std::forward<Args>(args)...);
  }
  std::string take() { return std::move(text_); }

  void table(std::span<const Column> columns, std::span<const Instance* const> rows) {
    write("<section><table>\n<tr>");
    for (const Column& column : columns)
      write(R"(<th class="{}">{}</th>)", column.css_class == "number" ? "number" : "",
            column.title);
    for (const Instance* row : rows) {
      write("</tr>\n<tr>");
      for (const Column& column : columns)
        write(R"(<td class="{}">{}</td>)", column.css_class, column.cell(*row));
    }
    write("</tr>\n</table></section>\n");
  }

 private:
  std::string text_;
};

void write_head(const ServerState& server, std::string_view part_of_name, Page& page) {
  page.write(R"(<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>Winnow on port {}</title>
<style>{}</style>
</head>
<body>
<header><h1>Winnow</h1><span class="soft">{}, up {}</span> <a href="metrics">metrics</a>
<form><input type="search" name="key" value="{}" placeholder="Part of a key" aria-label="Part of a key">
<button>Find</button></form></header>
)",
             server.settings.port, html::style_sheet(), winnow_version(),
             html::duration(static_cast<double>(unix_millis() - server.started_at) / 1000),
             html::escaped(printable(part_of_name)));
}

std::string role_of(const replication::Replication::Figures& figures) {
  if (!figures.primary.empty())
    return "replica <small>of " + html::escaped(figures.primary) + "</small>";
  if (figures.replicas.empty()) return "primary";
  return fmt::format(
      "primary <small>{} of {} replicas in sync</small>",
      std::ranges::count_if(figures.replicas, [](const auto& one) { return one.is_in_sync; }),
      figures.replicas.size());
}

// Gives what is wrong with the server itself.
std::vector<std::string> write_server(ServerState& server, Page& page) {
  const auto used = static_cast<double>(server.keyspace.budget().used());
  const auto limit = static_cast<double>(server.settings.max_memory_bytes);
  const bool is_tight = limit != 0 && used > 0.9 * limit;
  const Storage::Figures storage = server.storage.figures();
  const auto replication = server.replication.figures();
  constexpr std::array kDurabilities{"always", "everysec", "none"};
  page.write(
      "<dl><div><dt>Memory<dd>{}</div><div><dt>Keys<dd>{}</div><div><dt>Connections<dd>{}</div>"
      "<div><dt>Role<dd>{}</div><div><dt>Durability<dd>{}</div><div><dt>Last "
      "snapshot<dd>{}</div></dl>\n",
      limit == 0 ? html::size(used)
                 : bar(used / limit, is_tight ? "warn" : "",
                       fmt::format("{} <small>of {}</small>", html::size(used), html::size(limit))),
      count(static_cast<double>(server.keyspace.size())), server.clients.size(),
      role_of(replication), kDurabilities[static_cast<size_t>(server.settings.durability)],
      storage.saved_at == 0
          ? "none"
          : html::duration(static_cast<double>(unix_millis() - storage.saved_at) / 1000) + " ago");

  std::vector<std::string> troubles;
  if (const Log* log = server.storage.log(); log != nullptr && log->health() != Log::Health::kSound)
    troubles.push_back("Writes are refused until the log can be written: " + log->complaint());
  if (!replication.serves_reads && !replication.is_up && !replication.is_taking_over)
    troubles.push_back("Commands on keys are refused: " + server.replication.refusal(false));
  for (const auto& replica : replication.replicas) {
    if (!replica.is_in_sync) troubles.push_back("Replica " + replica.address + " is out of sync.");
  }
  if (storage.last_save_failed) troubles.emplace_back("The last snapshot failed.");
  if (server.validator.failures() != 0) troubles.emplace_back("A value has failed VALIDATE.");
  if (is_tight) troubles.emplace_back("Memory is near maxmemory, where writes are refused.");
  return troubles;
}

void write_attention(const std::vector<std::string>& troubles, const Survey& survey, Page& page) {
  constexpr size_t kMaxRows = 12;
  std::vector<const Instance*> rows;
  for (const Instance& instance : survey.listed) {
    if (instance.gravest_concern() < Concern::kRebuilding && rows.size() < kMaxRows)
      rows.push_back(&instance);
  }
  std::string totals;
  for (size_t i = 0; i < static_cast<size_t>(Concern::kRebuilding); ++i) {
    if (survey.concerns[i] == 0) continue;
    const auto& [tone, name, advice] = kConcernTexts[i];
    totals += html::badge(tone, fmt::format("{} {}", count(static_cast<double>(survey.concerns[i])),
                                            name)) +
              ' ';
  }
  if (troubles.empty() && totals.empty())
    return page.write("<h2 class=\"good\">Nothing needs attention</h2>\n");
  page.write("<h2>Needs attention</h2>\n");
  for (const std::string& trouble : troubles)
    page.write("<p class=\"bad\">{}</p>\n", html::escaped(printable(trouble)));
  page.write("<p>{}{}</p>\n", totals,
             rows.size() == kMaxRows ? "<small>The gravest are below.</small>" : "");
  if (!rows.empty()) page.table(kAttentionColumns, rows);
}

struct Family {
  std::string_view name;
  std::string_view title;
  std::span<const Column> columns;
};

constexpr auto kFamilies =
    std::to_array<Family>({{"filter", "Filters", kFilterColumns},
                           {"sketch", "Sketches", kSketchColumns},
                           {"ordered", "Ordered structures", kOrderedColumns}});

// The urgent ones, then all others by size, and then the sums. Full filters can be legion, and
// would bury the large ones.
std::vector<const Instance*> rows_of(const Survey& survey, const Family& family) {
  std::vector<const Instance*> rows;
  for (const auto* some : {&survey.listed, &survey.rest}) {
    for (const Instance& instance : *some) {
      if (instance.type->family == family.name) rows.push_back(&instance);
    }
  }
  std::ranges::sort(rows, {}, [](const Instance* row) {
    return std::tuple(row->label == kRestLabel, std::min(urgency_of(*row), Concern::kOverCapacity),
                      -(*row)[kMemoryBytes], std::string_view(row->label));
  });
  return rows;
}

std::string count_of(std::span<const Instance* const> rows) {
  double instances = 0;
  for (const Instance* row : rows) instances += (*row)[kInstances];
  return count(instances);
}

void write_links(const Survey& survey, Page& page) {
  page.write("<nav>");
  for (const Family& family : kFamilies) {
    if (const auto rows = rows_of(survey, family); !rows.empty())
      page.write(R"(<a href="#{}">{} ({})</a> )", family.name, family.title, count_of(rows));
  }
  page.write("</nav>\n");
}

void write_instances(const Survey& survey, std::string_view part_of_name, Page& page) {
  if (survey.listed.empty() && survey.rest.empty()) {
    page.write("<p>{}</p>\n", part_of_name.empty()
                                  ? "There is no filter, sketch or ordered structure yet. "
                                    "<code>BF.RESERVE users 0.01 1000000</code> makes one."
                                  : "No filter, sketch or ordered structure has that in its name.");
  }
  for (const Family& family : kFamilies) {
    const auto rows = rows_of(survey, family);
    if (rows.empty()) continue;
    page.write("<h2 id=\"{}\">{}</h2>\n", family.name, family.title);
    page.table(family.columns, rows);
  }
}

}  // namespace

std::string status_page(ServerState& server, std::string_view part_of_name) {
  Page page;
  write_head(server, part_of_name, page);
  if (server.is_loading) {
    const LoadProgress& progress = server.storage.load_progress();
    page.write("<h2 class=\"busy\">Loading</h2>\n<p>{} of {}</p>\n",
               html::size(static_cast<double>(progress.loaded_bytes)),
               html::size(static_cast<double>(progress.total_bytes)));
  } else {
    const Survey survey =
        take_survey(server.keyspace, server.settings.metrics_max_instances, part_of_name);
    const std::vector<std::string> troubles = write_server(server, page);
    write_links(survey, page);
    write_attention(troubles, survey, page);
    write_instances(survey, part_of_name, page);
  }
  page.write("</body>\n</html>\n");
  return page.take();
}

}  // namespace winnow
