// What the server's command table says of its commands.
#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "link/link.h"

namespace winnow::cli {

class Manual {
 public:
  explicit Manual(Link& link);

  // For a command, a start of its name, or "@group". For nothing, the groups.
  std::string help(std::string_view topic) const;
  // The words that may follow `line` and start with `start`.
  std::vector<std::string> completions(std::string_view line, std::string_view start) const;

 private:
  struct Page {
    std::string syntax;
    std::string summary;
    std::string group;
    // Its options and subcommands.
    std::set<std::string> words;
  };

  void add_pages(const Reply& commands);

  // By name, in upper case. A subcommand is "CLIENT LIST".
  std::map<std::string, Page> pages_;
};

}  // namespace winnow::cli
