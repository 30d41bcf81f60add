# Only Clang can instrument code for libFuzzer. It is to use the standard library that GCC has.
set(CMAKE_CXX_COMPILER clang++-22)
execute_process(COMMAND c++ -print-libgcc-file-name OUTPUT_VARIABLE libgcc
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
cmake_path(GET libgcc PARENT_PATH gcc_dir)
set(CMAKE_CXX_FLAGS_INIT --gcc-install-dir=${gcc_dir})
