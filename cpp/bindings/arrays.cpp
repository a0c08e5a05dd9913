#include "bindings/arrays.hpp"

#include <bit>

namespace fastmlp::bindings {
namespace {

std::optional<Element> element_of(const py::dtype& dtype) {
  using enum Element;
  const int size_class = std::countr_zero(static_cast<std::size_t>(dtype.itemsize()));
  if (size_class > 3) return std::nullopt;
  switch (dtype.kind()) {
    case 'f':
      return std::array{f16, f16, f32, f64}[size_class];
    case 'i':
      return std::array{i8, i16, i32, i64}[size_class];
    case 'b':
    case 'u':
      return std::array{u8, u16, u32, u64}[size_class];
    default:
      return std::nullopt;
  }
}

// A DeviceArray describes its memory with a NumPy array, which nothing on the host may read.
py::object layout_of(py::handle object) { return py::getattr(object, "layout", py::none()); }

template <class T>
py::array_t<T> contiguous(py::handle object) {
  if (!py::isinstance<py::array_t<T, py::array::c_style>>(object)) {
    throw py::type_error("a part of a sparse array has the wrong type");
  }
  return py::reinterpret_borrow<py::array_t<T>>(object);
}

}  // namespace

std::optional<DenseArray> try_dense(py::handle object) {
  if (Py_TYPE(object.ptr()) != py::detail::npy_api::get().PyArray_Type_) return std::nullopt;
  const auto array = py::reinterpret_borrow<py::array>(object);
  const py::dtype dtype = array.dtype();
  const auto element = element_of(dtype);
  if (!element || array.ndim() < 1 || array.ndim() > 2) return std::nullopt;
  const bool column = array.ndim() == 1;
  return DenseArray{.data = static_cast<const char*>(array.data()),
                    .rows = array.shape()[0],
                    .cols = column ? 1 : array.shape()[1],
                    .row_bytes = array.strides()[0],
                    .col_bytes = column ? dtype.itemsize() : array.strides()[1],
                    .element = *element,
                    .swapped = dtype.byteorder() == '>'};
}

DenseArray as_dense(py::handle object) {
  if (const auto array = try_dense(object)) return *array;
  auto array = try_dense(layout_of(object));
  if (!array) throw py::type_error("expected an array of real numbers");
  array->on_device = true;
  return *array;
}

template <class T>
InputArray<T> as_input(py::handle object) {
  if (!py::isinstance<py::tuple>(object)) return {as_dense(object), {}};
  const auto parts = py::reinterpret_borrow<py::tuple>(object);
  const auto values = contiguous<T>(parts[0]);
  const auto columns = contiguous<std::int32_t>(parts[1]);
  const auto starts = contiguous<Index>(parts[2]);
  return {{},
          {values.data(), columns.data(), starts.data(), starts.size() - 1, parts[3].cast<Index>(),
           min(values.size(), columns.size())}};
}

template <class T>
OutputArray<T> as_output(py::handle object, Index rows, Index cols) {
  const py::object layout = layout_of(object);
  const bool on_device = !layout.is_none();
  if (on_device) object = layout;
  if (!py::isinstance<py::array_t<T>>(object)) throw py::type_error("out has the wrong type");
  auto array = py::reinterpret_borrow<py::array_t<T>>(object);
  if (array.ndim() != 2 || array.shape(0) != rows || array.shape(1) != cols) {
    throw py::value_error("out has the wrong shape");
  }
  return {on_device ? const_cast<T*>(array.data()) : array.mutable_data(),
          array.strides(0) / array.itemsize(), array.strides(1) / array.itemsize(), on_device};
}

template InputArray<float> as_input(py::handle);
template InputArray<double> as_input(py::handle);
template OutputArray<float> as_output(py::handle, Index, Index);
template OutputArray<double> as_output(py::handle, Index, Index);

}  // namespace fastmlp::bindings
