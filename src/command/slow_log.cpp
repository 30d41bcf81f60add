#include "command/slow_log.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace winnow {
namespace {

constexpr size_t kMaxArguments = 32;
constexpr size_t kMaxArgumentBytes = 128;

std::vector<std::string> abridge(const CommandRow& command, resp::Args args) {
  const size_t name_words = command.is_subcommand ? 2 : 1;
  const size_t kept = args.size() > kMaxArguments ? kMaxArguments - 1 : args.size();
  std::vector<std::string> shown;
  for (const std::string_view argument : args.first(kept)) {
    if (command.has(kSecret) && shown.size() >= name_words) {
      shown.emplace_back("(redacted)");
    } else if (argument.size() > kMaxArgumentBytes) {
      shown.push_back(fmt::format("{}... ({} more bytes)", argument.substr(0, kMaxArgumentBytes),
                                  argument.size() - kMaxArgumentBytes));
    } else {
      shown.emplace_back(argument);
    }
  }
  if (kept < args.size())
    shown.push_back(fmt::format("... ({} more arguments)", args.size() - kept));
  return shown;
}

}  // namespace

void SlowLog::add(const CommandRow& command, resp::Args args, const Client& client, int64_t micros,
                  size_t max_records) {
  Record record{.id = 0,
                .unix_seconds = unix_millis() / 1000,
                .micros = micros,
                .arguments = abridge(command, args),
                .client_address = client.transport.address,
                .client_name = client.labels().name};
  const std::scoped_lock lock(mutex_);
  record.id = next_id_++;
  records_.push_front(std::move(record));
  while (records_.size() > max_records) records_.pop_back();
}

std::vector<SlowLog::Record> SlowLog::latest(size_t count) const {
  const std::scoped_lock lock(mutex_);
  return {records_.begin(),
          records_.begin() + static_cast<ptrdiff_t>(std::min(count, records_.size()))};
}

size_t SlowLog::size() const {
  const std::scoped_lock lock(mutex_);
  return records_.size();
}

void SlowLog::clear() {
  const std::scoped_lock lock(mutex_);
  records_.clear();
}

}  // namespace winnow
