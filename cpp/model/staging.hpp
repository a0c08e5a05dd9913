// Callers' arrays within reach of a device. On a CPU nothing is copied.
#pragma once

#include "base/errors.hpp"
#include "model/network.hpp"

namespace fastmlp {

class StagedDense {
 public:
  StagedDense(Device& device, const DenseArray& source) : array_(source) {
    if (device.is_host() || source.on_device || !source.data || source.rows == 0) return;
    upload(device);
  }

  const DenseArray& array() const { return array_; }
  explicit operator bool() const { return array_.data != nullptr; }

 private:
  void upload(Device& device);

  DenseArray array_;
  Buffer<char> bytes_;
};

template <class T>
class StagedOutput {
 public:
  // `size` is the cells from the first to the last.
  StagedOutput(Device& device, const OutputArray<T>& target, Index size) : array_(target) {
    if (device.is_host() || target.on_device) return;
    host_ = target.data;
    copy_ = Buffer<T>::uninitialised(device, size);
    array_.data = copy_.data();
  }

  OutputArray<T> from_row(Index row) const {
    return {array_.data + row * array_.row_stride, array_.row_stride, array_.col_stride};
  }
  void download() const { copy_.copy_to(host_); }

 private:
  OutputArray<T> array_;
  T* host_ = nullptr;
  Buffer<T> copy_;
};

// Without the padding.
template <class T>
void copy_to_host(Backend<T>& backend, Matrix<const T> from, T* to) {
  const StagedOutput<T> out(backend.device, {to, from.cols}, from.rows * from.cols);
  backend.run(Scatter<T>{from, out.from_row(0)});
  out.download();
}

// Throws unless the structure is sound and the values are finite. Reads host memory.
template <class T>
void check_sparse(const SparseArray<T>& array);

// A dense or sparse input on a device. Any number of networks may read it.
template <class T>
class StagedInput {
 public:
  StagedInput(Device& device, const InputArray<T>& source)
      : array_(source), dense_(device, source.dense) {
    array_.dense = dense_.array();
    if (!source.is_sparse()) return;
    SparseArray<T>& sparse = array_.sparse;
    check_sparse(sparse);
    values_ = {device, sparse.values, sparse.stored};
    columns_ = {device, sparse.columns, sparse.stored};
    starts_ = {device, sparse.starts, sparse.rows + 1};
    sparse.values = values_.data();
    sparse.columns = columns_.data();
    sparse.starts = starts_.data();
  }

  const InputArray<T>& array() const { return array_; }

 private:
  InputArray<T> array_;
  StagedDense dense_;
  Mirror<const T> values_;
  Mirror<const std::int32_t> columns_;
  Mirror<const Index> starts_;
};

// How one network's first layer gets at the rows of a staged input.
template <class T>
class InputReader {
 public:
  InputReader(const Network<T>& network, const StagedInput<T>& staged)
      : network_(network), array_(staged.array()) {
    if (array_.cols() != network.inputs()) throw std::invalid_argument("X has the wrong width");
    if (array_.is_sparse() && !network.starts_dense()) {
      throw std::invalid_argument("sparse X needs a network whose first layer is Dense");
    }
  }

  const InputArray<T>& array() const { return array_; }

  // Adds the input's slot, if it needs one.
  Slot reserve(WorkspaceLayout<T>& layout) const {
    return array_.is_sparse() ? Slot{} : layout.add(network_.inputs());
  }

  // Whether the first layer could read the array where it lies.
  bool is_plain() const {
    const DenseArray& x = array_.dense;
    const auto address = reinterpret_cast<std::uintptr_t>(x.data);
    return (x.cols > 1 || x.row_bytes == sizeof(T)) && network_.starts_dense() &&
           network_.backend.device.is_host() && x.element == kElementOf<T> && !x.swapped &&
           x.col_bytes == sizeof(T) && (address | x.row_bytes) % sizeof(T) == 0 &&
           x.row_bytes >= x.cols * x.col_bytes;
  }

  // A vector load may reach past a row's end, which must not be the array's end.
  Index rows_in_place() const { return array_.dense.rows - ceil_div(64, array_.dense.row_bytes); }

  // Makes `selection` the input of a pass that spans its whole workspace. Returns whether the rows
  // are read in place, unchecked, which `in_place` asks for; if not, each block must `load` them.
  bool attach(Pass<T>& pass, const Slot& slot, Selection selection, bool in_place) const {
    if (array_.is_sparse()) {
      pass.sparse = {array_.sparse, selection};
      return false;
    }
    pass.input = pass.view(slot);
    if (!in_place || selection.order) return false;
    const DenseArray& x = array_.dense;
    const Index first = selection.row(0);
    if (first + pass.rows.end > rows_in_place()) return false;
    pass.input.data = reinterpret_cast<T*>(const_cast<char*>(x.data + first * x.row_bytes));
    pass.input.stride = x.row_bytes / x.col_bytes;
    return true;
  }

  // Copies and checks the pass's own rows. `checked` says that they are known to be finite.
  void load(const Pass<T>& pass, Selection selection, Faults* faults, bool checked = false) const {
    if (array_.is_sparse()) return;
    pass.backend.run(Gather<T>{array_.dense, selection.skip(pass.rows.begin),
                               pass.value(network_.input()), network_.input_domain(),
                               faults->first + InvalidCell::inputs, checked});
  }

  // For rows that are read in place: if `witness` is not all finite, finds the cell to blame.
  void check_through(Matrix<const T> witness, Pass<T>& pass, Selection selection,
                     Faults* faults) const {
    bool finite = true;  // only the host reads in place, so an operation can write this
    pass.backend.run(AllFinite<T>{witness, &finite});
    if (finite) return;
    pass.input = pass.spare_input;
    load(pass, selection, faults);
  }

 private:
  const Network<T>& network_;
  const InputArray<T>& array_;
};

// Throws InvalidCell for the first fault, if there is one.
void raise_faults(const Faults& faults, Index input_cols, Index target_cols);

}  // namespace fastmlp
