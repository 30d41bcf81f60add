// The data directory, as the few calls that persistence makes. Tests put a faulty one in its place.
//
// Nothing is durable until it is synced: a file's bytes by File::sync, its name by Directory::sync.
// In this folder every failure is a StorageError, which Storage turns into a Status.
#pragma once

#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace winnow {

// Its text names the file and the cause.
class StorageError : public std::runtime_error {
 public:
  explicit StorageError(const std::string& message, bool for_want_of_space = false)
      : runtime_error(message), is_out_of_space(for_want_of_space) {}

  bool is_out_of_space;
};

class File {
 public:
  File() = default;
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  virtual ~File() = default;

  virtual uint64_t size() = 0;
  // The range lies within the file.
  virtual void read(uint64_t offset, std::span<char> into) = 0;
  virtual void write(uint64_t offset, std::initializer_list<std::string_view> parts) = 0;
  virtual void truncate(uint64_t size) = 0;
  // May run beside write(). After a failure the unsynced bytes can still be read, but no later sync
  // covers them unless they are written again.
  virtual void sync() = 0;
  // Whether it has no name left, and nobody else has it open, as a backup that reads it would.
  virtual bool is_orphan() = 0;
};

class Directory {
 public:
  enum class Mode : uint8_t { kReadOnly, kReadWrite, kCreate };

  Directory() = default;
  Directory(const Directory&) = delete;
  Directory& operator=(const Directory&) = delete;
  virtual ~Directory() = default;

  // Comes first, and shuts out every other process. False if the directory is missing.
  virtual bool lock(bool creates) = 0;
  virtual void unlock() = 0;

  virtual std::vector<std::string> list() = 0;
  // kCreate starts with an empty file, also where one exists.
  virtual std::shared_ptr<File> open(const std::string& name, Mode mode) = 0;
  virtual void rename(const std::string& from, const std::string& to) = 0;
  virtual void link(const std::string& from, const std::string& to) = 0;
  virtual void remove(const std::string& name) = 0;
  virtual void sync() = 0;

  // For messages.
  virtual std::string path_of(const std::string& name) const = 0;
  // Changes whenever unsynced writes may have been lost: with each start of the machine.
  virtual std::string boot_id() const = 0;
};

std::unique_ptr<Directory> directory_at(const std::filesystem::path& path);

}  // namespace winnow
