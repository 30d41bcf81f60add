#include "metrics/html.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

namespace winnow::html {

std::string_view style_sheet() {
  return R"(
:root { color-scheme: light dark; --ink: #1c2128; --soft: #59636e; --line: #dde2e7; --page: #fff;
  --well: #eef1f4; --bad: #c2232d; --warn: #8f5d00; --busy: #0a62c9; --good: #1a7535 }
@media (prefers-color-scheme: dark) { :root { --ink: #e4e9ef; --soft: #9aa4af; --line: #30363d;
  --page: #10141a; --well: #262c34; --bad: #ff7b72; --warn: #e3b341; --busy: #6cb2ff;
  --good: #56d364 } }
body { font: 14px/1.45 system-ui, sans-serif; color: var(--ink); background: var(--page);
  max-width: 1280px; margin: 0 auto; padding: 20px 24px 40px }
header { display: flex; flex-wrap: wrap; gap: 8px 16px; align-items: baseline }
header form { margin-left: auto }
input, button { font: inherit; padding: 3px 8px }
h1 { font-size: 22px; margin: 0 }
h2 { font-size: 16px; margin: 28px 0 6px }
a { color: var(--busy) }
dl { display: flex; flex-wrap: wrap; gap: 8px 36px; margin: 16px 0 0 }
dd { margin: 0 }
dt, th, small, .soft { color: var(--soft); font-size: 12px; font-weight: normal }
nav { margin-top: 12px } nav a { margin-right: 16px }
td small { display: block }
section { overflow-x: auto }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums }
th, td { text-align: left; padding: 6px 16px 6px 0; border-bottom: 1px solid var(--line);
  white-space: nowrap; vertical-align: baseline }
.number { text-align: right }
.text { white-space: normal; min-width: 200px }
.key { font-family: ui-monospace, monospace; white-space: break-spaces; overflow-wrap: anywhere;
  min-width: 140px; max-width: 320px }
.bad { color: var(--bad) } .warn { color: var(--warn) } .busy { color: var(--busy) }
.good { color: var(--good) }
.badge { border: 1px solid; border-radius: 10px; padding: 0 8px; font-size: 12px;
  white-space: nowrap }
.bar { display: inline-block; width: 56px; height: 8px; margin-right: 8px; border-radius: 4px;
  background: var(--well); overflow: hidden }
.bar i { display: block; height: 100%; background: currentColor }
.heights { display: inline-flex; gap: 2px; align-items: flex-end; height: 18px; margin-right: 8px }
.heights i { width: 7px; background: currentColor }
)";
}

std::string escaped(std::string_view text) {
  std::string out;
  for (const char c : text) {
    if (std::string_view("<>&\"'").contains(c)) {
      out += fmt::format("&#{};", static_cast<int>(c));
    } else {
      out.push_back(c);
    }
  }
  return out;
}

std::string count(double number) {
  std::string digits = fmt::format("{:.0f}", number);
  for (size_t end = digits.size(); end > 3; end -= 3) digits.insert(end - 3, 1, ',');
  return digits;
}

std::string size(double bytes) {
  constexpr std::array kUnits{"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  size_t unit = 0;
  for (; bytes >= 1024 && unit + 1 < kUnits.size(); ++unit) bytes /= 1024;
  return fmt::format("{:.{}f} {}", bytes, unit == 0 ? 0 : 1, kUnits[unit]);
}

std::string percent(double share) {
  if (share >= 10) return count(100 * share) + '%';
  if (share != 0 && share < 1e-6) return fmt::format("{:.2g}", share);
  return fmt::format("{:.{}g}%", 100 * share, share < 0.01 ? 2 : 3);
}

std::string duration(double seconds) {
  const auto whole = static_cast<uint64_t>(std::max(seconds, 0.0));
  if (whole < 60) return fmt::format("{} s", whole);
  if (whole < 3600) return fmt::format("{} min", whole / 60);
  if (whole < 86400) return fmt::format("{} h {} min", whole / 3600, whole / 60 % 60);
  return fmt::format("{} d {} h", whole / 86400, whole / 3600 % 24);
}

std::string badge(std::string_view tone, std::string_view text) {
  return fmt::format(R"(<span class="badge {}">{}</span>)", tone, text);
}

std::string bar(double share, std::string_view tone, std::string_view caption) {
  return fmt::format(R"(<span class="bar {}"><i style="width:{:.0f}%"></i></span>{})",
                     tone.empty() ? "soft" : tone, 100 * std::clamp(share, 0.0, 1.0), caption);
}

}  // namespace winnow::html
