// Small whole files. Errors name the path and the cause.
#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>

#include "winnow/result.h"

namespace winnow {

inline constexpr size_t kMaxTextFileBytes = size_t{16} << 20U;

// UTF-8 text without its byte order mark. UTF-16 and binary files are refused by name.
Result<std::string> read_text_file(const std::filesystem::path& path);

// Replaces the content of an existing file whole or not at all, and keeps its permissions.
Status replace_file(const std::filesystem::path& path, std::string_view content);

}  // namespace winnow
