add_library(simulated_gpu SHARED cublas.cpp runtime.cpp warps.cpp)
set_target_properties(simulated_gpu PROPERTIES CXX_VISIBILITY_PRESET default)
target_include_directories(simulated_gpu PUBLIC . PRIVATE "${PROJECT_SOURCE_DIR}/cpp")
target_include_directories(simulated_gpu SYSTEM PRIVATE "${FASTMLP_OPENBLAS_DIR}/include")
target_link_libraries(simulated_gpu PRIVATE "${FASTMLP_OPENBLAS_DIR}/lib/libscipy_openblas.so")
target_compile_options(simulated_gpu PRIVATE -U_FORTIFY_SOURCE) # which forbids jumping between stacks
