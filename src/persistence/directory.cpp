#include "persistence/directory.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include <boost/container/small_vector.hpp>
#include <cerrno>
#include <fstream>
#include <system_error>
#include <utility>

#include "base/descriptor.h"
#include "base/text.h"

namespace winnow {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void fail(std::string_view action, const fs::path& path, int code = errno) {
  throw StorageError(fmt::format("cannot {} {}: {}", action, printable(path.native()),
                                 std::generic_category().message(code)),
                     code == ENOSPC || code == EDQUOT || code == EFBIG);
}

template <class T>
T checked(T result, std::string_view action, const fs::path& path) {
  if (result < 0) fail(action, path);
  return result;
}

class PosixFile final : public File {
 public:
  PosixFile(int descriptor, fs::path path) : descriptor_(descriptor), path_(std::move(path)) {}

  uint64_t size() override {
    return static_cast<uint64_t>(checked(lseek(descriptor_.get(), 0, SEEK_END), "read", path_));
  }

  void read(uint64_t offset, std::span<char> into) override {
    while (!into.empty()) {
      const auto size = static_cast<size_t>(
          checked(pread(descriptor_.get(), into.data(), into.size(), static_cast<off_t>(offset)),
                  "read", path_));
      if (size == 0) fail("read", path_, ENODATA);
      offset += size;
      into = into.subspan(size);
    }
  }

  void write(uint64_t offset, std::initializer_list<std::string_view> parts) override {
    boost::container::small_vector<iovec, 4> rest;
    for (const std::string_view part : parts) {
      if (!part.empty()) rest.push_back({const_cast<char*>(part.data()), part.size()});
    }
    while (!rest.empty()) {
      auto size = static_cast<size_t>(
          checked(pwritev(descriptor_.get(), rest.data(), static_cast<int>(rest.size()),
                          static_cast<off_t>(offset)),
                  "write", path_));
      offset += size;
      while (!rest.empty() && size >= rest.front().iov_len) {
        size -= rest.front().iov_len;
        rest.erase(rest.begin());
      }
      if (!rest.empty()) {
        rest.front() = {static_cast<char*>(rest.front().iov_base) + size,
                        rest.front().iov_len - size};
      }
    }
  }

  void truncate(uint64_t size) override {
    checked(ftruncate(descriptor_.get(), static_cast<off_t>(size)), "truncate", path_);
  }

  void sync() override { checked(fdatasync(descriptor_.get()), "sync", path_); }

  // The kernel grants a write lease only to the sole holder of a file.
  bool is_orphan() override {
    struct stat status{};
    return fstat(descriptor_.get(), &status) == 0 && status.st_nlink == 0 &&
           fcntl(descriptor_.get(), F_SETLEASE, F_WRLCK) == 0 &&
           fcntl(descriptor_.get(), F_SETLEASE, F_UNLCK) == 0;
  }

 private:
  Descriptor descriptor_;
  fs::path path_;
};

class PosixDirectory final : public Directory {
 public:
  explicit PosixDirectory(fs::path path) : path_(std::move(path)) {}

  bool lock(bool creates) override {
    if (creates) create(fs::absolute(path_).lexically_normal());
    const int descriptor = ::open(path_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (descriptor < 0 && errno == ENOENT && !creates) return false;
    descriptor_ = std::make_unique<Descriptor>(checked(descriptor, "open the directory", path_));
    if (flock(descriptor, LOCK_EX | LOCK_NB) == 0) return true;
    if (errno != EWOULDBLOCK) fail("lock", path_);
    throw StorageError(
        fmt::format("{} is locked: another winnow-server is using it", printable(path_.native())));
  }

  void unlock() override { descriptor_.reset(); }

  std::vector<std::string> list() override {
    std::vector<std::string> names;
    std::error_code error;
    for (fs::directory_iterator at(path_, error), end; !error && at != end; at.increment(error)) {
      names.push_back(at->path().filename());
    }
    if (error) fail("list", path_, error.value());
    return names;
  }

  std::shared_ptr<File> open(const std::string& name, Mode mode) override {
    const int flags = O_CLOEXEC | (mode == Mode::kReadOnly ? O_RDONLY : O_RDWR) |
                      (mode == Mode::kCreate ? O_CREAT | O_TRUNC : 0);
    fs::path path = path_ / name;
    const int descriptor = checked(openat(self(), name.c_str(), flags, 0600), "open", path);
    return std::make_shared<PosixFile>(descriptor, std::move(path));
  }

  void rename(const std::string& from, const std::string& to) override {
    if (renameat(self(), from.c_str(), self(), to.c_str()) != 0) fail("rename", path_ / from);
  }
  void link(const std::string& from, const std::string& to) override {
    if (linkat(self(), from.c_str(), self(), to.c_str(), 0) != 0) fail("link", path_ / to);
  }
  void remove(const std::string& name) override {
    if (unlinkat(self(), name.c_str(), 0) != 0) fail("remove", path_ / name);
  }
  void sync() override { checked(fsync(self()), "sync", path_); }

  std::string path_of(const std::string& name) const override {
    return printable((path_ / name).native());
  }

  std::string boot_id() const override {
    constexpr const char* kPath = "/proc/sys/kernel/random/boot_id";
    std::string id;
    if (!(std::ifstream(kPath) >> id)) fail("read", kPath);
    return id;
  }

 private:
  int self() const { return descriptor_->get(); }

  // With its parents, each synced into the one above it.
  static void create(const fs::path& path) {
    if (access(path.c_str(), F_OK) == 0 || errno != ENOENT) return;
    const fs::path parent = path.parent_path();
    create(parent);
    if (mkdir(path.c_str(), 0700) != 0 && errno != EEXIST) fail("create", path);
    const Descriptor above(
        checked(::open(parent.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC), "open", parent));
    checked(fsync(above.get()), "sync", parent);
  }

  fs::path path_;
  std::unique_ptr<Descriptor> descriptor_;
};

}  // namespace

std::unique_ptr<Directory> directory_at(const fs::path& path) {
  return std::make_unique<PosixDirectory>(path);
}

}  // namespace winnow
