// Moves keys to newly allocated memory, so that the heap can close the gaps between them.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "keyspace/keyspace.h"

namespace winnow {

// No client can tell that a key has moved, and the journal gets nothing.
class Renewal {
 public:
  explicit Renewal(Keyspace& keyspace) : keyspace_(keyspace) {}

  // Takes a few hundred small keys, or a part of a large one. False when a pass over all keys has
  // ended; the next call starts another.
  bool step();

 private:
  void renew_small_keys();
  void renew_part_of_large_key();

  Keyspace& keyspace_;
  uint64_t scan_cursor_ = 0;
  // Those that the last scan met. The last one is under way.
  std::vector<std::string> large_keys_;
  Value::Cursor cursor_ = Value::kFirstPiece;
  Value::Bookmark bookmark_;
};

}  // namespace winnow
