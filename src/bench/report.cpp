#include "bench/report.h"

#include <fmt/format.h>

#include <iostream>
#include <nlohmann/json.hpp>

namespace winnow::bench {
namespace {

using Json = nlohmann::ordered_json;

std::string as_text(const Figures& figures) {
  std::string text;
  for (const auto& [name, value] : figures) {
    text +=
        fmt::format("  {} {}", name,
                    value >= 1000 ? fmt::format("{:.0f}", value) : fmt::format("{:.4g}", value));
  }
  return text;
}

}  // namespace

void Report::add(Row row) {
  if (!as_json_) {
    std::cout << row.name;
    if (row.ratio) std::cout << fmt::format("  {:.2f}x", *row.ratio);
    if (!row.goal.empty())
      std::cout << fmt::format("  goal {}: {}", row.goal, row.meets_goal ? "met" : "SHORT");
    std::cout << "\n  this" << as_text(row.figures) << '\n';
    if (!row.peer_address.empty()) {
      std::cout << "  peer" << as_text(row.peer_figures) << "  (" << row.peer_address << ")\n";
    }
    std::cout.flush();
  }
  rows_.push_back(std::move(row));
}

void Report::finish() const {
  if (!as_json_) return;
  Json all = Json::array();
  for (const Row& row : rows_) {
    Json& json = all.emplace_back(Json{{"row", row.name}});
    for (const auto& [name, value] : row.figures) json["this"][name] = value;
    for (const auto& [name, value] : row.peer_figures) json["peer"][name] = value;
    if (!row.peer_address.empty()) json["peer"]["address"] = row.peer_address;
    if (row.ratio) json["ratio"] = *row.ratio;
    if (row.goal.empty()) continue;
    json["goal"] = row.goal;
    json["meets_goal"] = row.meets_goal;
  }
  std::cout << all.dump(2) << '\n';
}

}  // namespace winnow::bench
