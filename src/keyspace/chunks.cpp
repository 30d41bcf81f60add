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

enum class ChunkKind : uint8_t { kHeader = 1, kPiece = 2, kChange = 3 };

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
  writer.put(std::to_underlying(kind));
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
  if (!chunk) return bad_data();
  if (chunk->version != kChunkVersion) {
    return version_mismatch("chunk", chunk->version, kChunkVersion);
  }
  if (chunk->kind != kind) {
    return Error{kind == ChunkKind::kHeader ? "the first chunk must be a header"
                                            : "the chunks are out of order, or too many"};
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

Error wrong_length() { return {"the payload has too few chunks or too many"}; }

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

Result<Value::Cursor> save_piece_chunk(const Entry& entry, Value::Cursor cursor,
                                       Value::Bookmark& bookmark, std::string& out) {
  Result<Value::Cursor> next;
  write_chunk(ChunkKind::kPiece, out, [&](ByteWriter& writer) {
    next = entry.value() != nullptr ? entry.value()->save_piece(cursor, bookmark, writer)
                                    : save_bytes_piece(entry.bytes(), cursor, writer);
  });
  return next;
}

void save_change_chunk(std::string_view change, std::string& out) {
  write_chunk(ChunkKind::kChange, out, [&](ByteWriter& writer) { writer.put_bytes(change); });
}

Status save_chunks(const Entry& entry, const TakeChunk& take) {
  std::string chunk;
  save_header_chunk(entry, chunk);
  Status taken = take(chunk);
  Value::Bookmark bookmark;
  for (Value::Cursor cursor = Value::kFirstPiece; taken && cursor != Value::kNoMorePieces;) {
    chunk.clear();
    cursor = *save_piece_chunk(entry, cursor, bookmark, chunk);
    taken = take(chunk);
  }
  return taken;
}

Result<OwnedValue> start_value(const ValueType& type, uint8_t format_version, ByteReader header,
                               MemoryBudget& budget) {
  if (format_version != type.format_version) {
    return version_mismatch(type.name, format_version, type.format_version);
  }
  return type.load_header(header, budget);
}

Result<OwnedValue> load_header_chunk(std::string_view chunk, ValueTypes types,
                                     MemoryBudget& budget) {
  ByteReader in(chunk);
  const auto header = read_header(in);
  if (!header) return header.error();
  if (!in.rest().empty()) return wrong_length();
  const auto type = std::ranges::find(types, header->type_name, &ValueType::name);
  if (type == types.end()) {
    return Error{fmt::format("the chunk is of type '{}', not '{}'", printable(header->type_name),
                             types.front()->name)};
  }
  return start_value(**type, header->format_version, header->rest, budget);
}

Result<std::string_view> piece_of_chunk(std::string_view chunk) {
  ByteReader in(chunk);
  const auto payload = read_payload(in, ChunkKind::kPiece);
  if (!payload) return payload.error();
  if (!in.rest().empty()) return wrong_length();
  return payload->rest();
}

uint64_t chunk_size(std::string_view head) {
  ByteReader in(head);
  const bool is_ours = in.get_bytes(kMagic.size()) == kMagic;
  in.get_bytes(2);
  const uint64_t payload_bytes = std::min<uint64_t>(in.get<uint64_t>(), INT64_MAX);
  return is_ours && in.ok() ? kChunkHeadBytes + payload_bytes + sizeof(uint64_t) : 0;
}

bool chunks_are_intact(std::string_view chunks) {
  ByteReader in(chunks);
  while (read_chunk(in)) {
    if (in.rest().empty()) return true;
  }
  return false;
}

Status ChunkLoader::take(std::string_view chunks) {
  ByteReader in(chunks);
  Status taken;
  if (!entry_) taken = take_header(in);
  while (taken && !in.rest().empty()) taken = has_all_pieces_ ? take_change(in) : take_piece(in);
  return taken;
}

Status ChunkLoader::take_header(ByteReader& in) {
  auto header = read_header(in);
  if (!header) return header.error();
  if (header->type_name == kBytesTypeName) {
    if (header->format_version != kBytesFormatVersion) {
      return version_mismatch(kBytesTypeName, header->format_version, kBytesFormatVersion);
    }
    string_bytes_ = header->rest.get<uint64_t>();
    if (string_bytes_ > max_string_bytes_) return wrong_length();
    if (!budget_.has_room(string_bytes_)) return MemoryBudget::refusal();
  } else {
    const auto type = std::ranges::find(types_, header->type_name, &ValueType::name);
    if (type == types_.end()) {
      return Error{fmt::format("unknown type '{}'", printable(header->type_name))};
    }
    auto value = start_value(**type, header->format_version, header->rest, budget_);
    if (!value) return value.error();
    value_ = std::move(*value);
  }
  entry_.reset(Entry::allocate(name_, string_bytes_));
  return {};
}

Status ChunkLoader::take_piece(ByteReader& in) {
  auto piece = read_payload(in, ChunkKind::kPiece);
  if (!piece) return piece.error();
  if (value_) {
    const auto was_last = value_->load_piece(*piece, budget_);
    if (!was_last) return was_last.error();
    has_all_pieces_ = *was_last;
    return {};
  }
  if (piece->rest().size() > string_bytes_ - entry_->bytes().size()) return wrong_length();
  entry_->write_bytes(entry_->bytes().size(), piece->rest());
  has_all_pieces_ = entry_->bytes().size() == string_bytes_;
  return {};
}

Status ChunkLoader::take_change(ByteReader& in) {
  auto change = read_payload(in, ChunkKind::kChange);
  if (!change) return change.error();
  return value_ ? value_->apply_change(*change, budget_) : wrong_length();
}

Result<NewEntry> ChunkLoader::finish(KeyAccess& keys) {
  if (!has_all_pieces_) return wrong_length();
  if (value_) {
    budget_.release(value_->memory_bytes());
    entry_->hold(value_.release());
  }
  return keys.make_entry(std::move(entry_));
}

Result<OwnedValue> ChunkLoader::finish_value() {
  if (!has_all_pieces_) return wrong_length();
  return std::move(value_);
}

Result<OwnedValue> copy_value(const Entry& source, MemoryBudget& budget) {
  if (auto clone = source.value()->clone(budget); !clone || *clone != nullptr) return clone;
  const ValueType* type = &source.value()->type();
  ChunkLoader loader({}, {&type, 1}, budget, 0);
  const Status copied = save_chunks(source, [&](auto chunk) { return loader.take(chunk); });
  return copied ? loader.finish_value() : copied.error();
}

Result<NewEntry> copy_entry(const Entry& source, Key key, KeyAccess& keys) {
  if (source.value() == nullptr) return keys.make_entry(key, source.bytes());
  const size_t bytes = Entry::allocation_size(key.name.size(), 0) + source.value()->memory_bytes();
  if (!keys.budget().has_room(bytes)) return MemoryBudget::refusal();
  auto copy = copy_value(source, keys.budget());
  return copy ? keys.make_entry(key, std::move(*copy)) : copy.error();
}

}  // namespace winnow
