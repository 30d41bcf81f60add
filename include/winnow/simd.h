#pragma once

#include <string_view>

namespace winnow {

// The instruction set that the kernels chose on this CPU, such as "AVX2" or "NEON".
std::string_view simd_target();

}  // namespace winnow
