// A directory in memory that keeps what was synced apart from what was only written, so that a test
// can lose the rest, tear it, fail any call or run out of space. Thread-safe.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "persistence/directory.h"

namespace winnow::test {

class SimulatedDisk : public std::enable_shared_from_this<SimulatedDisk> {
 public:
  using Pointer = std::shared_ptr<SimulatedDisk>;
  using Files = std::map<std::string, std::string>;

  enum class Fault : uint8_t {
    kNone,
    // Writes stop half way, and every other change is refused.
    kErrors,
    // Only syncs fail. As in Linux, what a failed one was given can be read but never gets synced.
    kFailedSyncs,
    // No file can grow or be created.
    kFull,
  };

  static Pointer holding(const Files& files = {});
  std::unique_ptr<Directory> directory();
  // As a process would read them.
  Files files() const;

  // A step is a call that changes something. `observe` runs before each, and may copy the disk.
  uint64_t steps() const;
  void before_each_step(std::function<void()> observe);
  void set_fault(Fault fault, uint64_t from_step = 0);

  // The disk as a new process finds it after a kill: what was unsynced is there, and still
  // unsynced.
  Pointer after_kill() const;
  // The same after a power cut. Seed 0 loses all that was unsynced. Others keep some of the names
  // and some stretches of the writes, in no order, and may leave noise in the rest.
  Pointer after_power_cut(uint64_t seed) const;

 private:
  class OpenFile;
  class OpenDirectory;

  struct Write {
    uint64_t offset;
    // Empty: the file is cut at `offset`.
    std::optional<std::string> bytes;
  };
  struct Inode {
    std::string cached;
    std::string synced;
    std::vector<Write> unsynced;
  };
  using Names = std::map<std::string, size_t>;
  // One atomic change: names that get an inode, or lose theirs.
  using Renaming = std::map<std::string, std::optional<size_t>>;
  struct State {
    std::vector<Inode> inodes;
    Names names;
    Names synced_names;
    std::vector<Renaming> unsynced_names;
    uint64_t boot = 0;
  };

  static void apply(const Write& write, std::string& bytes);
  static void apply(const Renaming& renaming, Names& names);
  static void tear(const Write& write, std::string& bytes, std::mt19937_64& random);
  Fault step();
  void change_names(const Renaming& renaming);

  mutable std::recursive_mutex mutex_;
  State state_;
  // By inode.
  std::map<size_t, int> open_files_;
  uint64_t steps_ = 0;
  std::function<void()> observe_;
  Fault fault_ = Fault::kNone;
  uint64_t fault_step_ = 0;
};

}  // namespace winnow::test
