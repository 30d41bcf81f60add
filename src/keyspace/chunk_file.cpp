#include "keyspace/chunk_file.h"

#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <string>
#include <system_error>

#include "base/text.h"

namespace winnow {
namespace {

// A wrong size takes no more memory than the file has bytes.
void read_up_to(std::ifstream& file, uint64_t size, std::string& bytes) {
  while (file && bytes.size() < size) {
    const size_t start = bytes.size();
    bytes.resize(start + std::min(size - start, 2 * Value::kMaxPieceBytes));
    file.read(&bytes[start], static_cast<std::streamsize>(bytes.size() - start));
    bytes.resize(start + static_cast<size_t>(file.gcount()));
  }
}

Status read_chunks(std::ifstream& file, const TakeChunk& take) {
  std::string chunk;
  for (bool is_first = true;; is_first = false, chunk.clear()) {
    read_up_to(file, kChunkHeadBytes, chunk);
    if (!file.is_open() || file.bad()) return Error{std::generic_category().message(errno)};
    if (chunk.empty() && !is_first) return {};
    const uint64_t size = chunk_size(chunk);
    if (size == 0 && is_first) return Error{"it is no export of Winnow's"};
    read_up_to(file, size, chunk);
    if (!chunks_are_intact(chunk)) return Error{"it is damaged or cut short"};
    if (const Status taken = take(chunk); !taken) return taken;
  }
}

}  // namespace

Status read_chunk_file(const std::filesystem::path& path, const TakeChunk& take) {
  std::ifstream file(path, std::ios::binary);
  const Status read = read_chunks(file, take);
  return read ? read : Error{fmt::format("{}: {}", printable(path.native()), read.error().message)};
}

}  // namespace winnow
