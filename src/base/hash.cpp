#include "winnow/hash.h"

#include "base/xxh3.h"

namespace winnow {

Hash128 hash_item(std::string_view item, uint64_t seed) { return xxh3_128(item, seed); }

}  // namespace winnow
