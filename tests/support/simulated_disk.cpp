#include "support/simulated_disk.h"

#include <algorithm>
#include <utility>

namespace winnow::test {
namespace {

bool survives(std::mt19937_64& random) { return random() % 3 != 0; }

StorageError io_error() { return StorageError("simulated: Input/output error"); }
StorageError no_space() { return StorageError("simulated: No space left on device", true); }

}  // namespace

class SimulatedDisk::OpenFile final : public File {
 public:
  OpenFile(Pointer disk, size_t number) : disk_(std::move(disk)), number_(number) {
    const std::scoped_lock lock(disk_->mutex_);
    ++disk_->open_files_[number_];
  }
  ~OpenFile() override {
    const std::scoped_lock lock(disk_->mutex_);
    --disk_->open_files_[number_];
  }

  uint64_t size() override {
    const std::scoped_lock lock(disk_->mutex_);
    return inode().cached.size();
  }
  void read(uint64_t offset, std::span<char> into) override {
    const std::scoped_lock lock(disk_->mutex_);
    if (inode().cached.copy(into.data(), into.size(), offset) != into.size()) throw io_error();
  }
  void write(uint64_t offset, std::initializer_list<std::string_view> parts) override {
    const std::scoped_lock lock(disk_->mutex_);
    const Fault fault = disk_->step();
    std::string bytes;
    for (const std::string_view part : parts) bytes += part;
    const bool lacks_space = fault == Fault::kFull && offset + bytes.size() > size();
    if (lacks_space) bytes.resize(size() - std::min(offset, size()));
    if (fault == Fault::kErrors) bytes.resize(bytes.size() / 2);
    if (!bytes.empty()) change({offset, std::move(bytes)});
    if (lacks_space) throw no_space();
    if (fault == Fault::kErrors) throw io_error();
  }
  void truncate(uint64_t size) override {
    const std::scoped_lock lock(disk_->mutex_);
    if (disk_->step() == Fault::kErrors) throw io_error();
    change({size, std::nullopt});
  }
  void sync() override {
    const std::scoped_lock lock(disk_->mutex_);
    const Fault fault = disk_->step();
    const std::vector<Write> writes = std::exchange(inode().unsynced, {});
    if (fault == Fault::kErrors || fault == Fault::kFailedSyncs) throw io_error();
    for (const Write& write : writes) apply(write, inode().synced);
  }
  bool is_orphan() override {
    const std::scoped_lock lock(disk_->mutex_);
    return std::ranges::count(disk_->state_.names, number_, &Names::value_type::second) == 0 &&
           disk_->open_files_[number_] == 1;
  }

 private:
  Inode& inode() { return disk_->state_.inodes[number_]; }
  void change(Write write) {
    apply(write, inode().cached);
    inode().unsynced.push_back(std::move(write));
  }

  Pointer disk_;
  size_t number_;
};

class SimulatedDisk::OpenDirectory final : public Directory {
 public:
  explicit OpenDirectory(Pointer disk) : disk_(std::move(disk)), state_(disk_->state_) {}

  bool lock(bool /*creates*/) override { return true; }
  void unlock() override {}
  std::vector<std::string> list() override {
    const std::scoped_lock lock(disk_->mutex_);
    std::vector<std::string> names;
    for (const auto& [name, number] : state_.names) names.push_back(name);
    return names;
  }
  std::shared_ptr<File> open(const std::string& name, Mode mode) override {
    const std::scoped_lock lock(disk_->mutex_);
    const bool is_new = mode == Mode::kCreate && !state_.names.contains(name);
    if (is_new) {
      if (disk_->fault_ == Fault::kFull && disk_->step() == Fault::kFull) throw no_space();
      state_.inodes.emplace_back();
      disk_->change_names({{name, state_.inodes.size() - 1}});
    }
    auto file = std::make_shared<OpenFile>(disk_, find(name));
    if (mode == Mode::kCreate && !is_new) file->truncate(0);
    return file;
  }
  void rename(const std::string& from, const std::string& to) override {
    disk_->change_names({{from, std::nullopt}, {to, find(from)}});
  }
  void link(const std::string& from, const std::string& to) override {
    disk_->change_names({{to, find(from)}});
  }
  void remove(const std::string& name) override {
    find(name);
    disk_->change_names({{name, std::nullopt}});
  }
  void sync() override {
    const std::scoped_lock lock(disk_->mutex_);
    const Fault fault = disk_->step();
    if (fault == Fault::kErrors || fault == Fault::kFailedSyncs) throw io_error();
    state_.synced_names = state_.names;
    state_.unsynced_names.clear();
  }
  std::string path_of(const std::string& name) const override { return "disk/" + name; }
  std::string boot_id() const override { return std::to_string(state_.boot); }

