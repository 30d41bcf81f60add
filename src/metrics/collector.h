// The server's figures as Prometheus series. They are read when scraped, so serving pays nothing.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "command/server_state.h"
#include "metrics/survey.h"

namespace winnow {

// One thread uses it at a time.
class Collector {
 public:
  explicit Collector(ServerState& server) : server_(server) {}

  // In the text exposition format.
  std::string scrape();

 private:
  void steady_summed_counters(Survey& survey);

  ServerState& server_;
  // As it was taken.
  Survey last_survey_;
  // By a type's id, its sum as it was last exported.
  std::map<uint8_t, Instance> exported_sums_;
};

}  // namespace winnow
