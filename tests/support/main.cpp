#include <gtest/gtest.h>
#include <spdlog/spdlog.h>

#include <cstdlib>

int main(int argc, char** argv) {
  // Property tests repeat exactly, unless RC_PARAMS gives another seed.
  setenv("RC_PARAMS", "seed=1", /*replace=*/0);  // NOLINT(concurrency-mt-unsafe): no thread yet
  spdlog::set_level(spdlog::level::critical);
  testing::InitGoogleTest(&argc, argv);
  return RUN_ALL_TESTS();
}
