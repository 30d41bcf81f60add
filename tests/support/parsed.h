#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "resp/request_parser.h"

namespace winnow::resp {

inline constexpr ParseLimits kLimits{.max_arguments = 20000, .max_argument_bytes = 5000};

struct Parsed {
  std::vector<std::vector<std::string>> requests;
  std::string error;

  bool operator==(const Parsed&) const = default;
};

// Feeds the bytes `piece` at a time. Each input is an exact allocation, so that AddressSanitizer
// sees a read past its end.
inline Parsed parse_all(std::string_view bytes, size_t piece = SIZE_MAX,
                        ParseLimits limits = kLimits) {
  RequestParser parser;
  RequestBatch batch;
  Parsed parsed;
  std::string waiting;
  while (parsed.error.empty() && (!bytes.empty() || batch.is_full())) {
    waiting += bytes.substr(0, piece);
    bytes.remove_prefix(std::min(piece, bytes.size()));
    const std::vector<char> exact(waiting.begin(), waiting.end());
    parser.parse({exact.data(), exact.size()}, limits, batch);
    for (const Request& request : batch.requests()) {
      parsed.requests.emplace_back(request.args.begin(), request.args.end());
    }
    parsed.error = batch.error();
    waiting.erase(0, batch.consumed());
  }
  return parsed;
}

}  // namespace winnow::resp
