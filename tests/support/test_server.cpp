#include "support/test_server.h"

#include <fmt/format.h>

#include <cstdlib>
#include <fstream>
#include <stdexcept>
#include <thread>
#include <utility>

namespace winnow::test {

std::string encode(const Words& words) {
  std::string bytes = fmt::format("*{}\r\n", words.size());
  for (const std::string& word : words) bytes += fmt::format("${}\r\n{}\r\n", word.size(), word);
  return bytes;
}

Words with_items(Words head, std::string_view prefix, uint64_t first, uint64_t end) {
  for (uint64_t i = first; i < end; ++i) head.push_back(fmt::format("{}{}", prefix, i));
  return head;
}

Words with_increments(Words head, std::string_view prefix, uint64_t first, uint64_t end,
                      uint64_t increment) {
  for (const std::string& item : with_items({}, prefix, first, end))
    head.insert(head.end(), {item, std::to_string(increment)});
  return head;
}

size_t count_of(std::string_view part, std::string_view text) {
  size_t count = 0;
  for (size_t at = text.find(part); at != std::string_view::npos; at = text.find(part, at + 1))
    ++count;
  return count;
}

TestServer::TestServer(const Catalog& catalog) : TestServer(nullptr, Durability::kNone, catalog) {}

TestServer::TestServer(std::unique_ptr<Directory> directory, Durability durability,
                       const Catalog& catalog)
    : settings_(std::make_unique<Settings>()),
      state_(std::make_unique<ServerState>(*settings_, catalog, std::move(directory))) {
  // Parallel adds are tested on a machine of any size.
  settings_->threads = 2;
  settings_->durability = durability;
}

TestClient::TestClient(TestServer& server)
    : session_(server.state(), {.address = {}, .local_address = {}, .close = [] {}}) {
  is_closed_ = !session_.admit();
}

std::string TestClient::send(std::string_view input) {
  using Next = Session::Next;
  input_ += input;
  std::string replies;
  size_t consumed = 0;
  for (Next next = Next::kRun; next != Next::kReadInput && !is_closed_;) {
    const std::string_view rest = std::string_view(input_).substr(consumed);
    if (next == Next::kRunSoon) std::this_thread::sleep_for(Session::kRetryDelay);
    const auto progress =
        next == Next::kRunLongRequest ? session_.run_long_request(rest) : session_.run(rest);
    consumed += progress.consumed;
    next = progress.next == Next::kWait ? Next::kReadInput : progress.next;
    is_closed_ = next == Next::kClose;
    const std::string_view output = session_.await_output();
    replies += output;
    session_.consume_output(output.size(), 0);
  }
  input_.erase(0, consumed);
  return replies;
}

int64_t TestClient::integer(const Words& words) {
  const std::string reply = (*this)(words);
  const size_t colon = reply.find(':');
  if (reply.starts_with('-') || colon == std::string::npos) throw std::runtime_error(reply);
  return std::stoll(reply.substr(colon + 1));
}

std::string TestClient::bulk(const Words& words) {
  const std::string reply = (*this)(words);
  const size_t dollar = reply.find('$');
  if (reply.starts_with('-') || dollar == std::string::npos) throw std::runtime_error(reply);
  const size_t start = reply.find('\n', dollar) + 1;
  return reply.substr(start, reply.size() - start - 2);
}

std::string TestClient::stat(const std::string& key, const std::string& name) {
  const std::string reply = (*this)({"STATS", key});
  size_t start = reply.find("\n" + name + "\r\n");
  if (start == std::string::npos) return {};
  start += name.size() + 3;
  start = reply[start] == '$' ? reply.find('\n', start) + 1 : start + 1;
  return reply.substr(start, reply.find('\r', start) - start);
}

Contents contents_of(TestServer& server) {
  Contents contents;
  KeyAccess keys(server.state().keyspace, kBeforeAllDeadlines);
  keys.lock_everything(LockMode::kShared);
  keys.scan(0, UINT64_MAX, [&](const Entry& entry) {
    std::string bytes;
    RecordWriter(bytes, {}).entry(keys.deadline(keys.key(entry.key()), entry), entry);
    contents.emplace(entry.key(), fmt::format("{} bytes, hash {:x}", bytes.size(), xxh3_64(bytes)));
  });
  return contents;
}

bool is_ordered(TestServer& server, const std::string& key) {
  return count_of("pool_bytes", TestClient{server}({"STATS", key})) != 0;
}

TemporaryFolder::TemporaryFolder() {
  std::string name = std::filesystem::temp_directory_path() / "winnow-test-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) throw std::runtime_error("cannot make " + name);
  path_ = name;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::filesystem::path TemporaryFolder::write(const std::string& name,
                                             std::string_view content) const {
  std::filesystem::path file = path_ / name;
  std::filesystem::create_directories(file.parent_path());
  std::ofstream(file, std::ios::binary) << content;
  return file;
}

}  // namespace winnow::test
