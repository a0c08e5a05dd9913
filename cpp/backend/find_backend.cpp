#include <charconv>
#include <stdexcept>

#include "backend/backend.hpp"
#include "backend/cpu/cpu_backend.hpp"
#include "backend/cuda/cuda_backend.hpp"

namespace fastmlp {

Precision find_precision(const std::string& name) {
  if (name == "float32" || name == "float64") return Precision::full;
  if (name == "bfloat16") return Precision::bfloat16;
  if (name == "int8") return Precision::int8;
  throw std::invalid_argument("unknown precision '" + name + "'");
}

int find_gpu(const std::string& device) {
  if (device == "cuda") return default_gpu();
  const std::string prefix = "cuda:";
  const char* end = device.data() + device.size();
  if (int ordinal = -1; device.starts_with(prefix) &&
                        std::from_chars(device.data() + prefix.size(), end, ordinal).ptr == end &&
                        ordinal >= 0) {
    return ordinal;
  }
  throw std::invalid_argument("device must be 'cpu', 'cuda', or one GPU such as 'cuda:1', got '" +
                              device + "'");
}

template <class T>
Backend<T>& find_backend(const std::string& device) {
  return device == "cpu" ? cpu_backend<T>() : cuda_backend<T>(find_gpu(device));
}

template Backend<float>& find_backend(const std::string&);
template Backend<double>& find_backend(const std::string&);

}  // namespace fastmlp
