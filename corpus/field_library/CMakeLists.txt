cmake_minimum_required(VERSION 3.24)

if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)
  set(CMAKE_CUDA_ARCHITECTURES 120)
endif()

project(field_library VERSION 0.4.0 LANGUAGES CUDA)

set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

set(FF_BLOCK_THREADS 128 CACHE STRING "Threads in a block of the default launch configuration")
option(FF_INLINE_PTX "Use inline PTX for carry chains" ON)

add_library(ff INTERFACE)
target_include_directories(ff INTERFACE include)
target_compile_features(ff INTERFACE cuda_std_17)
target_compile_definitions(ff INTERFACE
  FF_BLOCK_THREADS=${FF_BLOCK_THREADS}
  FF_INLINE_PTX=$<BOOL:${FF_INLINE_PTX}>)

enable_testing()
foreach(name test_primitives test_prover)
  add_executable(${name} tests/${name}.cu)
  target_link_libraries(${name} PRIVATE ff)
  add_test(NAME ${name} COMMAND ${name})
endforeach()
