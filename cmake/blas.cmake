if(FASTMLP_SYSTEM_BLAS)
  find_package(BLAS REQUIRED)
  target_link_libraries(fastmlp_core PUBLIC BLAS::BLAS)
  return()
endif()

# scipy-openblas32 may not be a run-time dependency, so its library is copied. Under another name,
# threadpoolctl leaves it alone, and it stays on one thread.
if(NOT FASTMLP_OPENBLAS_DIR)
  wheel_folder(scipy_openblas32 FASTMLP_OPENBLAS_DIR)
endif()
set(private_blas "libfastmlp_products${CMAKE_SHARED_LIBRARY_SUFFIX}")
configure_file("${FASTMLP_OPENBLAS_DIR}/lib/libscipy_openblas${CMAKE_SHARED_LIBRARY_SUFFIX}"
  "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/${private_blas}" COPYONLY)
install(PROGRAMS "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/${private_blas}" DESTINATION fastmlp)
target_include_directories(fastmlp_core SYSTEM PRIVATE "${FASTMLP_OPENBLAS_DIR}/include")
target_compile_definitions(fastmlp_core PRIVATE FASTMLP_BUNDLED_BLAS="${private_blas}")
