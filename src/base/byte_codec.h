// Little-endian numbers and byte strings, for everything that Winnow stores or sends.
#pragma once

#include <bit>
#include <cstdint>
#include <iterator>
#include <string>
#include <string_view>
#include <type_traits>

namespace winnow {

static_assert(std::endian::native == std::endian::little, "stored bytes are copied as they lie");

inline constexpr size_t kMaxVarintBytes = 10;

// LEB128: seven bits a byte, low bits first; the top bit says that more follow. Gives the end.
template <class Output>
Output write_varint(uint64_t value, Output out) {
  for (; value >= 0x80; value >>= 7U) *out++ = static_cast<char>(value | 0x80U);
  *out++ = static_cast<char>(value);
  return out;
}

class ByteWriter {
 public:
  explicit ByteWriter(std::string& out) : out_(out) {}

  template <class T>
    requires std::is_arithmetic_v<T>
  void put(T value) {
    if constexpr (sizeof value == 1) {
      out_.push_back(static_cast<char>(value));
    } else {
      out_.append(reinterpret_cast<const char*>(&value), sizeof value);
    }
  }

  void put_varint(uint64_t value) { write_varint(value, std::back_inserter(out_)); }
  void put_bytes(std::string_view bytes) { out_.append(bytes); }
  // Room for the caller to fill, before it writes anything else.
  char* extend(size_t bytes) { return &out_.append(bytes, '\0')[out_.size() - bytes]; }

 private:
  std::string& out_;
};

// Reading past the end gives zeros and is remembered, so a caller checks ok() once.
class ByteReader {
 public:
  explicit ByteReader(std::string_view bytes) : rest_(bytes) {}

  template <class T>
    requires std::is_arithmetic_v<T>
  T get() {
    T value{};
    get_bytes(sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
    return value;
  }

  uint64_t get_varint() {
    uint64_t value = 0;
    for (uint32_t shift = 0; shift < 64; shift += 7) {
      const auto byte = get<uint8_t>();
      value |= uint64_t{byte & 0x7fU} << shift;
      if (byte < 0x80) return value;
    }
    ok_ = false;
    return 0;
  }
  std::string_view get_bytes(uint64_t size) {
    ok_ = ok_ && size <= rest_.size();
    if (!ok_) return {};
    const std::string_view bytes = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return bytes;
  }

  std::string_view rest() const { return rest_; }
  bool ok() const { return ok_; }

 private:
  std::string_view rest_;
  bool ok_ = true;
};

}  // namespace winnow
