// The one serialisation: a key's content as a header chunk and then piece chunks, each bounded and
// checksummed. proto/chunks.md is its contract.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "keyspace/key_access.h"
#include "keyspace/value.h"

namespace winnow {

// Each appends one chunk. The second returns the next cursor, as Value::save_piece does.
void save_header_chunk(const Entry& entry, std::string& out);
Result<Value::Cursor> save_piece_chunk(const Entry& entry, Value::Cursor cursor,
                                       Value::Bookmark& bookmark, std::string& out);
void save_change_chunk(std::string_view change, std::string& out);
// Passes on all of the entry's chunks, one at a time.
using TakeChunk = std::function<Status(std::string_view chunk)>;
Status save_chunks(const Entry& entry, const TakeChunk& take);

// For a value that arrives a chunk at a time and is visible meanwhile.
Result<OwnedValue> load_header_chunk(std::string_view chunk, ValueTypes types,
                                     MemoryBudget& budget);
Result<std::string_view> piece_of_chunk(std::string_view chunk);

// Makes a value from a header of that format version.
Result<OwnedValue> start_value(const ValueType& type, uint8_t format_version, ByteReader header,
                               MemoryBudget& budget);

// A chunk starts with so many bytes, and they give its whole size. 0 if they start none.
inline constexpr size_t kChunkHeadBytes = 12;
uint64_t chunk_size(std::string_view head);

// Whether `chunks` is a row of whole chunks with sound checksums.
bool chunks_are_intact(std::string_view chunks);

// Builds an entry from chunks. Only finish() needs a lock, unless `budget` is the keyspace's.
class ChunkLoader {
 public:
  // A string that says it is longer than `max_string_bytes` is refused.
  ChunkLoader(std::string_view name, ValueTypes types, MemoryBudget& budget,
              uint64_t max_string_bytes)
      : name_(name), types_(types), budget_(budget), max_string_bytes_(max_string_bytes) {}

  // Whole chunks, in their order.
  Status take(std::string_view chunks);
  Result<NewEntry> finish(KeyAccess& keys);
  // In its place, for no keyspace. Null for a string.
  Result<OwnedValue> finish_value();

 private:
  Status take_header(ByteReader& in);
  Status take_piece(ByteReader& in);
  Status take_change(ByteReader& in);

  std::string_view name_;
  ValueTypes types_;
  MemoryBudget& budget_;
  uint64_t max_string_bytes_;
  LooseEntry entry_;
  // Null for a string.
  OwnedValue value_;
  uint64_t string_bytes_ = 0;
  bool has_all_pieces_ = false;
};

// These need memory for one chunk beyond the copy itself. For the first, the entry holds a value.
Result<OwnedValue> copy_value(const Entry& source, MemoryBudget& budget);
Result<NewEntry> copy_entry(const Entry& source, Key key, KeyAccess& keys);

}  // namespace winnow
