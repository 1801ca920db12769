cmake_minimum_required(VERSION 3.16)
project(frames C)

find_package(clonx REQUIRED)
find_package(OpenCL REQUIRED)

add_executable(frames frames.c)
target_link_libraries(frames PRIVATE clonx::clonx OpenCL::OpenCL)
