cmake_minimum_required(VERSION 3.18)
project(softhca VERSION 0.1.0 DESCRIPTION "An RDMA adapter made of software" LANGUAGES C)

option(SOFTHCA_WERROR "Treat compiler warnings as errors" OFF)
set(SOFTHCA_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

include(cmake/Toolchain.cmake)
include(cmake/Layout.cmake)
include(cmake/Profiles.cmake)
include(cmake/Testing.cmake)
include(cmake/Fuzzing.cmake)

add_subdirectory(emulator)
add_subdirectory(provider)
add_subdirectory(dat)
add_subdirectory(examples)
add_subdirectory(tools/bench)
if(SOFTHCA_TESTS)
	add_subdirectory(tests)
endif()

include(cmake/Install.cmake)
