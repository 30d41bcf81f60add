// Turns a keyspace into records, a bounded step at a time, while it serves.
//
// It saves the values that existed when it began, under the names that they then had. Their
// contents are from any time since, and one that is removed before its turn is left out. Replaying
// changes() over them gives the exact keyspace, because records state results. What is created
// later is only in changes().
//
// One walk runs at a time, and must reach its end before the next begins. One that begins during an
// import is vetoed at once, since a value that is half loaded cannot be saved.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "keyspace/key_access.h"

namespace winnow {

class KeyWalk {
 public:
  explicit KeyWalk(Keyspace& keyspace) : KeyWalk(keyspace, nullptr) {}
  // With `slots`, it saves only their keys, and has no changes(): they are the log from start() on.
  KeyWalk(Keyspace& keyspace, const SlotSet* slots);

  uint64_t start() const { return start_; }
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

  bool wants(std::string_view name) const { return slots_ == nullptr || (*slots_)[slot_of(name)]; }
  bool step(std::string* out);
  void scan(std::string* out);
  // Each gives whether the followed key is finished.
  bool follow(std::string* out);
  bool save_part(const Entry& entry, Deadline deadline, std::string& out);

  Keyspace& keyspace_;
  const SlotSet* slots_;
  uint64_t start_ = 0;
  // Until it is saved.
  std::optional<Ledger> ledger_;
  std::optional<Journal::Reader> changes_;
  std::optional<uint64_t> scan_cursor_ = 0;
  std::optional<Followed> followed_;
};

}  // namespace winnow
