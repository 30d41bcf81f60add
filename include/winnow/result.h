// How Winnow reports what the world can cause: bad input, limits and damaged data.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <variant>

namespace winnow {

struct Error {
  enum class Kind : uint8_t { kInvalid, kOverMemoryLimit };

  std::string message;
  Kind kind = Kind::kInvalid;
};

// A value, or the reason that there is none.
template <class T>
class [[nodiscard]] Result {
 public:
  Result() = default;
  Result(T value) : state_(std::move(value)) {}
  Result(Error error) : state_(std::move(error)) {}

  explicit operator bool() const { return state_.index() == 0; }
  T& operator*() { return std::get<0>(state_); }
  const T& operator*() const { return std::get<0>(state_); }
  T* operator->() { return &**this; }
  const T* operator->() const { return &**this; }
  const Error& error() const { return std::get<1>(state_); }

 private:
  std::variant<T, Error> state_;
};

// Default-constructed, it is success.
using Status = Result<std::monostate>;

}  // namespace winnow
