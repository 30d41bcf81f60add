// The three ways to send commands. Each gives whether no reply held an error.
#pragma once

#include <string>
#include <vector>

#include "cli/channel.h"
#include "cli/output.h"

namespace winnow::cli {

bool run_command(Channel& channel, const std::vector<std::string>& words, Format format);
// Those of standard input, one a line, in pipelines.
bool run_script(Channel& channel, Format format);
// With line editing. It connects again after a failure.
bool run_prompt(const Address& address, Format format);

}  // namespace winnow::cli
