#include "persistence/layout.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>

#include "base/byte_codec.h"

namespace winnow {
namespace {

constexpr std::string_view kSegmentPrefix = "wal-";
constexpr std::string_view kUnfinishedSuffix = ".unfinished";

std::optional<uint64_t> segment_position(std::string_view name) {
  if (!name.starts_with(kSegmentPrefix)) return std::nullopt;
  uint64_t position = 0;
  std::from_chars(name.data() + kSegmentPrefix.size(), name.data() + name.size(), position);
  return name == segment_name(position) ? std::optional(position) : std::nullopt;
}

bool is_unfinished(std::string_view name) {
  if (!name.ends_with(kUnfinishedSuffix)) return false;
  name.remove_suffix(kUnfinishedSuffix.size());
  return segment_position(name) ||
         std::ranges::contains(
             std::array{kSnapshotName, kManifestName, kReceivedName, kRoleName, kLineageName},
             name);
}

}  // namespace

std::string segment_name(uint64_t position) {
  return fmt::format("{}{:020}", kSegmentPrefix, position);
}

std::string unfinished_name(const std::string& name) {
  return name + std::string(kUnfinishedSuffix);
}

Listing::Listing(Directory& directory) {
  for (const std::string& name : directory.list()) {
    has_snapshot |= name == kSnapshotName;
    has_manifest |= name == kManifestName;
    has_received |= name == kReceivedName;
    has_lineage |= name == kLineageName;
    if (const auto position = segment_position(name)) segments.push_back(*position);
    if (is_unfinished(name)) unfinished.push_back(name);
  }
  std::ranges::sort(segments);
}

std::vector<std::string> Listing::names() const {
  std::vector<std::string> all;
  if (has_snapshot) all.emplace_back(kSnapshotName);
  if (has_manifest) all.emplace_back(kManifestName);
  for (const uint64_t position : segments) all.push_back(segment_name(position));
  return all;
}

void publish_unfinished(Directory& directory, File& file, const std::string& name) {
  file.sync();
  directory.rename(unfinished_name(name), name);
  directory.sync();
}

void publish_file(Directory& directory, const std::string& name, std::string_view content) {
  const auto file = directory.open(unfinished_name(name), Directory::Mode::kCreate);
  file->write(0, {content});
  publish_unfinished(directory, *file, name);
}

Manifest Manifest::read(Directory& directory) {
  FrameReader reader(directory, kManifestName);
  const FileHeader header = reader.read_file_header(FileKind::kManifest);
  const auto frame = reader.frame_at(kFileHeaderBytes);
  const auto payload = frame ? reader.payload(*frame) : std::nullopt;
  if (!payload) throw reader.damage(kFileHeaderBytes, "a frame fails its checksum");
  ByteReader in(*payload);
  return {header.history, in.get<uint64_t>(), in.get<uint64_t>(), std::string(in.rest())};
}

void Manifest::write(Directory& directory) const {
  std::string payload;
  ByteWriter out(payload);
  out.put(newest_segment);
  out.put(synced_position);
  out.put_bytes(unsynced_boot);
  publish_file(directory, kManifestName,
               encode_file_header(FileKind::kManifest, {history}) +
                   encode_frame_header(FrameKind::kSummary, payload, 0, kFileHeaderBytes) +
                   payload);
}

SnapshotSummary SnapshotSummary::decode(std::string_view payload) {
  ByteReader in(payload);
  return {in.get<uint64_t>(), in.get<UnixMillis>()};
}

std::string SnapshotSummary::encode() const {
  std::string payload;
  ByteWriter(payload).put(position);
  ByteWriter(payload).put(saved_at);
  return payload;
}

}  // namespace winnow
