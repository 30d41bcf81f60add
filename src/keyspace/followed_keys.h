// Keys that a snapshot has yet to save and finds by name: large ones, and those that were renamed
// under it. Each is known by its origin, the name that it had when the snapshot began. Thread-safe.
#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

namespace winnow {

class FollowedKeys {
 public:
  // These three need the lock of the keys that they name.
  void follow(std::string_view name) { note_rename(name, name); }
  void note_rename(std::string_view from, std::string_view to) {
    const std::scoped_lock lock(mutex_);
    const std::string origin = take(origins_, from).value_or(std::string(from));
    if (const auto replaced = take(origins_, to)) names_.erase(*replaced);
    origins_.emplace(to, origin);
    names_[origin] = to;
  }
  bool is_followed(std::string_view name) const {
    const std::scoped_lock lock(mutex_);
    return origins_.contains(name);
  }

  std::optional<std::string> any_origin() const {
    const std::scoped_lock lock(mutex_);
    return names_.empty() ? std::nullopt : std::optional(names_.begin()->first);
  }
  // Empty if another followed key has taken its place.
  std::optional<std::string> name_of(std::string_view origin) const {
    const std::scoped_lock lock(mutex_);
    const auto found = names_.find(origin);
    return found == names_.end() ? std::nullopt : std::optional(found->second);
  }
  void forget(std::string_view origin) {
    const std::scoped_lock lock(mutex_);
    if (const auto name = take(names_, origin)) origins_.erase(*name);
  }

 private:
  using Map = std::map<std::string, std::string, std::less<>>;

  static std::optional<std::string> take(Map& map, std::string_view key) {
    const auto found = map.find(key);
    if (found == map.end()) return std::nullopt;
    return std::move(map.extract(found).mapped());
  }

  mutable std::mutex mutex_;
  // Each is the other's inverse.
  Map names_;
  Map origins_;
};

}  // namespace winnow
