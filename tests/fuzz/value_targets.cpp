#include <array>
#include <functional>

#include "base/xxh3.h"
#include "fuzz/parts.h"
#include "fuzz/targets.h"
#include "fuzz/trial.h"
#include "keyspace/chunks.h"
#include "support/filter_kinds.h"
#include "support/samples.h"

namespace winnow::fuzz {
namespace {

// A part is a chunk's kind and then its payload.
std::string part_of(std::string_view chunk) {
  return chunk[3] + std::string(chunk.substr(kChunkHeadBytes, chunk.size() - kChunkHeadBytes - 8));
}

std::string chunk_of(std::string_view part) {
  if (part.empty() || part[0] == kUnsealed) return std::string(part.substr(part.empty() ? 0 : 1));
  std::string chunk = "WN\x01";
  ByteWriter out(chunk);
  out.put(part[0]);
  out.put<uint64_t>(part.size() - 1);
  out.put_bytes(part.substr(1));
  out.put(xxh3_64(chunk));
  return chunk;
}

// `take` gets a client whose key "k" holds each sample in turn.
Inputs from_samples(const std::function<void(test::TestClient&, Inputs&)>& take) {
  Inputs inputs;
  for (const test::Sample& sample : test::samples()) {
    if (sample.name.ends_with("_large")) continue;
    test::TestServer server;
    test::TestClient client(server);
    for (const Words& command : sample.commands) client(command);
    take(client, inputs);
  }
  std::erase_if(inputs, [](const std::string& input) { return input.size() > kMaxSeedBytes; });
  return inputs;
}

Inputs dumps() {
  return from_samples([](test::TestClient& client, Inputs& inputs) {
    const std::string dump = client.bulk({"DUMP", "k"});
    std::vector<std::string> parts;
    for (const auto [start, end] : test::chunk_bounds(dump) | std::views::pairwise)
      parts.push_back(part_of(std::string_view(dump).substr(start, end - start)));
    inputs.push_back(joined(parts));
    if (dump.size() < 200) inputs.push_back(kUnsealed + dump);
  });
}

void check_restore(std::string_view input) {
  std::string payload;
  for (const std::string_view part : parts_of(input)) payload += chunk_of(part);
  Trial trial;
  trial.follow_log();
  if (trial.client()({"RESTORE", "k", "0", payload}) == "+OK\r\n") trial.use_keys();
}

// A part is 'B' or 'C' for the command, the iterator, and a chunk's part.
std::string loadchunk_part(char family, int64_t iterator, std::string_view part) {
  std::string bytes(1, family);
  ByteWriter(bytes).put(iterator);
  return bytes.append(part);
}

Inputs scandumps() {
  Inputs all = from_samples([](test::TestClient& client, Inputs& inputs) {
    for (const std::string family : {"B", "C"}) {
      Words scan{family + "F.SCANDUMP", "k", "0"};
      if (client(scan).starts_with('-')) continue;
      std::vector<std::string> parts;
      while (const int64_t next = client.integer(scan)) {
        const std::string chunk = client.bulk(scan);
        const bool is_foreign = chunk_size(chunk) != chunk.size();
        parts.push_back(
            loadchunk_part(family[0], next, is_foreign ? kUnsealed + chunk : part_of(chunk)));
        scan[2] = std::to_string(next);
      }
      inputs.push_back(joined(parts));
    }
  });
  std::vector<std::string> foreign;
  for (const Words& words : test::foreign_filter("k", 144) | std::views::take(2))
    foreign.push_back(loadchunk_part('B', std::stoll(words[2]), kUnsealed + words[3]));
  all.push_back(joined(foreign));
  return all;
}

void check_loadchunk(std::string_view input) {
  Trial trial;
  trial.follow_log();
  for (const std::string_view part : parts_of(input)) {
    ByteReader in(part);
    const char* command = in.get<char>() == 'C' ? "CF.LOADCHUNK" : "BF.LOADCHUNK";
    const std::string iterator = std::to_string(in.get<int64_t>());
    trial.client()({command, "k", iterator, chunk_of(in.rest())});
  }
  trial.use_keys();
}

Inputs hyperloglog_strings() {
  Inputs inputs;
  for (const uint64_t items : {0U, 3U, 40U, 900U, 9000U}) {
    test::TestServer server;
    test::TestClient client(server);
    client(test::with_items({"PFADD", "k"}, "i", 0, items));
    inputs.push_back(client.bulk({"GET", "k"}));
  }
  return inputs;
}

void check_hyperloglog(std::string_view input) {
  Trial trial;
  trial.follow_log();
  test::TestClient& client = trial.client();
  client({"SET", "k", std::string(input)});
  // Of one key, it would give the count that the string claims.
  const std::string count = client("PFCOUNT k k");
  if (client("PFMERGE j k") != "+OK\r\n") return;
  client({"SET", "again", client.bulk({"GET", "j"})});
  require(client("PFCOUNT j") == count && client("PFCOUNT again") == count, "the count changes");
  client("PFADD k a b c");
  trial.require_equal_replay();
}

constexpr auto kTargets =
    std::to_array<Target>({{"restore", check_restore, dumps},
                           {"loadchunk", check_loadchunk, scandumps},
                           {"hyperloglog", check_hyperloglog, hyperloglog_strings}});

}  // namespace

std::span<const Target> value_targets() { return kTargets; }

}  // namespace winnow::fuzz
