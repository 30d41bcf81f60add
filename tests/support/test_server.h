// A whole server but for its sockets, and clients that talk RESP to it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "command/session.h"
#include "types/catalog.h"

namespace winnow::test {

using Words = std::vector<std::string>;

std::string encode(const Words& words);
// `head`, and then the items "<prefix>first" up to before "<prefix>end".
Words with_items(Words head, std::string_view prefix, uint64_t first, uint64_t end);
// The same, with `increment` after each.
Words with_increments(Words head, std::string_view prefix, uint64_t first, uint64_t end,
                      uint64_t increment);
size_t count_of(std::string_view part, std::string_view text);

class TestServer {
 public:
  // It keeps nothing on disk.
  explicit TestServer(const Catalog& catalog = full_catalog());
  // It has yet to load().
  explicit TestServer(std::unique_ptr<Directory> directory,
                      Durability durability = Durability::kAlways,
                      const Catalog& catalog = full_catalog());

  Status load() { return state_->storage.load(); }

  Settings& settings() { return *settings_; }
  ServerState& state() { return *state_; }
  uint64_t used_memory() { return state_->keyspace.budget().used(); }

 private:
  std::unique_ptr<Settings> settings_;
  std::unique_ptr<ServerState> state_;
};

class TestClient {
 public:
  explicit TestClient(TestServer& server);

  // These give the replies' bytes. What a waiting request gets comes with a later call.
  std::string send(std::string_view input);
  std::string operator()(const Words& words) { return send(encode(words)); }
  std::string operator()(const char* line) { return send(std::string(line) + "\r\n"); }

  int64_t integer(const Words& words);
  // The content of a reply that is, or ends in, one bulk string.
  std::string bulk(const Words& words);
  // One figure of STATS; empty if there is none.
  std::string stat(const std::string& key, const std::string& name);
  bool is_closed() const { return is_closed_; }

 private:
  Session session_;
  std::string input_;
  bool is_closed_ = false;
};

// Every key with a digest of its deadline and its bytes.
using Contents = std::map<std::string, std::string>;
Contents contents_of(TestServer& server);

// The memory of such a value depends on chance, and on the order in which it was written.
bool is_ordered(TestServer& server, const std::string& key);

class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path write(const std::string& name, std::string_view content) const;

 private:
  std::filesystem::path path_;
};

}  // namespace winnow::test
