find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)

# Only so that the linter knows how it is compiled.
add_executable(winnow-example ../examples/embedded/ask.cpp)
target_link_libraries(winnow-example PRIVATE winnow::winnow)

# The code under test keeps its own flags. Optimising the tests' macros only slows the build.
add_compile_options(-O1)
# Clang reports those within RapidCheck's headers too.
add_compile_options($<$<CXX_COMPILER_ID:Clang>:-Wno-deprecated-declarations>)

add_library(winnow_test_support STATIC support/samples.cpp support/simulated_disk.cpp
                                       support/test_server.cpp)
target_include_directories(winnow_test_support PUBLIC .)
target_link_libraries(winnow_test_support PUBLIC winnow_bench winnow_metrics)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *_test.cpp)
if(WINNOW_SANITIZE STREQUAL "thread")
  # It runs only the concurrent tests, so the files with none need not be built.
  foreach(source ${sources})
    file(STRINGS ${source} concurrent_tests REGEX Concurrent)
    if(NOT concurrent_tests)
      list(REMOVE_ITEM sources ${source})
    endif()
  endforeach()
endif()
add_executable(winnow-tests ${sources} support/main.cpp)
target_link_libraries(winnow-tests PRIVATE winnow_test_support GTest::gmock GTest::gtest rapidcheck)
target_precompile_headers(winnow-tests PRIVATE ${common_headers} <gmock/gmock.h> <rapidcheck.h>)

file(GLOB sources CONFIGURE_DEPENDS fuzz/*.cpp)
add_executable(winnow-fuzz ${sources})
target_link_libraries(winnow-fuzz PRIVATE winnow_test_support -fsanitize=fuzzer)
target_precompile_headers(winnow-fuzz PRIVATE ${common_headers})
target_compile_definitions(winnow-fuzz PRIVATE
                           WINNOW_REFERENCE_DIR="${PROJECT_SOURCE_DIR}/docs/commands")
