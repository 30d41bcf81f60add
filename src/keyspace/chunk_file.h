// An exported value: a file of its chunks in a row, as DUMP gives them.
#pragma once

#include <filesystem>

#include "keyspace/chunks.h"

namespace winnow {

// Passes on one intact chunk at a time. Errors name the path and the cause.
Status read_chunk_file(const std::filesystem::path& path, const TakeChunk& take);

}  // namespace winnow
