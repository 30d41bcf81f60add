// What the programs share of reading their flags.
#pragma once

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <optional>

#include "base/text.h"

namespace winnow {

// Gives the exit status if the program is to end: after --help, or a mistake, which it has printed.
inline std::optional<int> parse_command_line(CLI::App& app, int argc, const char* const* argv) {
  app.failure_message([](const CLI::App*, const CLI::Error& error) {
    return fmt::format("{}\nRun with --help for more information.\n", printable(error.what()));
  });
  try {
    app.parse(argc, argv);
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 1;
  }
}

}  // namespace winnow
