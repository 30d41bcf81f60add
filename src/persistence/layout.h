// The files of a data directory, and the small ones' content.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/clock.h"
#include "persistence/frames.h"

namespace winnow {

inline constexpr const char* kSnapshotName = "snapshot";
inline constexpr const char* kManifestName = "manifest";
// A primary's snapshot. Once it has this name, it counts in the place of all other data.
inline constexpr const char* kReceivedName = "received";
// Replication's two notes. The second describes the data, and goes when that changes by other means
// than the log.
inline constexpr const char* kRoleName = "role";
inline constexpr const char* kLineageName = "lineage";
// The newest map of its cluster that the server has seen.
inline constexpr const char* kSlotMapName = "slot-map";

std::string segment_name(uint64_t position);
// Where a file is written before it takes its name.
std::string unfinished_name(const std::string& name);

// Files of other names are not Winnow's, and are left alone.
struct Listing {
  explicit Listing(Directory& directory);

  bool has_snapshot = false;
  bool has_manifest = false;
  bool has_received = false;
  bool has_lineage = false;
  // Where each segment starts, ascending.
  std::vector<uint64_t> segments;
  std::vector<std::string> unfinished;

  // The snapshot, the manifest and the segments.
  std::vector<std::string> names() const;
};

// With either, the file appears whole or not at all, and is durable on return.
void publish_unfinished(Directory& directory, File& file, const std::string& name);
void publish_file(Directory& directory, const std::string& name, std::string_view content);

// The least that the log must hold. It shows a lost or shortened segment, which no frame can.
struct Manifest {
  uint64_t history;
  uint64_t newest_segment;
  // The log is durable up to here. A clean stop seals it by writing its end.
  uint64_t synced_position;
  // Directory::boot_id() while writes are acknowledged before their sync, else empty.
  std::string unsynced_boot;

  static Manifest read(Directory& directory);
  void write(Directory& directory) const;
};

struct SnapshotSummary {
  // It holds exactly the changes before this position of the journal.
  uint64_t position = 0;
  UnixMillis saved_at = 0;

  static constexpr size_t kBytes = 16;

  static SnapshotSummary decode(std::string_view payload);
  std::string encode() const;
};

}  // namespace winnow
