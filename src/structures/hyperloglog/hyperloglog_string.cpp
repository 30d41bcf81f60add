// A HyperLogLog as Redis's string. proto/sketches.md is the contract.
#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <string>

#include "base/byte_codec.h"
#include "structures/hyperloglog/forms.h"

namespace winnow {
namespace {

constexpr std::string_view kMagic = "HYLL";
constexpr size_t kHeaderBytes = 16;
constexpr size_t kEncodingAt = 4;
constexpr size_t kPrecisionAt = 5;
constexpr size_t kCountAt = 8;
constexpr uint8_t kSparseEncoding = 1;
// Redis refuses an encoding with this bit, and so never misreads another precision.
constexpr uint8_t kOwnPrecision = 2;
constexpr uint64_t kStaleCount = uint64_t{1} << 63U;

// Redis's default for hll-sparse-max-bytes.
constexpr size_t kMaxSparseBytes = 3000;
constexpr uint8_t kLongZeros = 0x40;
constexpr uint8_t kRankRun = 0x80;
constexpr size_t kMaxShortZeros = 64;
constexpr size_t kMaxLongZeros = 16384;
constexpr uint8_t kMaxRunRank = 32;

uint8_t encoding_of(std::string_view bytes) { return static_cast<uint8_t>(bytes[kEncodingAt]); }

uint32_t precision_of(std::string_view bytes) {
  return (encoding_of(bytes) & kOwnPrecision) != 0 ? static_cast<uint8_t>(bytes[kPrecisionAt])
                                                   : HyperLogLog::kDefaultPrecision;
}

size_t packed_bytes(uint32_t precision) { return (size_t{3} << precision) / 4; }

void append_zeros(size_t count, std::string& out) {
  while (count > kMaxShortZeros) {
    const size_t run = std::min(count, kMaxLongZeros);
    out.push_back(static_cast<char>(kLongZeros | ((run - 1) >> 8U)));
    out.push_back(static_cast<char>(run - 1));
    count -= run;
  }
  if (count != 0) out.push_back(static_cast<char>(count - 1));
}

}  // namespace

bool HyperLogLog::looks_like_string(std::string_view bytes) {
  if (bytes.size() < kHeaderBytes || !bytes.starts_with(kMagic)) return false;
  const uint32_t precision = precision_of(bytes);
  return encoding_of(bytes) <= (kSparseEncoding | kOwnPrecision) && precision >= kMinPrecision &&
         precision <= kMaxPrecision &&
         ((encoding_of(bytes) & kSparseEncoding) != 0 ||
          bytes.size() == kHeaderBytes + packed_bytes(precision));
}

std::optional<uint64_t> HyperLogLog::count_in_string(std::string_view bytes) {
  const auto count = ByteReader(bytes.substr(kCountAt)).get<uint64_t>();
  return count < kStaleCount ? std::optional(count) : std::nullopt;
}

Result<HyperLogLog> HyperLogLog::from_string(std::string_view bytes) {
  if (!looks_like_string(bytes)) return Error{"it is no HyperLogLog string"};
  const std::string_view body = bytes.substr(kHeaderBytes);
  const uint32_t precision = precision_of(bytes);
  if ((encoding_of(bytes) & kSparseEncoding) != 0) {
    HyperLogLog loaded(precision);
    if (!loaded.load_runs(body)) return Error{"its runs do not add up to its registers"};
    return loaded;
  }
  std::array<char, hll::kGroupRegisters> padded{};
  body.copy(padded.data(), padded.size());
  const char* packed = body.size() < padded.size() ? padded.data() : body.data();
  Ranks ranks(precision);
  hll::from_packed(reinterpret_cast<const uint8_t*>(packed), ranks.size(), ranks.data());
  return HyperLogLog(ranks);
}

bool HyperLogLog::load_runs(std::string_view runs) {
  const uint32_t registers = 1U << precision_;
  uint32_t index = 0;
  ByteReader in(runs);
  while (!in.rest().empty() && index < registers) {
    const uint32_t code = in.get<uint8_t>();
    if (code < kRankRun) {
      index += 1 + (code < kLongZeros ? code : ((code - kLongZeros) << 8U) + in.get<uint8_t>());
      continue;
    }
    const uint32_t end = index + (code % 4) + 1;
    for (; index < end && end <= registers; ++index)
      raise((index * 64) + ((code - kRankRun) / 4) + 1);
    index = end;
  }
  return in.ok() && in.rest().empty() && index == registers;
}

// False if a rank is too high for a run.
bool HyperLogLog::append_runs(std::string& out) const {
  size_t next = 0;
  uint8_t highest = 0;
  // No run has this code.
  uint8_t open_run = 0;
  for_each_sparse([&](size_t index, uint8_t rank) {
    highest = std::max(highest, rank);
    const auto run = static_cast<uint8_t>(kRankRun + (4 * (rank - 1)));
    if (index == next && open_run == run && (out.back() & 3) != 3) {
      ++out.back();
    } else {
      append_zeros(index - next, out);
      out.push_back(static_cast<char>(run));
    }
    open_run = run;
    next = index + 1;
  });
  append_zeros((size_t{1} << precision_) - next, out);
  return highest <= kMaxRunRank;
}

void HyperLogLog::to_string(std::string& out, bool with_last_count) const {
  out.assign(kMagic).resize(kCountAt);
  const uint32_t last =
      with_last_count ? std::atomic_ref(last_count_).load(std::memory_order_relaxed) : kStale;
  ByteWriter(out).put((last & ~kStale) | (last >= kStale ? kStaleCount : 0));
  const bool has_own_precision = precision_ != kDefaultPrecision;
  if (has_own_precision) {
    out[kEncodingAt] = kOwnPrecision;
    out[kPrecisionAt] = static_cast<char>(precision_);
  }
  if (is_sparse_ && append_runs(out) && (has_own_precision || out.size() <= kMaxSparseBytes)) {
    out[kEncodingAt] |= kSparseEncoding;
    return;
  }
  const Ranks ranks(std::array{this});
  out.resize(kHeaderBytes + hll::dense_bytes(precision_));
  hll::to_packed(ranks.data(), ranks.size(), reinterpret_cast<uint8_t*>(&out[kHeaderBytes]));
  out.resize(kHeaderBytes + packed_bytes(precision_));
}

}  // namespace winnow