 private:
  size_t find(const std::string& name) const {
    const std::scoped_lock lock(disk_->mutex_);
    if (!state_.names.contains(name)) throw StorageError("simulated: no file " + name);
    return state_.names.at(name);
  }

  Pointer disk_;
  State& state_;
};

SimulatedDisk::Pointer SimulatedDisk::holding(const Files& files) {
  auto disk = std::make_shared<SimulatedDisk>();
  State& state = disk->state_;
  for (const auto& [name, bytes] : files) {
    state.names[name] = state.synced_names[name] = state.inodes.size();
    state.inodes.push_back({bytes, bytes, {}});
  }
  return disk;
}

std::unique_ptr<Directory> SimulatedDisk::directory() {
  return std::make_unique<OpenDirectory>(shared_from_this());
}

SimulatedDisk::Files SimulatedDisk::files() const {
  const std::scoped_lock lock(mutex_);
  Files files;
  for (const auto& [name, number] : state_.names) files[name] = state_.inodes[number].cached;
  return files;
}

uint64_t SimulatedDisk::steps() const {
  const std::scoped_lock lock(mutex_);
  return steps_;
}

void SimulatedDisk::before_each_step(std::function<void()> observe) {
  const std::scoped_lock lock(mutex_);
  observe_ = std::move(observe);
}

void SimulatedDisk::set_fault(Fault fault, uint64_t from_step) {
  const std::scoped_lock lock(mutex_);
  fault_ = fault;
  fault_step_ = from_step;
}

SimulatedDisk::Fault SimulatedDisk::step() {
  if (observe_) observe_();
  return steps_++ >= fault_step_ ? fault_ : Fault::kNone;
}

void SimulatedDisk::change_names(const Renaming& renaming) {
  const std::scoped_lock lock(mutex_);
  if (step() == Fault::kErrors) throw io_error();
  apply(renaming, state_.names);
  state_.unsynced_names.push_back(renaming);
}

void SimulatedDisk::apply(const Write& write, std::string& bytes) {
  if (!write.bytes) return bytes.resize(write.offset);
  bytes.resize(std::max(bytes.size(), write.offset + write.bytes->size()));
  write.bytes->copy(&bytes[write.offset], write.bytes->size());
}

void SimulatedDisk::apply(const Renaming& renaming, Names& names) {
  for (const auto& [name, number] : renaming) {
    names.erase(name);
    if (number) names[name] = *number;
  }
}

SimulatedDisk::Pointer SimulatedDisk::after_kill() const {
  const std::scoped_lock lock(mutex_);
  auto disk = std::make_shared<SimulatedDisk>();
  disk->state_ = state_;
  return disk;
}

void SimulatedDisk::tear(const Write& write, std::string& bytes, std::mt19937_64& random) {
  if (!write.bytes) return survives(random) ? apply(write, bytes) : void();
  for (size_t at = 0; at < write.bytes->size();) {
    std::string part = write.bytes->substr(at, 1 + (random() % write.bytes->size()));
    const size_t size = part.size();
    // A write of the bytes that are there already cannot harm them.
    const bool is_news = write.offset + at + size > bytes.size() ||
                         bytes.compare(write.offset + at, size, part) != 0;
    if (is_news && random() % 8 == 0) part[random() % size] ^= 0x55;
    if (survives(random)) apply({write.offset + at, std::move(part)}, bytes);
    at += size;
  }
}

SimulatedDisk::Pointer SimulatedDisk::after_power_cut(uint64_t seed) const {
  const std::scoped_lock lock(mutex_);
  std::mt19937_64 random(seed);
  Names names = state_.synced_names;
  for (const Renaming& renaming : state_.unsynced_names) {
    if (seed != 0 && survives(random)) apply(renaming, names);
  }
  Files files;
  for (const auto& [name, number] : names) {
    std::string& bytes = files[name] = state_.inodes[number].synced;
    for (const Write& write : state_.inodes[number].unsynced) {
      if (seed != 0) tear(write, bytes, random);
    }
  }
  Pointer disk = holding(files);
  disk->state_.boot = state_.boot + 1;
  return disk;
}

}  // namespace winnow::test
