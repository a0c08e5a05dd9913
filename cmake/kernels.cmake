find_package(xsimd 14 QUIET)
if(NOT xsimd_FOUND)
  wheel_folder(pythran xsimd_INCLUDE_DIRS)
endif()

set(FASTMLP_KERNEL_FLAGS "" CACHE STRING "More flags for the CPU kernels")

# Compiles a file of CPU kernels into the namespace `isa`, with the flags that follow.
function(add_kernels isa source)
  add_library(kernels_${isa} OBJECT cpp/backend/cpu/kernels/${source})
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

# The GEMM at int8 or at bfloat16, as the name begins.
function(add_rounded_kernels name)
  add_kernels(${name} rounded.cpp ${ARGN})
  if(name MATCHES "^bfloat16")
    target_compile_definitions(kernels_${name} PRIVATE FASTMLP_BFLOAT16)
  endif()
endfunction()

add_kernels(baseline kernels.cpp)
add_rounded_kernels(int8_baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(avx2_flags -mavx2 -mfma -mbmi -mbmi2 -mprfchw)
  set(avx512_flags ${avx2_flags} -mavx512f -mavx512cd -mavx512dq -mavx512bw -mavx512vl)
  add_kernels(avx2 kernels.cpp ${avx2_flags})
  add_kernels(avx512 kernels.cpp ${avx512_flags})
  add_rounded_kernels(int8_avx2 ${avx2_flags})
  add_rounded_kernels(int8_avx512 ${avx512_flags})
  add_rounded_kernels(int8_avx512_vnni ${avx512_flags} -mavx512vnni)
  add_rounded_kernels(bfloat16_avx512 ${avx512_flags} -mavx512bf16)
elseif(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  add_rounded_kernels(int8_neon_dotprod -march=armv8.2-a+dotprod)
endif()
if(FASTMLP_EMULATE_AVX512)
  add_kernels(emulated512 kernels.cpp -DXSIMD_WITH_EMULATED=1)
  add_rounded_kernels(int8_emulated512 -DXSIMD_WITH_EMULATED=1)
  add_rounded_kernels(bfloat16_emulated512 -DXSIMD_WITH_EMULATED=1)
  target_compile_definitions(fastmlp_core PRIVATE FASTMLP_EMULATE_AVX512)
endif()
