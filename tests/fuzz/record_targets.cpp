#include <array>
#include <stdexcept>

#include "fuzz/parts.h"
#include "fuzz/targets.h"
#include "fuzz/trial.h"
#include "persistence/layout.h"
#include "persistence/recovery.h"
#include "replication/frame_stream.h"
#include "replication/messages.h"
#include "support/samples.h"
#include "support/simulated_disk.h"

namespace winnow::fuzz {
namespace {

constexpr uint64_t kHistory = 7;

// A part is a frame's kind, and its one record's kind, key and body.
void add_parts(FrameKind kind, std::string_view records, std::vector<std::string>& parts) {
  for (ByteReader in(records); const auto record = read_record(in);) {
    ByteWriter out(parts.emplace_back());
    out.put(std::to_underlying(kind));
    out.put(std::to_underlying(record->kind));
    out.put_varint(record->key.size());
    out.put_bytes(record->key);
    out.put_bytes(record->body.rest());
  }
}

void append_frame(FrameKind kind, std::string_view payload, std::string& file) {
  file += encode_frame_header(kind, payload, 0, file.size(), file.size());
  file += payload;
}

std::string file_of(FileKind kind, std::string_view input) {
  std::string file = encode_file_header(kind, {kHistory});
  for (const std::string_view part : parts_of(input)) {
    ByteReader in(part);
    const auto frame_kind = in.get<char>();
    if (frame_kind == kUnsealed) {
      file += in.rest();
      continue;
    }
    const auto record_kind = static_cast<RecordKind>(in.get<uint8_t>());
    const std::string_view key = in.get_bytes(in.get_varint());
    std::string record;
    RecordWriter(record, key).plain(record_kind, in.rest());
    append_frame(static_cast<FrameKind>(frame_kind), record, file);
  }
  return file;
}

// With `as_snapshot`, the sample's bytes come first, and then the changes that they hold already.
Inputs records_of_samples(bool as_snapshot) {
  Inputs inputs;
  for (const test::Sample& sample : test::samples()) {
    if (sample.name.ends_with("_large")) continue;
    test::TestServer server;
    test::TestClient client(server);
    Journal::Reader log(server.state().keyspace.journal());
    for (const Words& command : sample.commands) {
      if (as_snapshot) log.take();
      client(command);
    }
    std::vector<std::string> parts;
    if (as_snapshot) {
      KeyAccess keys(server.state().keyspace, 0);
      keys.lock(keys.key("k"), LockMode::kShared);
      std::string contents;
      RecordWriter(contents, "k").entry({}, *keys.find(keys.key("k")));
      add_parts(FrameKind::kContents, contents, parts);
    }
    client.send("COPY k c\r\nPEXPIREAT c 9000000000000\r\nRENAME c d\r\nAPPEND s x\r\nDEL s\r\n");
    for (const Journal::Block& block : log.take()) add_parts(FrameKind::kChanges, *block, parts);
    if (joined(parts).size() <= kMaxSeedBytes) inputs.push_back(joined(parts));
  }
  return inputs;
}

// What a start refuses goes to a repair.
void check_files(const test::SimulatedDisk::Files& files, bool has_manifest) {
  const auto directory = test::SimulatedDisk::holding(files)->directory();
  if (has_manifest) Manifest{kHistory, 0, 0, ""}.write(*directory);
  for (const OnDamage on_damage : {OnDamage::kThrow, OnDamage::kSalvage}) {
    Trial trial;
    Replayer replayer = trial.replayer();
    LoadProgress progress;
    try {
      if (recover(*directory, replayer, on_damage, progress, false).may_lack_writes)
        replayer.degrade(Replayer::Doubted::kAll);
    } catch (const Damage&) {
      continue;
    } catch (const StorageError&) {
      return;
    }
    return trial.use_keys();
  }
}

void check_log(std::string_view input) {
  check_files({{segment_name(0), file_of(FileKind::kSegment, input)}}, true);
}

void check_snapshot(std::string_view input) {
  std::string file = file_of(FileKind::kSnapshot, input);
  append_frame(FrameKind::kSummary, SnapshotSummary{}.encode(), file);
  check_files({{kSnapshotName, file}}, false);
}

template <class Message>
void check_message(std::string_view text) {
  std::string again;
  try {
    again = replication::encode(replication::decode<Message>(text));
  } catch (const std::runtime_error&) {
    return;
  }
  require(replication::encode(replication::decode<Message>(again)) == again, again);
}

Inputs streams() {
  using namespace replication;
  Inputs inputs = records_of_samples(false);
  const Roster roster{.primary = "127.0.0.1:1", .replicas = {"[::1]:2"}};
  Standing standing;
  standing.role.roster = roster;
  inputs.push_back(encode(standing));
  inputs.push_back(encode(Welcome{"localhost:3", roster, {{}}}));
  return inputs;
}

// The messages that open a link, and the slices of the log that follow.
void check_stream(std::string_view input) {
  if (input.starts_with('{')) {
    check_message<replication::Standing>(input);
    return check_message<replication::Welcome>(input);
  }
  const std::string file = file_of(FileKind::kSegment, input);
  Trial trial;
  Journal& journal = trial.server().state().keyspace.journal();
  journal.set_mirroring(true);
  replication::FrameStream frames;
  bool is_refused = false;
  try {
    const size_t step = 1 + (file.size() % 500);
    for (size_t at = kFileHeaderBytes; at < file.size(); at += step) {
      frames.take({0, at, file.substr(at, step)}, [&](std::string&& units) {
        if (!trial.replayer().mirror(std::make_shared<const std::string>(std::move(units))))
          throw std::runtime_error("refused");
      });
    }
  } catch (const std::runtime_error&) {
    is_refused = true;
  }
  journal.set_mirroring(false);
  if (!is_refused) trial.use_keys();
}

constexpr auto kTargets =
    std::to_array<Target>({{"log", check_log, [] { return records_of_samples(false); }},
                           {"snapshot", check_snapshot, [] { return records_of_samples(true); }},
                           {"replication", check_stream, streams}});

}  // namespace

std::span<const Target> record_targets() { return kTargets; }

}  // namespace winnow::fuzz
