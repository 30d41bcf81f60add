// A value that arrives in several commands. It is built under a name of its own, so that nobody
// sees a part of it, and that name expires if the program dies.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "cli/router.h"

namespace winnow::cli {

class Staging {
 public:
  // `key` is the name that it is to have in the end.
  Staging(Router& router, std::string key);
  Staging(const Staging&) = delete;
  Staging& operator=(const Staging&) = delete;
  // Removes what was not published.
  ~Staging();

  // The command gets the staged key, and then `rest`. A refusal may be thrown by a later call.
  void write(std::string_view command, Words rest);
  // Reads the replies so far.
  void settle();
  // False if the key exists and is not to be replaced. A `deadline` of 0 is none.
  bool publish(bool replaces, int64_t deadline = 0);

 private:
  Router& router_;
  std::string final_key_;
  // In the same slot.
  std::string key_;
  size_t unread_replies_ = 0;
  bool is_written_ = false;
};

// Calls take(iterator, chunk) for each chunk that SCANDUMP gives.
template <class LinkOrRouter, class Take>
void for_each_dumped_chunk(LinkOrRouter& link, std::string_view command, const std::string& key,
                           Take take) {
  for (std::string iterator = "0";;) {
    const Reply step = link.call({command, key, iterator});
    iterator = step.elements.at(0).text;
    if (iterator == "0") return;
    take(iterator, step.elements.at(1).text);
  }
}

}  // namespace winnow::cli
