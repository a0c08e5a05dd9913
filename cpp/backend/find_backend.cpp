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

template <class T>
Backend<T>& find_backend(const std::string& device) {
  if (device == "cpu") return cpu_backend<T>();
  if (device == "cuda") return cuda_backend<T>();
  throw std::invalid_argument("device must be 'cpu' or 'cuda', got '" + device + "'");
}

template Backend<float>& find_backend(const std::string&);
template Backend<double>& find_backend(const std::string&);

}  // namespace fastmlp
