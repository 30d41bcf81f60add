// A value that arrives in several commands. It is built under a name of its own, so that nobody
// sees a part of it, and that name expires if the program dies.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "link/link.h"

namespace winnow::cli {

class Staging {
 public:
  explicit Staging(Link& link);
  Staging(const Staging&) = delete;
  Staging& operator=(const Staging&) = delete;
  // Removes what was not published.
  ~Staging();

  // The command gets the staged key, and then `rest`. A refusal may be thrown by a later call.
  void write(std::string_view command, Words rest);
  // Reads the replies so far.
  void settle();
  const std::string& key() const { return key_; }
  // False if the key exists and is not to be replaced. A `deadline` of 0 is none.
  bool publish(const std::string& key, bool replaces, int64_t deadline = 0);

 private:
  Link& link_;
  std::string key_;
  size_t unread_replies_ = 0;
  bool is_written_ = false;
};

// Calls take(iterator, chunk) for each chunk that SCANDUMP gives.
template <class Take>
void for_each_dumped_chunk(Link& link, std::string_view command, const std::string& key,
                           Take take) {
  for (std::string iterator = "0";;) {
    const Reply step = link.call({command, key, iterator});
    iterator = step.elements.at(0).text;
    if (iterator == "0") return;
    take(iterator, step.elements.at(1).text);
  }
}

}  // namespace winnow::cli
