if(NOT FASTMLP_CUDA AND NOT FASTMLP_SIMULATE_CUDA)
  target_sources(fastmlp_core PRIVATE cpp/backend/cuda/absent.cpp)
  return()
endif()

if(FASTMLP_CUDA)
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
    set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 90) # newer GPUs compile the last one's PTX
  endif()
  enable_language(CUDA)
  find_package(CUDAToolkit 12.1 REQUIRED) # for a kernel parameter of over 4 KB
endif()

add_library(cuda_backend OBJECT
  cpp/backend/cuda/cublas.cpp
  cpp/backend/cuda/cuda_backend.cpp
  cpp/backend/cuda/gpu.cpp
  cpp/backend/cuda/kernels.cu
  cpp/backend/cuda/queue.cpp
  cpp/backend/cuda/runtime.cpp
  cpp/backend/cuda/tasks.cpp)
target_include_directories(cuda_backend PRIVATE cpp)
target_sources(fastmlp_core PRIVATE $<TARGET_OBJECTS:cuda_backend>)

if(FASTMLP_CUDA)
  set_target_properties(cuda_backend PROPERTIES CUDA_STANDARD 20 CUDA_VISIBILITY_PRESET hidden)
  # 554 objects that Matrix<const T> has a conversion to itself.
  target_compile_options(cuda_backend PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:--diag-suppress=554>)
  target_compile_options(cuda_backend PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-Wno-unknown-pragmas>)
  set(runtime CUDA::cudart_static)
  set(description "on")
  set(libraries "${CUDAToolkit_LIBRARY_DIR}")
  set(cublas "libcublas.so.${CUDAToolkit_VERSION_MAJOR}")
  set(cublas_lt "libcublasLt.so.${CUDAToolkit_VERSION_MAJOR}")
else()
  add_subdirectory(tests/cpp/simulated_gpu)
  set_source_files_properties(cpp/backend/cuda/kernels.cu PROPERTIES LANGUAGE CXX)
  set(runtime simulated_gpu)
  set(description "simulated")
  set(libraries "$<TARGET_FILE_DIR:simulated_gpu>")
  set(cublas "$<TARGET_FILE_NAME:simulated_gpu>")
  set(cublas_lt "${cublas}")
endif()
target_link_libraries(cuda_backend PRIVATE ${runtime})
target_link_libraries(fastmlp_core PRIVATE ${runtime})
target_compile_definitions(cuda_backend PRIVATE
  FASTMLP_CUDA_BUILD="${description}" FASTMLP_CUDA_LIBRARIES="${libraries}"
  FASTMLP_CUBLAS="${cublas}" FASTMLP_CUBLAS_LT="${cublas_lt}")
