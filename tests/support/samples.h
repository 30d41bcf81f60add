// Values of every type, in each of its forms. A new type adds a line to samples().
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "support/test_server.h"

namespace winnow::test {

struct Sample {
  std::string name;
  // They make the key "k".
  std::vector<Words> commands;
  // It reads "k", and shows its content.
  Words query;
};

std::vector<Sample> samples();

// The start of each chunk of DUMP's payload, and the end of the last.
std::vector<size_t> chunk_bounds(const std::string& payload);

}  // namespace winnow::test
