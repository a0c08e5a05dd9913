#include <stdexcept>

#include "backend/backend.hpp"
#include "backend/cpu/cpu_backend.hpp"

namespace fastmlp {

template <class T>
Backend<T>& find_backend(const std::string& device) {
  if (device == "cpu") return cpu_backend<T>();
  throw std::invalid_argument("device must be 'cpu', got '" + device + "'");
}

bool built_with_cuda() { return false; }

template Backend<float>& find_backend(const std::string&);
template Backend<double>& find_backend(const std::string&);

}  // namespace fastmlp
