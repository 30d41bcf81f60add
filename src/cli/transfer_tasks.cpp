// An export is a value's chunks in a row. A large Bloom or cuckoo filter moves a chunk at a time,
// and anything else in one DUMP.
#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <memory>
#include <system_error>

#include "base/random.h"
#include "base/text.h"
#include "cli/output.h"
#include "cli/progress.h"
#include "cli/staging.h"
#include "cli/tasks.h"
#include "keyspace/chunk_file.h"

namespace winnow::cli {
namespace {

// Of the commands that move it in chunks; empty if there are none.
std::string chunk_family(std::string_view type) {
  if (type == "cuckoo") return "CF";
  return type == "bloom" || type == "window" || type == "imported" ? "BF" : "";
}

// It takes its name only when it is whole and on disk.
class NewFile {
 public:
  explicit NewFile(std::string path)
      : path_(std::move(path)),
        unfinished_(fmt::format("{}.{:x}.unfinished", path_, random_word())),
        file_(std::fopen(unfinished_.c_str(), "wbxe")) {
    require(file_ != nullptr);
  }
  NewFile(const NewFile&) = delete;
  NewFile& operator=(const NewFile&) = delete;
  ~NewFile() { unlink(unfinished_.c_str()); }

  uint64_t size() const { return size_; }
  void write(std::string_view bytes) {
    require(std::fwrite(bytes.data(), 1, bytes.size(), file_.get()) == bytes.size());
    size_ += bytes.size();
  }
  void publish() {
    require(std::fflush(file_.get()) == 0 && fsync(fileno(file_.get())) == 0 &&
            std::rename(unfinished_.c_str(), path_.c_str()) == 0);
  }

 private:
  struct Close {
    void operator()(FILE* file) const { std::ignore = std::fclose(file); }
  };

  void require(bool has_worked) const {
    if (!has_worked)
      throw std::runtime_error(
          fmt::format("{}: {}", printable(path_), std::generic_category().message(errno)));
  }

  std::string path_;
  std::string unfinished_;
  std::unique_ptr<FILE, Close> file_;
  uint64_t size_ = 0;
};

std::string_view type_in(std::string_view header) {
  ByteReader in(header.substr(kChunkHeadBytes));
  return in.get_bytes(in.get<uint8_t>());
}

bool starts_as_export(const std::string& path) {
  std::string head(kChunkHeadBytes, '\0');
  std::ifstream(path, std::ios::binary).read(head.data(), std::ssize(head));
  return chunk_size(head) != 0;
}

}  // namespace

void export_value(const Task& task) {
  namespace fs = std::filesystem;
  if (task.file == "-" || (fs::exists(task.file) && !fs::is_regular_file(task.file)))
    throw std::runtime_error("an export needs the path of a regular file");
  if (fs::exists(task.file) && !fs::is_empty(task.file) && !starts_as_export(task.file))
    throw std::runtime_error(printable(task.file) + " exists and is no export, so it is kept");
  Router router(task.server);
  const Reply stats = router.call({"STATS", task.key});
  const auto bytes = static_cast<uint64_t>(stats["memory_bytes"].integer());
  const std::string family = bytes > task.max_dump_bytes ? chunk_family(stats["type"].text) : "";
  NewFile file(task.file);
  if (family.empty()) {
    const Reply dump = router.call({"DUMP", task.key});
    if (dump.is_null()) throw std::runtime_error(printable(task.key) + " was removed");
    file.write(dump.text);
  } else {
    Progress progress("bytes");
    for_each_dumped_chunk(
        router, family + ".SCANDUMP", task.key, [&](auto&&, std::string_view chunk) {
          // Its header would promise the next version's chunks.
          if (file.size() == 0 && !router.call({"STATS", task.key})["rebuild_state"].is_null())
            throw std::runtime_error("so large a filter cannot be exported during its rebuild");
          file.write(chunk);
          progress.show(file.size(), file.size(), bytes);
        });
  }
  file.publish();
  print(fmt::format("Exported {} to {}, {} bytes\n", printable(task.key), printable(task.file),
                    file.size()));
}

void import_value(const Task& task) {
  Router router(task.server);
  const std::string taken = printable(task.key) + " exists: give --replace to replace it";
  if (!task.replaces && router.call({"EXISTS", task.key}).is_yes()) throw std::runtime_error(taken);
  std::error_code is_no_file;
  const uint64_t bytes = std::filesystem::file_size(task.file, is_no_file);
  Staging staging(router, task.key);
  Progress progress("bytes");
  std::string family;
  std::string whole;
  uint64_t done = 0;
  const Status read = read_chunk_file(task.file, [&](std::string_view chunk) {
    // Well above what DUMP gave, with the changes that LOADCHUNK cannot take.
    if (done == 0 && !is_no_file && bytes / 3 > task.max_dump_bytes / 2)
      family = chunk_family(type_in(chunk));
    family.empty() ? static_cast<void>(whole += chunk)
                   : staging.write(family + ".LOADCHUNK",
                                   std::array<std::string_view, 2>{done == 0 ? "1" : "2", chunk});
    done += chunk.size();
    progress.show(done, done, is_no_file ? 0 : bytes);
    return Status{};
  });
  if (!read) throw std::runtime_error(read.error().message);
  // SCANDUMP refuses a filter that lacks its last chunks.
  family.empty() ? staging.write("RESTORE", std::array<std::string_view, 2>{"0", whole})
                 : staging.write(family + ".SCANDUMP", std::array<std::string_view, 1>{"0"});
  if (!staging.publish(task.replaces)) throw std::runtime_error(taken);
  progress.clear();
  print(fmt::format("Imported {} from {}\n", printable(task.key), printable(task.file)));
}

}  // namespace winnow::cli
