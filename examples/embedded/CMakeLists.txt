cmake_minimum_required(VERSION 4.4)
project(ask LANGUAGES CXX)

find_package(winnow REQUIRED)
add_executable(ask ask.cpp)
target_link_libraries(ask PRIVATE winnow::winnow)
