// The four ways in which a command gives an expiry time.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "command/arg_reader.h"
#include "command/call.h"

namespace winnow {

struct ExpiryForm {
  int64_t unit_millis;
  bool is_absolute;
};

inline constexpr ExpiryForm kInSeconds{1000, false};
inline constexpr ExpiryForm kInMillis{1, false};
inline constexpr ExpiryForm kAtSeconds{1000, true};
inline constexpr ExpiryForm kAtMillis{1, true};

// Reads an amount of at least `min_amount`, and gives the time that it means.
inline UnixMillis read_expiry(ArgReader& args, ExpiryForm form, const Call& call,
                              int64_t min_amount = 1, UnixMillis latest = kNever) {
  const int64_t amount = args.integer();
  UnixMillis time = 0;
  if (amount < min_amount || __builtin_mul_overflow(amount, form.unit_millis, &time) ||
      __builtin_add_overflow(time, form.is_absolute ? 0 : call.keys.now(), &time) ||
      time > latest) {
    args.fail("ERR invalid expire time in '" + std::string(call.command.name) + "' command");
  }
  return time;
}

// Gives the key that deadline, or removes it if the deadline has come.
inline void expire_at(Call& call, Entry& entry, UnixMillis deadline) {
  if (deadline <= call.keys.now()) {
    call.keys.erase(call.key);
  } else {
    call.keys.set_deadline(call.key, entry, deadline);
  }
}

}  // namespace winnow
