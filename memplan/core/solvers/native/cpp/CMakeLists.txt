cmake_minimum_required(VERSION 3.18)
project(memplan_kernel LANGUAGES CXX)

option(MEMPLAN_WERROR "Treat compiler warnings as errors" OFF)
option(MEMPLAN_SANITIZE "Build with the address and undefined-behaviour sanitizers" OFF)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
nanobind_add_module(_memplan_kernel NB_STATIC NB_SUPPRESS_WARNINGS NOMINSIZE ${sources})

if(NOT MSVC)
  # Fused multiply-adds would let heuristic scores, and so plans, differ between processors.
  target_compile_options(_memplan_kernel PRIVATE -ffp-contract=off -Wall -Wextra -Wshadow
                         $<$<BOOL:${MEMPLAN_WERROR}>:-Werror>)
endif()
if(MEMPLAN_SANITIZE)
  set(sanitize -fsanitize=address,undefined -fno-sanitize-recover=all)
  target_compile_options(_memplan_kernel PRIVATE ${sanitize} -g1 -D_GLIBCXX_ASSERTIONS)
  target_link_options(_memplan_kernel PRIVATE ${sanitize})
endif()

# At the top level, because a checkout's memplan/ folder would shadow a module inside it.
install(TARGETS _memplan_kernel LIBRARY DESTINATION .)
