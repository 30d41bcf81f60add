// What the kernels that Highway compiles for each instruction set share.
#pragma once

#include <cstdint>

// Makes a lambda a part of its kernel, with the kernel's instruction set and attributes.
#define WINNOW_KERNEL_LAMBDA __attribute__((always_inline)) HWY_ATTR

namespace winnow {

// A layer up to this size stays in the L2 cache, where a prefetch costs more than it saves.
inline constexpr uint64_t kCachedLayerBytes = uint64_t{128} << 10U;

}  // namespace winnow
