// Views of Python's arrays. Nothing here copies, and the caller keeps the objects alive.
#pragma once

#include <pybind11/numpy.h>

#include <initializer_list>
#include <optional>

#include "base/arrays.hpp"

namespace fastmlp::bindings {

namespace py = pybind11;

// Nothing unless `object` is exactly a NumPy array of real numbers with one or two dimensions.
// One dimension is seen as a column.
std::optional<DenseArray> try_dense(py::handle object);

DenseArray as_dense(py::handle object);

// An array, or the tuple (values, columns, starts, width) of a sparse one.
template <class T>
InputArray<T> as_input(py::handle object);

// `object` must be a writable array of T with this shape.
template <class T>
OutputArray<T> as_output(py::handle object, Index rows, Index cols);

// Like py::array_t's constructor, without its temporary vectors.
template <class T>
py::array new_array(std::initializer_list<Py_intptr_t> shape) {
  auto& numpy = py::detail::npy_api::get();
  PyObject* array = numpy.PyArray_NewFromDescr_(
      numpy.PyArray_Type_, py::dtype::of<T>().release().ptr(), static_cast<int>(shape.size()),
      shape.begin(), nullptr, nullptr, 0, nullptr);
  if (!array) throw py::error_already_set();
  return py::reinterpret_steal<py::array>(array);
}

}  // namespace fastmlp::bindings
