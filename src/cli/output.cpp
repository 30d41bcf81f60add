#include "cli/output.h"

#include <fmt/format.h>

#include <cerrno>
#include <cmath>
#include <cstdio>
#include <nlohmann/json.hpp>
#include <sstream>
#include <system_error>

#include "base/text.h"

namespace winnow::cli {
namespace {

using Json = nlohmann::ordered_json;

// It can be typed back as an argument.
std::string in_quotes(std::string_view bytes) {
  std::string text = "\"";
  for (const char c : printable(bytes)) text += c == '"' ? "\\\"" : std::string_view(&c, 1);
  return text + '"';
}

std::string readable_value(const Reply& reply) {
  switch (reply.marker) {
    case '_':
      return "(nil)";
    case ':':
    case '(':
      return "(integer) " + printable(reply.text);
    case ',':
      return "(double) " + printable(reply.text);
    case '#':
      return reply.is_yes() ? "(true)" : "(false)";
    case '+':
      return printable(reply.text);
    default:
      return reply.is_error() ? "(error) " + printable(reply.text) : in_quotes(reply.text);
  }
}

void write_readable(const Reply& reply, size_t indent, std::string& out) {
  const bool is_map = reply.marker == '%';
  if (reply.elements.empty()) {
    const std::string_view empty = is_map ? "(empty hash)" : "(empty array)";
    out.append(reply.is_list() ? std::string(empty) : readable_value(reply)).append("\n");
    return;
  }
  const size_t step = is_map ? 2 : 1;
  const size_t count = reply.elements.size() / step;
  const size_t width = std::to_string(count).size();
  for (size_t i = 0; i < count; ++i) {
    out += fmt::format("{:{}}{:{}}{} ", "", i == 0 ? 0 : indent, i + 1, width, is_map ? '#' : ')');
    if (is_map) out += readable_value(reply.elements[2 * i]) + " => ";
    write_readable(reply.elements[(step * (i + 1)) - 1], indent + width + 2, out);
  }
}

void write_raw(const Reply& reply, std::string& out) {
  for (const Reply& element : reply.elements) write_raw(element, out);
  if (!reply.elements.empty()) return;
  if (reply.marker == '#') {
    out += reply.is_yes() ? '1' : '0';
  } else {
    out += reply.text;
  }
  out += '\n';
}

// JSON cannot hold other bytes than UTF-8.
std::string json_text(const std::string& bytes) {
  try {
    std::ignore = Json(bytes).dump();
    return bytes;
  } catch (const Json::type_error&) {
    return printable(bytes);
  }
}

Json json_of(const Reply& reply) {
  if (reply.is_null()) return nullptr;
  if (reply.is_error()) return {{"error", json_text(reply.text)}};
  if (reply.marker == ':') return reply.integer();
  if (reply.marker == '#') return reply.is_yes();
  if (const auto real = parse_double(reply.text);
      reply.marker == ',' && real && std::isfinite(*real))
    return *real;
  if (!reply.is_list()) return json_text(reply.text);
  Json list = reply.marker == '%' ? Json::object() : Json::array();
  for (size_t i = 0; i < reply.elements.size(); ++i) {
    if (reply.marker != '%') {
      list.push_back(json_of(reply.elements[i]));
    } else if (i % 2 == 1) {
      list[json_text(reply.elements[i - 1].text)] = json_of(reply.elements[i]);
    }
  }
  return list;
}

[[noreturn]] void fail_to_print() {
  throw std::runtime_error("cannot write the output: " + std::generic_category().message(errno));
}

}  // namespace

std::string formatted(const Reply& reply, Format format, bool is_prose) {
  if (format == Format::kJson) return json_of(reply).dump(-1, ' ', true) + '\n';
  std::string out;
  if (format == Format::kRaw) {
    write_raw(reply, out);
  } else if (reply.marker == '=' || (is_prose && reply.marker == '$')) {
    std::istringstream lines(reply.text);
    for (std::string line; std::getline(lines, line);)
      out += printable(line.substr(0, line.size() - (line.ends_with('\r') ? 1 : 0))) + '\n';
  } else {
    write_readable(reply, 0, out);
  }
  return out;
}

void print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size()) fail_to_print();
}

void finish_printing() {
  if (std::fflush(stdout) != 0) fail_to_print();
}

void complain(std::string_view text) {
  std::ignore = std::fflush(stdout);
  std::ignore = std::fputs(fmt::format("winnow-cli: {}\n", text).c_str(), stderr);
}

}  // namespace winnow::cli
