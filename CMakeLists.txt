cmake_minimum_required(VERSION 3.18...3.31)
project(wgpnn_fast LANGUAGES CXX)

option(WGPNN_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
include_directories(csrc)
add_compile_options(-Wall -Wextra -Wno-psabi)
if(WGPNN_SANITIZE)
  add_compile_options(-O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all)
  add_compile_definitions(WGPNN_KEEP_LOOPS)
  add_link_options(-fsanitize=address,undefined)
endif()

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
pybind11_add_module(_kernels NO_EXTRAS csrc/bindings.cpp csrc/runtime.cpp)

# On macOS a second OpenMP runtime beside torch's aborts the process.
if(NOT APPLE)
  find_package(OpenMP COMPONENTS CXX)
endif()
if(OpenMP_CXX_FOUND)
  target_link_libraries(_kernels PRIVATE OpenMP::OpenMP_CXX)
else()
  message(WARNING "Building WITHOUT OpenMP: the kernels will use one thread. With Clang, install libomp.")
endif()

# Compiles csrc/vector for one instruction set, in both precisions. Further arguments are compiler flags.
function(add_instruction_set isa vector_bytes)
  foreach(real float double)
    set(variant ${isa}_${real})
    add_library(${variant} OBJECT csrc/vector/variant.cpp)
    target_compile_definitions(${variant} PRIVATE
      WGPNN_VARIANT=${variant} WGPNN_ISA=${isa} WGPNN_REAL=${real} WGPNN_VECTOR_BYTES=${vector_bytes})
    target_compile_options(${variant} PRIVATE -ffp-contract=fast ${ARGN})
    target_link_libraries(_kernels PRIVATE ${variant})
  endforeach()
endfunction()

add_instruction_set(baseline 16)
# AVX-512's 16 lanes in baseline instructions, so that any CPU can test the tails and reductions.
add_instruction_set(wide 64 -O1 -DWGPNN_KEEP_LOOPS)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_instruction_set(avx2 32 -mavx2 -mfma)
  add_instruction_set(avx512 64 -mavx512f -mavx512dq -mfma -mprefer-vector-width=512)
endif()

install(TARGETS _kernels DESTINATION wgpnn_fast)
