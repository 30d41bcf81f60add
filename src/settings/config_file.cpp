#include "settings/config_file.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <numeric>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/files.h"
#include "base/numbers.h"
#include "settings/setting_table.h"

namespace winnow {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::string_view kInstancesKey = "instances";

Result<Json> parse_config(const std::string& text) {
  // Deeper than the format goes, and far short of what would overflow the stack.
  constexpr int kMaxDepth = 8;
  std::set<std::string> keys;
  std::string complaint;
  const auto check = [&](int depth, Json::parse_event_t event, const Json& parsed) {
    if (depth == 1 && event == Json::parse_event_t::key) {
      const auto key = to_lower(parsed.get<std::string>());
      if (!keys.insert(key).second) complaint = fmt::format("'{}' is set twice", printable(key));
    }
    return depth <= kMaxDepth;
  };
  try {
    Json config = Json::parse(text, check, /*allow_exceptions=*/true, /*ignore_comments=*/true);
    if (!config.is_object()) complaint = "it must hold one JSON object";
    if (complaint.empty()) return config;
  } catch (const Json::exception& error) {
    // What the parser last read may be a password.
    const std::string_view message = error.what();
    const size_t start = message.find("] ") + 2;
    complaint = printable(message.substr(start, message.find("; last read") - start));
  }
  return Error{complaint};
}

Status read_instances(const Json& value, Settings& settings) {
  if (!value.is_array() || !std::ranges::all_of(value, &Json::is_string)) {
    return Error{R"(it must be a list of commands, such as ["BF.RESERVE users 0.01 1000000"])"};
  }
  settings.instances = value.get<std::vector<std::string>>();
  return {};
}

// The fewest letters to add, drop or replace.
size_t distance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::ranges::iota(row, 0U);
  for (const char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t i = 0; i < to.size(); ++i) {
      const size_t replaced = std::exchange(diagonal, row[i + 1]) + (letter == to[i] ? 0 : 1);
      row[i + 1] = std::min({replaced, row[i] + 1, row[i + 1] + 1});
    }
  }
  return row.back();
}

Error no_such_setting(const std::string& key) {
  const std::string given = to_lower(key.substr(0, 64));
  std::vector<std::string_view> names{kInstancesKey};
  for (const Setting& setting : setting_table()) names.push_back(setting.name);
  const std::string_view nearest =
      std::ranges::min(names, {}, [&](auto name) { return distance(given, name); });
  if (distance(given, nearest) > std::max<size_t>(2, given.size() / 3))
    return {"no such setting; winnow-server --help lists them"};
  return {fmt::format("no such setting; did you mean '{}'?", nearest)};
}

Status apply_key(const std::string& key, const Json& value, Settings& settings) {
  if (equals_ignoring_case(key, kInstancesKey)) return read_instances(value, settings);
  const Setting* setting = find_setting(key);
  if (setting == nullptr) return no_such_setting(key);
  if (value.is_boolean() && setting->value_name == "yes|no")
    return apply_setting(*setting, value.get<bool>() ? "yes" : "no", settings);
  if (!value.is_string() && !value.is_number()) return Error{"it must be a string or a number"};
  // As fmt shows it, 1e6 is an integer.
  if (value.is_number_float())
    return apply_setting(*setting, fmt::to_string(value.get<double>()), settings);
  const std::string text = value.is_string() ? value.get<std::string>() : value.dump();
  return apply_setting(*setting, text, settings);
}

// The tokens of valid JSON with comments, as views of it. The parser gives no positions.
std::vector<std::string_view> tokenize(std::string_view text) {
  std::vector<std::string_view> tokens;
  while (true) {
    text.remove_prefix(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
    if (text.empty()) return tokens;
    size_t size = 1;
    if (text.starts_with("//")) {
      size = std::min(text.find_first_of("\r\n"), text.size());
    } else if (text.starts_with("/*")) {
      size = text.find("*/", 2) + 2;
    } else if (text[0] == '"') {
      while (text[size] != '"') size += text[size] == '\\' ? 2U : 1U;
      ++size;
    } else {
      size = std::clamp<size_t>(text.find_first_of(" \t\r\n{}[]:,/"), 1, text.size());
    }
    if (text[0] != '/') tokens.push_back(text.substr(0, size));
    text.remove_prefix(size);
  }
}

// `text` is a valid config, so its only object is the outer one and a setting's value is one token.
void set_in_text(std::string& text, std::string_view name, const std::string& json_value) {
  const std::vector<std::string_view> tokens = tokenize(text);
  const auto offset = [&](std::string_view token) {
    return static_cast<size_t>(token.data() - text.data());
  };
  for (size_t i = 1; i + 1 < tokens.size(); ++i) {
    if (tokens[i] == ":" &&
        equals_ignoring_case(Json::parse(tokens[i - 1]).get<std::string>(), name)) {
      text.replace(offset(tokens[i + 1]), tokens[i + 1].size(), json_value);
      return;
    }
  }
  const char* newline = text.contains("\r\n") ? "\r\n" : "\n";
  text.insert(offset(tokens[0]) + 1, fmt::format("{}  \"{}\": {}{}", newline, name, json_value,
                                                 tokens[1] == "}" ? "" : ","));
}

Error in_file(const Settings& settings, std::string_view complaint) {
  return {fmt::format("{}: {}", printable(settings.config_file), complaint)};
}

}  // namespace

Status load_config_file(Settings& settings) {
  const auto text = read_text_file(settings.config_file);
  if (!text) return text.error();
  const auto config = parse_config(*text);
  if (!config) return in_file(settings, config.error().message);
  for (const auto& [key, value] : config->items()) {
    if (const Status applied = apply_key(key, value, settings); !applied) {
      return in_file(settings, fmt::format("'{}': {}", printable(key), applied.error().message));
    }
  }
  return {};
}

Status rewrite_config_file(const Settings& settings) {
  if (settings.config_file.empty()) return Error{"The server is running without a config file"};
  if (settings.changed.contains("requirepass") && !settings.requirepass_file.empty()) {
    return Error{"the password comes from 'requirepass-file', so write the new one there"};
  }
  auto text = read_text_file(settings.config_file);
  if (!text) return text.error();
  const auto config = parse_config(*text);
  if (!config) return in_file(settings, config.error().message);
  for (const std::string_view name : settings.changed) {
    const std::string value = find_setting(name)->show(settings);
    try {
      const bool is_number = parse_integer(value).has_value();
      set_in_text(*text, name, is_number ? value : Json(value).dump());
    } catch (const Json::type_error&) {
      return Error{fmt::format("'{}' is not UTF-8, so JSON cannot hold it", name)};
    }
  }
  if (!parse_config(*text)) return in_file(settings, "it no longer holds plain settings");
  return replace_file(settings.config_file, *text);
}

}  // namespace winnow
