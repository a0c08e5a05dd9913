// What python/fastmlp/_engine/device_arrays.py needs in order to trade GPU arrays through DLPack.
#include <pybind11/stl.h>

#include "backend/cuda/cuda_backend.hpp"
#include "backend/memory.hpp"
#include "bindings/arrays.hpp"
#include "bindings/engine.hpp"

namespace fastmlp::bindings {
namespace {

// How DLPack's DLManagedTensor begins.
struct DlpackHead {
  void* data;
  std::int32_t device_type, device_id;
};

void relabel_dlpack(const py::capsule& capsule, std::pair<int, int> device) {
  const std::string name = capsule.name() ? capsule.name() : "";
  if (name != "dltensor" && name != "used_dltensor") throw py::value_error("not a DLPack capsule");
  auto* head = capsule.get_pointer<DlpackHead>();
  std::tie(head->device_type, head->device_id) = device;
}

py::array gpu_array(const std::vector<Index>& shape, const py::dtype& dtype, int ordinal) {
  using Memory = Buffer<std::byte>;
  Index bytes = dtype.itemsize();
  for (const Index length : shape) bytes *= std::max<Index>(length, 1);
  auto memory = std::make_unique<Memory>(
      Memory::uninitialised(cuda_device(ordinal), bytes, Device::other_libraries_too));
  const py::capsule owner(memory.get(), [](void* p) { delete static_cast<Memory*>(p); });
  return {dtype, shape, memory.release()->data(), owner};
}

}  // namespace

void bind_device_arrays(py::module_& module) {
  module.def("relabel_dlpack", relabel_dlpack);
  module.def("gpu_array", gpu_array);
  module.def("find_gpu", find_gpu);
  module.def("wait_for_default_stream", wait_for_default_stream, py::call_guard<WithoutGil>());
  module.def("copy_from_gpu", [](py::array to, std::uintptr_t address, int ordinal) {
    cuda_device(ordinal).copy(to.mutable_data(), reinterpret_cast<const void*>(address),
                              to.nbytes());
  });
}

}  // namespace fastmlp::bindings
