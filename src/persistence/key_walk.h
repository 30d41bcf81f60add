// Turns a keyspace into records, a bounded step at a time, while it serves.
//
// It saves the values that existed when it began, under the names that they then had. Their
// contents are from any time since, and one that is removed before its turn is left out. Replaying
// changes() over them gives the exact keyspace, because records state results. What is created
// later is only in changes().
//
// One walk runs at a time, and must reach its end before the next begins.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "keyspace/key_access.h"

namespace winnow {

class KeyWalk {
 public:
  explicit KeyWalk(Keyspace& keyspace);

  Journal::Reader& changes() { return *changes_; }
  // Appends about a piece's worth, or less. False at the end.
  bool save_some(std::string& out) { return step(&out); }
  // The same steps with nothing saved, to end a walk that has failed.
  bool skip_some() { return step(nullptr); }

 private:
  struct Followed {
    std::string origin;
    // Empty until the first step. For a string, an offset.
    std::optional<Value::Cursor> cursor = {};
    Value::Bookmark bookmark = {};
  };

  bool step(std::string* out);
  void scan(std::string* out);
  // Each gives whether the followed key is finished.
  bool follow(std::string* out);
  bool save_part(const Entry& entry, Deadline deadline, std::string& out);

  Keyspace& keyspace_;
  std::optional<Journal::Reader> changes_;
  std::optional<uint64_t> scan_cursor_ = 0;
  std::optional<Followed> followed_;
};

}  // namespace winnow
