// A HyperLogLog as Redis's string. proto/sketches.md is the contract.
#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <memory>
#include <span>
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

// It has no branch on whether they take 0, 1 or 2 bytes, and writes 2 anyway.
char* put_zeros(size_t count, char* at) {
  for (; count > kMaxLongZeros; count -= kMaxLongZeros) at = std::copy_n("\x7f\xff", 2, at);
  const size_t less = count - 1;
  const size_t is_long = count > kMaxShortZeros ? 1 : 0;
  at[0] = static_cast<char>((less >> (8 * is_long)) | (is_long * kLongZeros));
  at[1] = static_cast<char>(less);
  return at + is_long + (count != 0 ? 1 : 0);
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
  if (runs.size() > size_t{2} * registers) return false;
  // A run has up to four.
  const auto set = std::make_unique_for_overwrite<Register[]>(4 * runs.size());
  size_t count = 0;
  uint32_t index = 0;
  size_t at = 0;
  for (; at < runs.size() && index < registers; ++at) {
    const uint32_t code = static_cast<uint8_t>(runs[at]);
    if (code >= kLongZeros && code < kRankRun) {
      if (++at == runs.size()) return false;
      index += 1 + ((code - kLongZeros) << 8U) + static_cast<uint8_t>(runs[at]);
      continue;
    }
    // Zeros and ranks come in no order that a branch could learn.
    const uint32_t is_rank = code / kRankRun;
    for (uint32_t i = 0; i < 4; ++i)
      set[count + i] = ((index + i) * 64) + (code % kRankRun / 4) + 1;
    const uint32_t length = 1 + (code & (63U >> (4 * is_rank)));
    count += size_t{is_rank} * length;
    index += length;
  }
  if (at != runs.size() || index != registers) return false;
  words_ = allocate(memory_bytes_with(precision_, count));
  is_sparse_ = count <= hll::max_sparse_size(precision_);
  if (!is_sparse_) {
    for (const Register one : std::span(set.get(), count)) raise(one);
    return true;
  }
  const size_t pages = hll::pages(precision_);
  for (size_t i = 0; i < count; ++i) {
    words_[pages + i] = static_cast<uint16_t>(set[i]);
    words_[set[i] >> 16U] = static_cast<uint16_t>(i + 1);
  }
  for (size_t page = 1; page < pages; ++page)
    words_[page] = std::max(words_[page], words_[page - 1]);
  return true;
}

// False if a rank is too high for a run.
bool HyperLogLog::append_runs(std::string& out) const {
  const size_t start = out.size();
  // Two bytes of zeros before each register and the end, and two more for each longest run of them.
  out.resize(start + (3 * sparse_size()) + (2 * ((size_t{1} << precision_) / kMaxLongZeros)) + 2);
  char* at = &out[start];
  size_t next = 0;
  uint8_t highest = 0;
  uint8_t last_rank = 0;
  for_each_sparse([&](size_t index, uint8_t rank) {
    highest = std::max(highest, rank);
    if (((index ^ next) | (size_t{last_rank} ^ rank)) == 0 && (at[-1] & 3) != 3) {
      ++at[-1];
    } else {
      at = put_zeros(index - next, at);
      *at++ = static_cast<char>(kRankRun + (4 * (rank - 1)));
    }
    last_rank = rank;
    next = index + 1;
  });
  out.resize(static_cast<size_t>(put_zeros((size_t{1} << precision_) - next, at) - out.data()));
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
