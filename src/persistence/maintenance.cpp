#include "persistence/maintenance.h"

#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include "base/numbers.h"

namespace winnow {
namespace {

const std::atomic<bool> kNeverCancelled = false;

// The last process may have died with these frames unsynced, or after their sync had failed.
void settle_segment(Directory& directory, const Recovered& recovered) {
  const LogEnd& end = recovered.end;
  if (end.offset == 0) return;
  const std::string name = segment_name(end.segment);
  FrameReader reader(directory, name);
  const auto file = directory.open(name, Directory::Mode::kReadWrite);
  for (uint64_t at = recovered.synced_offset; at < end.offset; at += Value::kMaxPieceBytes) {
    file->write(at, {reader.bytes_at(at, std::min(Value::kMaxPieceBytes, end.offset - at))});
  }
  file->truncate(end.offset);
  file->sync();
}

void forget_lineage(Directory& directory) {
  if (!Listing(directory).has_lineage) return;
  directory.remove(kLineageName);
  directory.sync();
}

// Puts a snapshot of the values, some of which were degraded, in the place of all other files.
void start_anew(Directory& directory, Keyspace& keyspace, Recovered& recovered,
                const std::atomic<bool>& is_cancelled) {
  forget_lineage(directory);
  if (Ledger ledger = keyspace.slots().ledger(); keyspace.slots().is_importing()) {
    keyspace.erase_slots(ledger.moving);
    ledger.end_move();
    KeyAccess keys(keyspace, kBeforeAllDeadlines);
    keys.lock_everything();
    keys.set_ledger(ledger);
  }
  const uint64_t history = recovered.end.history;
  const uint64_t position = recovered.end.position + 1;
  keyspace.journal().advance(position - keyspace.journal().position());
  Pacer pacer(keyspace.journal(), Durability::kNone);
  recovered = {.snapshot = write_snapshot(directory, keyspace, history, pacer, is_cancelled),
               .end = {history, position, 0, position}};
  remove_old_log(directory, position, true, pacer);
}

Recovered inspect(Directory& directory, Keyspace& keyspace, Replayer& replayer,
                  OnDamage on_damage) {
  if (Listing(directory).names().empty()) {
    throw StorageError(directory.path_of("") + " holds no snapshot and no log");
  }
  keyspace.budget().waive_limit(true);
  LoadProgress progress;
  return recover(directory, replayer, on_damage, progress, kNeverCancelled);
}

std::string describe(Keyspace& keyspace) {
  return fmt::format("{} keys, {} in memory", keyspace.size(),
                     format_byte_size(keyspace.budget().used()));
}

}  // namespace

Recovered load_directory(Directory& directory, Keyspace& keyspace, ValueTypes types, bool keeps_log,
                         LoadProgress& progress, const std::atomic<bool>& is_cancelled) {
  if (Listing(directory).has_received) install_received(directory);
  Replayer replayer(keyspace, types);
  keyspace.budget().waive_limit(true);
  Recovered recovered = recover(directory, replayer, OnDamage::kThrow, progress, is_cancelled);
  keyspace.budget().waive_limit(false);
  keyspace.journal().advance(recovered.end.position);

  const Listing listing(directory);
  for (const std::string& name : listing.unfinished) directory.remove(name);
  if (!listing.segments.empty()) directory.sync();
  Pacer pacer(keyspace.journal(), Durability::kNone);
  if (recovered.snapshot) {
    remove_old_log(directory, recovered.snapshot->summary.position, false, pacer);
  }
  // Only a log that was kept, and is kept on, shows that no write came after the files.
  uint64_t degraded = 0;
  if (recovered.may_lack_writes) {
    degraded = replayer.degrade(Replayer::Doubted::kAll);
  } else if (!keeps_log || !listing.has_manifest) {
    forget_lineage(directory);
    degraded = replayer.degrade(Replayer::Doubted::kThoseThatClaimToBeUpToDate);
  }
  if (degraded != 0) {
    spdlog::warn("Marked {} filters degraded{}: they answer \"maybe\" until they are rebuilt",
                 degraded, recovered.may_lack_writes ? "" : ", since no log vouches for them");
  }
  if (recovered.may_lack_writes || (degraded != 0 && (keeps_log || listing.has_manifest)))
    start_anew(directory, keyspace, recovered, is_cancelled);
  settle_segment(directory, recovered);
  return recovered;
}

void install_received(Directory& directory) {
  forget_lineage(directory);
  for (const std::string& name : Listing(directory).names()) directory.remove(name);
  directory.sync();
  directory.rename(kReceivedName, kSnapshotName);
  directory.sync();
}

void remove_old_log(Directory& directory, uint64_t position, bool with_manifest, Pacer& pacer) {
  const Listing listing(directory);
  if (with_manifest && listing.has_manifest) directory.remove(kManifestName);
  for (const uint64_t segment : listing.segments) {
    if (segment >= position) break;
    const std::string name = segment_name(segment);
    pacer.discard(directory, name, [&] { directory.remove(name); });
  }
}

std::string check_directory(Directory& directory, Keyspace& keyspace, ValueTypes types) {
  Replayer replayer(keyspace, types);
  const Recovered recovered = inspect(directory, keyspace, replayer, OnDamage::kThrow);
  return fmt::format("{} is sound: {}{}", directory.path_of(""), describe(keyspace),
                     recovered.may_lack_writes ? "; a start will degrade its filters" : "");
}

std::string repair_directory(Directory& directory, Keyspace& keyspace, ValueTypes types,
                             const std::function<void()>& add_missing) {
  Replayer replayer(keyspace, types);
  Recovered recovered = inspect(directory, keyspace, replayer, OnDamage::kSalvage);
  if (!recovered.may_lack_writes) {
    return fmt::format("{} needs no repair: {}", directory.path_of(""), describe(keyspace));
  }
  add_missing();
  const std::string prefix = fmt::format("before-repair-{}.", unix_millis());
  for (const std::string& name : Listing(directory).names()) directory.link(name, prefix + name);
  directory.sync();
  const uint64_t degraded = replayer.degrade(Replayer::Doubted::kAll);
  start_anew(directory, keyspace, recovered, kNeverCancelled);
  directory.sync();
  return fmt::format(
      "Repaired: {}, {} filters degraded. The originals are kept as {}\n"
      "Keys may be lost altogether, and a missing filter answers 0: check that yours exist.",
      describe(keyspace), degraded, directory.path_of(prefix + '*'));
}

}  // namespace winnow
