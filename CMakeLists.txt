cmake_minimum_required(VERSION 3.25)
project(fastmlp LANGUAGES CXX)

option(FASTMLP_CUDA "Add the CUDA back end" OFF)
option(FASTMLP_SIMULATE_CUDA "Add the CUDA back end on a simulated GPU, for tests" OFF)
option(FASTMLP_SYSTEM_BLAS "Link the system's CBLAS in place of a private OpenBLAS" OFF)
option(FASTMLP_EMULATE_AVX512 "Add 16-lane kernels that run on any CPU, for tests" OFF)
option(FASTMLP_PYTHON "Build the Python extension" ON)
option(FASTMLP_TESTS "Build the C++ tests" OFF)
option(FASTMLP_WERROR "Treat warnings as errors" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_COMPILE_WARNING_AS_ERROR ${FASTMLP_WERROR})
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wpedantic;-fno-math-errno>")

# Binaries lie together as they do in the wheel, since they find OpenBLAS beside themselves.
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${CMAKE_BINARY_DIR}/fastmlp")
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${CMAKE_BINARY_DIR}/fastmlp")

find_package(Threads REQUIRED)
if(FASTMLP_PYTHON)
  find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
else()
  find_package(Python REQUIRED COMPONENTS Interpreter)
endif()

add_library(fastmlp_core STATIC
  cpp/base/cpu_count.cpp
  cpp/base/thread_pool.cpp
  cpp/backend/find_backend.cpp
  cpp/backend/memory.cpp
  cpp/backend/cpu/blas.cpp
  cpp/backend/cpu/cpu_backend.cpp
  cpp/backend/cpu/dispatch.cpp
  cpp/backend/cpu/packing.cpp
  cpp/backend/cpu/rounded_dispatch.cpp
  cpp/model/hessian.cpp
  cpp/model/inference.cpp
  cpp/model/network.cpp
  cpp/model/staging.cpp
  cpp/train/backprop.cpp
  cpp/train/subset.cpp
  cpp/train/dense_gram.cpp
  cpp/train/gram.cpp
  cpp/train/lbfgs.cpp
  cpp/train/least_squares.cpp
  cpp/train/levenberg_marquardt.cpp
  cpp/train/normal_equations.cpp
  cpp/train/objective.cpp
  cpp/train/plan.cpp
  cpp/train/residuals.cpp
  cpp/train/soap.cpp
  cpp/train/trainer.cpp)
target_include_directories(fastmlp_core PUBLIC cpp)
target_link_libraries(fastmlp_core PUBLIC Threads::Threads ${CMAKE_DL_LIBS})

# GCC clears a small struct with `rep stos`, whose start-up shows in a one-row prediction.
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  target_compile_options(fastmlp_core PUBLIC
    "$<$<COMPILE_LANGUAGE:CXX>:-mmemset-strategy=vector_loop:512:noalign$<COMMA>libcall:-1:noalign>")
endif()

include(cmake/wheels.cmake)
include(cmake/blas.cmake)
include(cmake/kernels.cmake)
include(cmake/cuda.cmake)

add_executable(fastmlp-bench cpp/bench/main.cpp cpp/bench/options.cpp)
target_link_libraries(fastmlp-bench PRIVATE fastmlp_core)
install(TARGETS fastmlp-bench DESTINATION fastmlp)

if(FASTMLP_PYTHON)
  wheel_folder(pybind11 pybind11_ROOT)
  find_package(pybind11 CONFIG REQUIRED)
  pybind11_add_module(_core NO_EXTRAS
    cpp/bindings/arrays.cpp
    cpp/bindings/derivatives.cpp
    cpp/bindings/device_arrays.cpp
    cpp/bindings/module.cpp
    cpp/bindings/network.cpp
    cpp/bindings/state.cpp
    cpp/bindings/table.cpp
    cpp/bindings/training.cpp)
  target_link_libraries(_core PRIVATE fastmlp_core)
  install(TARGETS _core DESTINATION fastmlp)
endif()

# Links the Python sources in too, so that PYTHONPATH=<build folder> imports this build.
if(FASTMLP_PYTHON AND NOT SKBUILD)
  file(GLOB sources CONFIGURE_DEPENDS python/fastmlp/*.py python/fastmlp/*/__init__.py)
  list(TRANSFORM sources REPLACE "(python/fastmlp/[^/]+)/__init__.py" "\\1")
  file(MAKE_DIRECTORY "${CMAKE_BINARY_DIR}/fastmlp")
  foreach(source IN LISTS sources)
    cmake_path(GET source FILENAME name)
    file(CREATE_LINK "${source}" "${CMAKE_BINARY_DIR}/fastmlp/${name}" SYMBOLIC)
  endforeach()
endif()

if(FASTMLP_TESTS)
  enable_testing()
  add_subdirectory(tests/cpp)
endif()
