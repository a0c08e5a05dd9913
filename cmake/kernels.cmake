find_package(xsimd 14 QUIET)
if(NOT xsimd_FOUND)
  wheel_folder(pythran xsimd_INCLUDE_DIRS)
endif()

set(FASTMLP_KERNEL_FLAGS "" CACHE STRING "More flags for the CPU kernels")

# Compiles the CPU kernels into the namespace `isa`, with the flags that follow.
function(add_kernels isa)
  add_library(kernels_${isa} OBJECT cpp/backend/cpu/kernels/kernels.cpp)
  target_include_directories(kernels_${isa} PRIVATE cpp)
  target_include_directories(kernels_${isa} SYSTEM PRIVATE ${xsimd_INCLUDE_DIRS})
  target_compile_definitions(kernels_${isa} PRIVATE FASTMLP_ISA=${isa})
  # Only the multiply-adds that the source spells out are fused, so that every copy of a formula
  # rounds alike. GCC 12 warns about the undefined vectors inside its own AVX-512 headers.
  target_compile_options(kernels_${isa} PRIVATE ${ARGN} -ffp-contract=off
    "$<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized;-Wno-uninitialized>")
  target_compile_options(kernels_${isa} PRIVATE ${FASTMLP_KERNEL_FLAGS})
  target_sources(fastmlp_core PRIVATE $<TARGET_OBJECTS:kernels_${isa}>)
endfunction()

add_kernels(baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(avx2_flags -mavx2 -mfma -mbmi -mbmi2 -mprfchw)
  add_kernels(avx2 ${avx2_flags})
  add_kernels(avx512 ${avx2_flags} -mavx512f -mavx512cd -mavx512dq -mavx512bw -mavx512vl)
endif()
if(FASTMLP_EMULATE_AVX512)
  add_kernels(emulated512 -DXSIMD_WITH_EMULATED=1)
  target_compile_definitions(fastmlp_core PRIVATE FASTMLP_EMULATE_AVX512)
endif()
