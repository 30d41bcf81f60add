// How Winnow reports what the world can cause: bad input, limits and damaged data.
#pragma once

#include <concepts>
#include <cstdint>
#include <expected>
#include <string>
#include <utility>

namespace winnow {

struct Error {
  enum class Kind : uint8_t { kInvalid, kOverMemoryLimit };

  std::string message;
  Kind kind = Kind::kInvalid;
};

// A value, or the reason that there is none. A function returns either as it is.
template <class T>
class [[nodiscard]] Result : public std::expected<T, Error> {
 public:
  Result() = default;
  template <std::convertible_to<T> From = T>
  Result(From&& value) : std::expected<T, Error>(std::in_place, std::forward<From>(value)) {}
  Result(Error error) : std::expected<T, Error>(std::unexpect, std::move(error)) {}
};

// Default-constructed, it is success.
using Status = Result<void>;

}  // namespace winnow
