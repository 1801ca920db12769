# add_subdirectory() this folder, then link clonx::clonx.
cmake_minimum_required(VERSION 3.16)
project(clonx C)

find_package(Threads REQUIRED)
find_library(PROTOBUF_C_LIBRARY protobuf-c)
find_path(PROTOBUF_C_INCLUDE_DIR protobuf-c/protobuf-c.h)
if(NOT PROTOBUF_C_LIBRARY OR NOT PROTOBUF_C_INCLUDE_DIR)
  message(FATAL_ERROR "clonx needs protobuf-c (package libprotobuf-c-dev)")
endif()
# Only the headers are needed, as the library is found at run time.
find_package(OpenCL QUIET)
if(NOT OpenCL_INCLUDE_DIR)
  message(FATAL_ERROR "clonx needs OpenCL's headers (package opencl-c-headers)")
endif()

file(GLOB sources CONFIGURE_DEPENDS src/*.c)
add_library(clonx ${sources})
add_library(clonx::clonx ALIAS clonx)
set_target_properties(clonx PROPERTIES
  C_STANDARD 11 C_VISIBILITY_PRESET hidden POSITION_INDEPENDENT_CODE ON)
target_include_directories(clonx PUBLIC include PRIVATE ${PROTOBUF_C_INCLUDE_DIR} ${OpenCL_INCLUDE_DIR})
target_link_libraries(clonx PRIVATE
  ${CMAKE_DL_LIBS} Threads::Threads ${PROTOBUF_C_LIBRARY} $<$<BOOL:${UNIX}>:m>)
# Sizes must round as they did in the compiler.
target_compile_options(clonx PRIVATE $<$<C_COMPILER_ID:GNU,Clang,AppleClang>:-ffp-contract=off>)
