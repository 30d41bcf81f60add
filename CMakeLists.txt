cmake_minimum_required(VERSION 3.25)
project(winnow VERSION 0.1.0 LANGUAGES CXX)

option(WINNOW_TESTS "Define the test targets" OFF)
set(WINNOW_SANITIZE "" CACHE STRING "Value of -fsanitize=, or empty")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

add_compile_options(-Wall -Wextra -Wshadow -Wconversion -Wsign-conversion -Wold-style-cast
                    -Wnon-virtual-dtor -Wimplicit-fallthrough)
if(WINNOW_SANITIZE)
  add_compile_options(-fsanitize=${WINNOW_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=${WINNOW_SANITIZE})
endif()
if(WINNOW_SANITIZE STREQUAL "thread")
  # GCC warns that ThreadSanitizer ignores the fences in Asio.
  add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-tsan>)
endif()

find_package(Threads REQUIRED)
find_package(Boost 1.81 CONFIG REQUIRED)
find_package(fmt REQUIRED)
find_package(spdlog REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(CLI11 REQUIRED)
find_package(mimalloc REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(hwy REQUIRED IMPORTED_TARGET libhwy)
pkg_check_modules(hwy_sort REQUIRED IMPORTED_TARGET libhwy-contrib)
pkg_check_modules(xxhash REQUIRED libxxhash)
pkg_check_modules(prometheus REQUIRED IMPORTED_TARGET prometheus-cpp-core)

add_subdirectory(src)
if(WINNOW_TESTS)
  add_subdirectory(tests EXCLUDE_FROM_ALL)
endif()
