#include <pybind11/stl.h>

#include "backend/cpu/blas.hpp"
#include "backend/cpu/kernel_table.hpp"
#include "backend/cpu/rounded_kernels.hpp"
#include "backend/cuda/cuda_backend.hpp"
#include "base/thread_pool.hpp"
#include "bindings/engine.hpp"

namespace fastmlp::bindings {
namespace {

using namespace py::literals;

void bind_errors(py::module_& module) {
  py::register_local_exception<Diverged>(module, "Diverged", PyExc_ArithmeticError);
  static const py::handle invalid_cell =
      py::exception<InvalidCell>(module, "InvalidCell", PyExc_ValueError).release();
  py::register_local_exception_translator([](std::exception_ptr thrown) {
    try {
      std::rethrow_exception(thrown);
    } catch (const InvalidCell& cell) {
      py::set_error(invalid_cell,
                    py::make_tuple(static_cast<int>(cell.array), cell.row, cell.column));
    } catch (const OutOfDeviceMemory& error) {
      py::set_error(PyExc_MemoryError, error.what());
    }
  });
}

template <class T>
void bind_precision(py::module_ module) {
  const auto engine = bind_engine<T>(module);
  bind_state<T>(engine);
  bind_training<T>(module, engine);
  bind_derivatives<T>(engine);
}

py::object instructions_for(Precision precision) {
  const RoundedKernels* kernels = rounded_kernels(precision);
  return kernels ? py::cast(kernels->name) : py::none();
}

py::dict build_info() {
  return py::dict("isa"_a = instruction_set().name,
                  "supported_isas"_a = supported_instruction_sets(),
                  "bfloat16"_a = instructions_for(Precision::bfloat16),
                  "int8"_a = instructions_for(Precision::int8), "blas"_a = blas_description(),
                  "compiler"_a = __VERSION__, "cuda"_a = cuda_build());
}

}  // namespace
}  // namespace fastmlp::bindings

// For threadpoolctl, which finds thread pools through the symbols of loaded libraries.
extern "C" PYBIND11_EXPORT int fastmlp_thread_count() { return fastmlp::thread_count(); }

PYBIND11_MODULE(_core, module) {
  using namespace fastmlp;
  using namespace fastmlp::bindings;
  instruction_set();  // a mistaken FASTMLP_ISA fails the import
  bind_errors(module);

  bind_device_arrays(module);
  bind_table(module);
  bind_training_options(module);
  bind_terms(module);
  bind_precision<float>(module.def_submodule("float32"));
  bind_precision<double>(module.def_submodule("float64"));
  module.attr("ACTIVATIONS") = py::tuple(py::cast(Activations::names()));
  module.attr("LEAST_ROUNDED_SIDE") = kLeastRoundedSide;
  module.def("build_info", build_info);
  module.def("thread_count", thread_count);
  module.def("set_thread_count", set_thread_count);
  module.def("allow_tf32", allow_tf32);
  module.def("set_single_threaded", set_single_threaded);
}
