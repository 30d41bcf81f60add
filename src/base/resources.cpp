#include "base/resources.h"

#include <fcntl.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <fstream>
#include <string>
#include <vector>

#include "base/descriptor.h"

namespace winnow {
namespace {

namespace fs = std::filesystem;

// The folders of every control group above the process, in cgroup v2 and v1: any may set a limit.
std::vector<fs::path> cgroup_folders(const fs::path& root) {
  std::vector<fs::path> folders;
  std::ifstream membership(root / "proc/self/cgroup");
  std::string id;
  std::string controllers;
  std::string group;
  while (std::getline(membership, id, ':') && std::getline(membership, controllers, ':') &&
         std::getline(membership, group)) {
    folders.push_back(root / "sys/fs/cgroup" / controllers);
    for (const fs::path& part : fs::path(group).relative_path()) {
      folders.push_back(folders.back() / part);
    }
  }
  return folders;
}

// The number at `position` in the file. Where there is no limit ("max", -1, no file), 0.
uint64_t read_number(const fs::path& path, int position = 0) {
  std::ifstream file(path);
  int64_t number = 0;
  for (int i = 0; i <= position; ++i) file >> number;
  return file && number > 0 ? static_cast<uint64_t>(number) : 0;
}

uint64_t page_bytes() { return static_cast<uint64_t>(getpagesize()); }

}  // namespace

uint32_t available_cpus(const fs::path& root) {
  cpu_set_t allowed;
  const bool known = sched_getaffinity(0, sizeof allowed, &allowed) == 0;
  auto cpus = static_cast<uint64_t>(known ? CPU_COUNT(&allowed) : CPU_SETSIZE);
  const auto apply_quota = [&](uint64_t quota, uint64_t period) {
    if (quota != 0 && period != 0) cpus = std::min(cpus, (quota + period - 1) / period);
  };
  for (const fs::path& folder : cgroup_folders(root)) {
    apply_quota(read_number(folder / "cpu.max"), read_number(folder / "cpu.max", 1));
    apply_quota(read_number(folder / "cpu.cfs_quota_us"),
                read_number(folder / "cpu.cfs_period_us"));
  }
  return static_cast<uint32_t>(cpus);
}

uint64_t available_memory_bytes(const fs::path& root) {
  uint64_t bytes = static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES)) * page_bytes();
  for (const fs::path& folder : cgroup_folders(root)) {
    for (const char* name : {"memory.max", "memory.limit_in_bytes"}) {
      if (const uint64_t limit = read_number(folder / name)) bytes = std::min(bytes, limit);
    }
  }
  return bytes;
}

// To open the file takes ten times as long as to read it.
uint64_t resident_bytes() {
  static const Descriptor kFile(open("/proc/self/statm", O_RDONLY | O_CLOEXEC));
  std::array<char, 256> text{};
  const char* end =
      text.data() + std::max<ssize_t>(pread(kFile.get(), text.data(), text.size() - 1, 0), 0);
  uint64_t pages = 0;
  std::from_chars(std::min(std::find(text.cbegin(), end, ' ') + 1, end), end, pages);
  return pages * page_bytes();
}

}  // namespace winnow
