// What the machine and the process's control group grant, and what the process uses of it.
#pragma once

#include <cstdint>
#include <filesystem>

namespace winnow {

// `root` is where /proc and /sys are found.
uint32_t available_cpus(const std::filesystem::path& root = "/");
uint64_t available_memory_bytes(const std::filesystem::path& root = "/");

uint64_t resident_bytes();

}  // namespace winnow
