#include "model/hessian.hpp"

#include "model/jet_pass.hpp"
#include "model/staging.hpp"

namespace fastmlp {
namespace {

// Writes what `hessian_rows` has given into both triangles of each point's matrix.
template <class T>
void mirror(Matrix<T> sums, Range rows, Index inputs, Matrix<T> matrices) {
  const Index points = sums.cols / inputs;
  for (Index i = rows.begin; i < rows.end; ++i) {
    for (Index j = 0; j <= i; ++j) {
      const T* cells = sums.row(i - rows.begin) + j * points;
      T *lower = matrices.data + i * inputs + j, *upper = matrices.data + j * inputs + i;
      for (Index p = 0; p < matrices.rows; ++p)
        lower[p * matrices.stride] = upper[p * matrices.stride] = cells[p];
    }
  }
}

}  // namespace

template <class T>
void hessian(const Network<T>& network, const DenseArray& input, T* out, Heartbeat& heartbeat) {
  const Index inputs = network.inputs(), outputs = network.outputs();
  if (input.cols != inputs) throw std::invalid_argument("X has the wrong width");
  const JetProgram program = network.jet_program({});
  const JetChannels channels{inputs};
  const Index points = jet_points<T>(channels), row_cells = outputs * inputs * inputs;
  const Index shard_rows = 16 * points;
  const double cost = program.cost * static_cast<double>(input.rows * (1 + inputs + outputs));

  // Before the first bend, tangents are the same at every point. After the last, none is read.
  Range between_bends{std::ssize(program.steps), 0};
  for (Index i = 0; i < std::ssize(program.steps); ++i) {
    if (program.steps[i].bends()) between_bends = {min(between_bends.begin, i), i};
  }

  Faults faults;
  network.backend.for_blocks(ceil_div(input.rows, shard_rows), cost, [&](Index shard) {
    JetPass<T> pass(network.backend, program, channels, kHessianRows * inputs * points * sizeof(T));
    const Matrix<T> sums{static_cast<T*>(pass.spare()), kHessianRows, inputs * points,
                         inputs * points};
    for (Index i = 0; i < inputs; ++i) pass.fill(pass.input(i, 1 + i), 1);
    const Range all = Range{0, input.rows}.piece(shard, shard_rows);
    for (Index block = 0; block < ceil_div(all.size(), points); ++block) {
      const Range rows = all.piece(block, points);
      pass.load(input, {rows.begin}, rows.size(), faults.first + InvalidCell::inputs);
      pass.forward(network.parameters(), {0, channels.count()}, 2);
      pass.derive_only(between_bends);
      for (Index output = 0; output < outputs; ++output) {
        pass.differentiate(output, 0);
        for (Index piece = 0; piece < ceil_div(inputs, kHessianRows); ++piece) {
          if (piece % 4 == 0) heartbeat.beat();
          const Range some = Range{0, inputs}.piece(piece, kHessianRows);
          pass.hessian_rows(some, sums);
          mirror(sums, some, inputs,
                 {out + rows.begin * row_cells + output * inputs * inputs, rows.size(),
                  inputs * inputs, row_cells});
        }
      }
    }
  });
  raise_faults(faults, inputs, 1);
}

template void hessian(const Network<float>&, const DenseArray&, float*, Heartbeat&);
template void hessian(const Network<double>&, const DenseArray&, double*, Heartbeat&);

}  // namespace fastmlp
