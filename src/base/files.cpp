#include "base/files.h"

#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <system_error>

#include "base/text.h"

namespace winnow {
namespace {

namespace fs = std::filesystem;

using File = std::unique_ptr<FILE, decltype([](FILE* file) { (void)std::fclose(file); })>;

Error file_error(std::string_view action, const fs::path& path, std::string_view cause) {
  return {fmt::format("cannot {} {}: {}", action, printable(path.native()), cause)};
}

std::error_code last_error() { return {errno, std::generic_category()}; }

std::error_code write_and_sync(int descriptor, std::string_view content) {
  const File file(fdopen(descriptor, "wb"));
  const bool written =
      file && std::fwrite(content.data(), 1, content.size(), file.get()) == content.size() &&
      std::fflush(file.get()) == 0 && fsync(descriptor) == 0;
  return written ? std::error_code{} : last_error();
}

}  // namespace

Result<std::string> read_text_file(const fs::path& path) {
  const File file(std::fopen(path.c_str(), "rbe"));
  if (!file) return file_error("read", path, last_error().message());
  std::string text;
  std::array<char, 4096> block;
  while (std::feof(file.get()) == 0) {
    const size_t size = std::fread(block.data(), 1, block.size(), file.get());
    if (std::ferror(file.get()) != 0) return file_error("read", path, last_error().message());
    text.append(block.data(), size);
    if (text.size() > kMaxTextFileBytes) return file_error("read", path, "it is over 16 MiB");
  }
  if (text.contains('\0')) {
    return file_error("read", path, "it is UTF-16 or binary; save it as UTF-8");
  }
  if (text.starts_with("\xef\xbb\xbf")) text.erase(0, 3);
  return text;
}

Status replace_file(const fs::path& path, std::string_view content) {
  std::error_code error;
  const fs::path target = fs::canonical(path, error);
  if (error) return file_error("write", path, error.message());
  std::string temporary = target.native() + ".XXXXXX";
  const int descriptor = mkstemp(temporary.data());
  if (descriptor < 0) return file_error("write beside", path, last_error().message());
  error = write_and_sync(descriptor, content);
  const fs::perms permissions = error ? fs::perms::none : fs::status(target, error).permissions();
  if (!error) fs::permissions(temporary, permissions, error);
  if (!error) fs::rename(temporary, target, error);
  if (!error) return {};
  unlink(temporary.c_str());
  return file_error("write", path, error.message());
}

}  // namespace winnow
