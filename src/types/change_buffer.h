#pragma once

#include <string>

#include "keyspace/value.h"

namespace winnow {

// An empty buffer for a change. It is valid until this thread's next call.
inline std::string& change_buffer() {
  thread_local std::string buffer;
  if (buffer.capacity() > Value::kMaxPieceBytes) std::string().swap(buffer);
  buffer.clear();
  return buffer;
}

}  // namespace winnow
