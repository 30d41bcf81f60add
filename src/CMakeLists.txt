# One static library for each folder. A folder links only those that come before it.
function(winnow_layer folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
  add_library(winnow_${folder} STATIC ${sources})
  target_link_libraries(winnow_${folder} PUBLIC ${ARGN})
  target_precompile_headers(winnow_${folder} PRIVATE ${common_headers})
endfunction()

function(winnow_program folder)
  add_executable(winnow-${folder} ${folder}/main.cpp)
  target_link_libraries(winnow-${folder} PRIVATE winnow_${folder})
  # To load Highway takes 4 ms, which each run of the client would wait for.
  target_link_options(winnow-${folder} PRIVATE LINKER:--as-needed)
  # A sanitizer brings its own allocator.
  if(NOT WINNOW_SANITIZE)
    target_link_libraries(winnow-${folder} PRIVATE PkgConfig::jemalloc)
  endif()
endfunction()

winnow_layer(base Boost::headers fmt::fmt PkgConfig::hwy Threads::Threads)
target_include_directories(winnow_base PUBLIC . ../include)
target_include_directories(winnow_base SYSTEM PUBLIC ${xxhash_INCLUDE_DIRS})

winnow_layer(structures winnow_base PkgConfig::hwy_sort)

winnow_layer(resp winnow_base)
winnow_layer(keyspace winnow_base)
winnow_layer(settings winnow_structures spdlog::spdlog nlohmann_json::nlohmann_json)
winnow_layer(persistence winnow_keyspace winnow_settings)
winnow_layer(replication winnow_resp winnow_persistence)
winnow_layer(cluster winnow_replication)
winnow_layer(command winnow_cluster)
set_source_files_properties(command/server_state.cpp cli/main.cpp PROPERTIES
                            COMPILE_DEFINITIONS WINNOW_VERSION="${PROJECT_VERSION}")
winnow_layer(types winnow_command)
winnow_layer(metrics winnow_command PkgConfig::prometheus)
winnow_layer(net winnow_metrics OpenSSL::SSL)
winnow_layer(link winnow_base OpenSSL::SSL)
winnow_layer(server winnow_net winnow_link winnow_types CLI11::CLI11)
winnow_layer(cli winnow_cluster winnow_link CLI11::CLI11 PkgConfig::edit ${csv_library})
winnow_layer(bench winnow_types CLI11::CLI11)
# Nearly every file of these includes it.
foreach(folder command types)
  target_precompile_headers(winnow_${folder} PRIVATE command/call.h)
endforeach()

# What a program that embeds the structures links. An exported filter is read by the server's own code.
set(embedded base structures resp keyspace settings persistence replication cluster command types)
list(TRANSFORM embedded REPLACE ".+" "$<TARGET_OBJECTS:winnow_\\0>")
add_library(winnow STATIC ${embedded})
add_library(winnow::winnow ALIAS winnow)
target_compile_features(winnow PUBLIC cxx_std_23)
target_include_directories(winnow PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(winnow PRIVATE fmt::fmt spdlog::spdlog PkgConfig::hwy_sort PkgConfig::hwy
                                     Threads::Threads)

winnow_program(server)
winnow_program(cli)
winnow_program(bench)
