#include "keyspace/chunks.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <optional>
#include <utility>

#include "base/text.h"
#include "base/xxh3.h"

namespace winnow {
namespace {

constexpr std::string_view kMagic = "WN";
constexpr uint8_t kChunkVersion = 1;
constexpr uint8_t kBytesFormatVersion = 1;

enum class ChunkKind : uint8_t { kHeader = 1, kPiece = 2 };

struct Chunk {
  uint8_t version;
  ChunkKind kind;
  std::string_view payload;
};

struct Header {
  std::string_view type_name;
  uint8_t format_version;
  ByteReader rest;
};

template <class WritePayload>
void write_chunk(ChunkKind kind, std::string& out, WritePayload write_payload) {
  const size_t start = out.size();
  ByteWriter writer(out);
  writer.put_bytes(kMagic);
  writer.put(kChunkVersion);
  writer.put(static_cast<uint8_t>(kind));
  writer.put(uint64_t{0});
  const size_t payload_start = out.size();
  write_payload(writer);
  const uint64_t size = out.size() - payload_start;
  std::memcpy(out.data() + payload_start - sizeof size, &size, sizeof size);
  writer.put(xxh3_64(std::string_view(out).substr(start)));
}

std::optional<Chunk> read_chunk(ByteReader& in) {
  const std::string_view all = in.rest();
  const bool is_ours = in.get_bytes(kMagic.size()) == kMagic;
  const auto version = in.get<uint8_t>();
  const auto kind = static_cast<ChunkKind>(in.get<uint8_t>());
  const std::string_view payload = in.get_bytes(in.get<uint64_t>());
  const std::string_view covered = all.substr(0, all.size() - in.rest().size());
  const auto checksum = in.get<uint64_t>();
  if (!is_ours || !in.ok() || checksum != xxh3_64(covered)) return std::nullopt;
  return Chunk{version, kind, payload};
}

Error version_mismatch(std::string_view what, uint8_t found, uint8_t known) {
  return {fmt::format("{} format version {} is not supported: this server reads version {}", what,
                      found, known)};
}

Result<ByteReader> read_payload(ByteReader& in, ChunkKind kind) {
  const auto chunk = read_chunk(in);
  if (!chunk) return Error{"received bad data"};
  if (chunk->version != kChunkVersion) {
    return version_mismatch("chunk", chunk->version, kChunkVersion);
  }
  if (chunk->kind != kind) {
    return Error{kind == ChunkKind::kHeader ? "the first chunk must be a header"
                                            : "a header chunk came where a piece was expected"};
  }
  return ByteReader(chunk->payload);
}

Result<Header> read_header(ByteReader& in) {
  auto payload = read_payload(in, ChunkKind::kHeader);
  if (!payload) return payload.error();
  const std::string_view type_name = payload->get_bytes(payload->get<uint8_t>());
  const auto format_version = payload->get<uint8_t>();
  return Header{type_name, format_version, *payload};
}

Result<OwnedValue> start_value(Header header, const ValueType& type, MemoryBudget& budget) {
  if (header.format_version != type.format_version) {
    return version_mismatch(type.name, header.format_version, type.format_version);
  }
  return type.load_header(header.rest, budget);
}

Status load_next_piece(ByteReader& in, Value& value, MemoryBudget& budget) {
  auto payload = read_payload(in, ChunkKind::kPiece);
  return payload ? value.load_piece(*payload, budget) : payload.error();
}

Error wrong_length() { return {"the payload has too few chunks or too many"}; }

Result<NewEntry> load_bytes(Header header, ByteReader& in, Key key, KeyAccess& keys) {
  if (header.format_version != kBytesFormatVersion) {
    return version_mismatch(kBytesTypeName, header.format_version, kBytesFormatVersion);
  }
  std::string bytes;
  do {
    const auto payload = read_payload(in, ChunkKind::kPiece);
    if (!payload) return payload.error();
    bytes += payload->rest();
  } while (!in.rest().empty());
  if (bytes.size() != header.rest.get<uint64_t>()) return wrong_length();
  return keys.make_entry(key, bytes);
}

Value::Cursor save_bytes_piece(std::string_view bytes, Value::Cursor cursor, ByteWriter& out) {
  const std::string_view rest = bytes.substr(std::min(cursor - Value::kFirstPiece, bytes.size()));
  out.put_bytes(rest.substr(0, Value::kMaxPieceBytes));
  return rest.size() > Value::kMaxPieceBytes ? cursor + Value::kMaxPieceBytes
                                             : Value::kNoMorePieces;
}

}  // namespace

void save_header_chunk(const Entry& entry, std::string& out) {
  write_chunk(ChunkKind::kHeader, out, [&](ByteWriter& writer) {
    const Value* value = entry.value();
    const std::string_view name = value != nullptr ? value->type().name : kBytesTypeName;
    writer.put(static_cast<uint8_t>(name.size()));
    writer.put_bytes(name);
    writer.put(value != nullptr ? value->type().format_version : kBytesFormatVersion);
    value != nullptr ? value->save_header(writer) : writer.put<uint64_t>(entry.bytes().size());
  });
}

Result<Value::Cursor> save_piece_chunk(const Entry& entry, Value::Cursor cursor, std::string& out) {
  Result<Value::Cursor> next;
  write_chunk(ChunkKind::kPiece, out, [&](ByteWriter& writer) {
    next = entry.value() != nullptr ? entry.value()->save_piece(cursor, writer)
                                    : save_bytes_piece(entry.bytes(), cursor, writer);
  });
  return next;
}

Result<std::string> save_chunks(const Entry& entry) {
  std::string chunks;
  chunks.reserve(entry.memory_bytes() + (entry.memory_bytes() / 64) + 256);
  save_header_chunk(entry, chunks);
  for (Value::Cursor cursor = Value::kFirstPiece; cursor != Value::kNoMorePieces;) {
    const auto next = save_piece_chunk(entry, cursor, chunks);
    if (!next) return next.error();
    cursor = *next;
  }
  return chunks;
}

Result<OwnedValue> load_header_chunk(std::string_view chunk, const ValueType& type,
                                     MemoryBudget& budget) {
  ByteReader in(chunk);
  const auto header = read_header(in);
  if (!header) return header.error();
  if (!in.rest().empty()) return wrong_length();
  if (header->type_name != type.name) {
    return Error{fmt::format("the chunk is of type '{}', not '{}'", printable(header->type_name),
                             type.name)};
  }
  return start_value(*header, type, budget);
}

Status load_piece_chunk(std::string_view chunk, Value& value, MemoryBudget& budget) {
  ByteReader in(chunk);
  auto payload = read_payload(in, ChunkKind::kPiece);
  if (!payload) return payload.error();
  return in.rest().empty() ? value.load_piece(*payload, budget) : wrong_length();
}

bool chunks_are_intact(std::string_view chunks) {
  ByteReader in(chunks);
  while (read_chunk(in)) {
    if (in.rest().empty()) return true;
  }
  return false;
}

Result<NewEntry> load_chunks(std::string_view chunks, ValueTypes types, Key key, KeyAccess& keys) {
  ByteReader in(chunks);
  const auto header = read_header(in);
  if (!header) return header.error();
  if (header->type_name == kBytesTypeName) return load_bytes(*header, in, key, keys);

  const auto type = std::ranges::find(types, header->type_name, &ValueType::name);
  if (type == types.end()) {
    return Error{fmt::format("unknown type '{}'", printable(header->type_name))};
  }
  auto value = start_value(*header, **type, keys.budget());
  if (!value) return value.error();
  while ((*value)->is_loading() && !in.rest().empty()) {
    if (const Status loaded = load_next_piece(in, **value, keys.budget()); !loaded) {
      return loaded.error();
    }
  }
  if ((*value)->is_loading() || !in.rest().empty()) return wrong_length();
  return keys.make_entry(key, std::move(*value));
}

Result<NewEntry> copy_entry(const Entry& source, Key key, KeyAccess& keys) {
  if (source.value() == nullptr) return keys.make_entry(key, source.bytes());
  std::string chunk;
  save_header_chunk(source, chunk);
  auto copy = load_header_chunk(chunk, source.value()->type(), keys.budget());
  if (!copy) return copy.error();
  for (Value::Cursor cursor = Value::kFirstPiece; cursor != Value::kNoMorePieces;) {
    chunk.clear();
    const auto next = save_piece_chunk(source, cursor, chunk);
    const Status loaded = next ? load_piece_chunk(chunk, **copy, keys.budget()) : next.error();
    if (!loaded) return loaded.error();
    cursor = *next;
  }
  return keys.make_entry(key, std::move(*copy));
}

}  // namespace winnow
