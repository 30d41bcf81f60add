// The one serialisation: a key's content as a header chunk and then piece chunks, each bounded and
// checksummed. proto/chunks.md is its contract.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "keyspace/key_access.h"
#include "keyspace/value.h"

namespace winnow {

using ValueTypes = std::span<const ValueType* const>;

// Each appends one chunk. The second returns the next cursor, as Value::save_piece does.
void save_header_chunk(const Entry& entry, std::string& out);
Result<Value::Cursor> save_piece_chunk(const Entry& entry, Value::Cursor cursor, std::string& out);
// All of the entry's chunks in a row.
Result<std::string> save_chunks(const Entry& entry);

// For a value that arrives a chunk at a time and is visible meanwhile.
Result<OwnedValue> load_header_chunk(std::string_view chunk, const ValueType& type,
                                     MemoryBudget& budget);
Status load_piece_chunk(std::string_view chunk, Value& value, MemoryBudget& budget);

// Whether `chunks` is a row of whole chunks with sound checksums.
bool chunks_are_intact(std::string_view chunks);
// From what save_chunks() made.
Result<NewEntry> load_chunks(std::string_view chunks, ValueTypes types, Key key, KeyAccess& keys);
// A copy under another name. It needs memory for one chunk beyond the copy itself.
Result<NewEntry> copy_entry(const Entry& source, Key key, KeyAccess& keys);

}  // namespace winnow
