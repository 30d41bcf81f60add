#pragma once

#include "keyspace/value.h"

namespace winnow {

// Value::degrade, for a value that is charged to the budget. To mend itself it may drop some parts.
inline bool degrade_value(Value& value, MemoryBudget& budget) {
  const size_t bytes = value.memory_bytes();
  const bool shows_it = value.degrade();
  budget.release(bytes - value.memory_bytes());
  return shows_it;
}

}  // namespace winnow
