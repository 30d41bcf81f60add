cmake_minimum_required(VERSION 4.4)
project(winnow VERSION 0.1.0 LANGUAGES CXX)

if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 16)
  message(FATAL_ERROR "Winnow needs GCC 16 or later, and this is ${CMAKE_CXX_COMPILER_VERSION}")
endif()

option(WINNOW_TESTS "Define the test targets" OFF)
set(WINNOW_SANITIZE "" CACHE STRING "Value of -fsanitize=, or empty")

set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

add_compile_options(-Wall -Wextra -Wshadow -Wconversion -Wsign-conversion -Wold-style-cast
                    -Wnon-virtual-dtor -Wimplicit-fallthrough)
if(WINNOW_SANITIZE)
  add_compile_options(-fsanitize=${WINNOW_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_compile_definitions(_GLIBCXX_ASSERTIONS WINNOW_SANITIZE)
  add_link_options(-fsanitize=${WINNOW_SANITIZE})
endif()
if(WINNOW_SANITIZE MATCHES address)
  # What guides libFuzzer. The other programs only count, so one build serves it and the tests.
  add_compile_options(-fsanitize-coverage=inline-8bit-counters,pc-table)
endif()

find_package(Threads REQUIRED)
find_package(Boost 1.81 CONFIG REQUIRED)
find_package(fmt REQUIRED)
find_package(spdlog REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(CLI11 REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(hwy REQUIRED IMPORTED_TARGET libhwy)
pkg_check_modules(hwy_sort REQUIRED IMPORTED_TARGET libhwy-contrib)
pkg_check_modules(jemalloc REQUIRED IMPORTED_TARGET jemalloc)
pkg_check_modules(edit REQUIRED IMPORTED_TARGET libedit)
find_library(csv_library csv REQUIRED)
pkg_check_modules(xxhash REQUIRED libxxhash)
pkg_check_modules(prometheus REQUIRED IMPORTED_TARGET prometheus-cpp-core)

# Parsed once for each folder.
set(common_headers <algorithm> <atomic> <chrono> <expected> <filesystem> <functional> <map> <memory>
                   <mutex> <optional> <ranges> <span> <string> <thread> <variant> <vector>
                   <fmt/format.h>)

add_subdirectory(src)
if(PROJECT_IS_TOP_LEVEL)
  add_subdirectory(packaging)
endif()
if(WINNOW_TESTS)
  add_subdirectory(tests EXCLUDE_FROM_ALL)
endif()
