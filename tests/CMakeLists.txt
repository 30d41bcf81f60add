find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)

# Only so that the linter knows how it is compiled.
add_executable(winnow-example ../examples/embedded/ask.cpp)
target_link_libraries(winnow-example PRIVATE winnow::winnow)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
if(WINNOW_SANITIZE STREQUAL "thread")
  # It runs only the concurrent tests, so the files with none need not be built.
  foreach(source ${sources})
    file(STRINGS ${source} concurrent_tests REGEX Concurrent)
    if(source MATCHES "_test\\.cpp$" AND NOT concurrent_tests)
      list(REMOVE_ITEM sources ${source})
    endif()
  endforeach()
endif()
add_executable(winnow-tests ${sources})
target_include_directories(winnow-tests PRIVATE .)
# The code under test keeps its own flags. Optimising the tests' macros only slows the build.
target_compile_options(winnow-tests PRIVATE -O1)
target_link_libraries(winnow-tests PRIVATE winnow_bench winnow_metrics GTest::gmock GTest::gtest
                                           rapidcheck)
target_precompile_headers(winnow-tests PRIVATE ${common_headers} <gmock/gmock.h> <rapidcheck.h>)
