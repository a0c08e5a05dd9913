#include "model/hessian.hpp"

#include "model/jet_pass.hpp"
#include "model/staging.hpp"

namespace fastmlp {

template <class T>
void hessian(const Network<T>& network, const DenseArray& input, T* out, Heartbeat& heartbeat) {
  const Index inputs = network.inputs(), outputs = network.outputs();
  if (input.cols != inputs) throw std::invalid_argument("X has the wrong width");
  const JetProgram program = network.jet_program({});
  const JetChannels channels{inputs};
  const Index points = jet_points<T>(channels), row_cells = outputs * inputs * inputs;
  const Index shard_rows = 16 * points;
  const double cost = program.cost * static_cast<double>(input.rows * (1 + inputs + outputs));

  Faults faults;
  network.backend.for_blocks(ceil_div(input.rows, shard_rows), cost, [&](Index shard) {
    JetPass<T> pass(network.backend, program, channels, inputs * points * sizeof(T));
    auto* cells = static_cast<T*>(pass.spare());
    for (Index i = 0; i < inputs; ++i) pass.fill(pass.input(i, 1 + i), 1);
    const Range all = Range{0, input.rows}.piece(shard, shard_rows);
    for (Index block = 0; block < ceil_div(all.size(), points); ++block) {
      const Range rows = all.piece(block, points);
      pass.load(input, {rows.begin}, rows.size(), faults.first + InvalidCell::inputs);
      pass.forward(network.parameters(), {0, channels.count()}, 2);
      pass.keep_constant_derivatives();
      for (Index output = 0; output < outputs; ++output) {
        pass.differentiate(output, 0);
        for (Index i = 0; i < inputs; ++i) {
          if (i % 16 == 0) heartbeat.beat();
          pass.hessian_row(1 + i, cells);
          T* matrix = out + rows.begin * row_cells + output * inputs * inputs;
          for (Index p = 0; p < rows.size(); ++p, matrix += row_cells) {
            for (Index j = 0; j <= i; ++j)
              matrix[i * inputs + j] = matrix[j * inputs + i] = cells[j * points + p];
          }
        }
      }
    }
  });
  raise_faults(faults, inputs, 1);
}

template void hessian(const Network<float>&, const DenseArray&, float*, Heartbeat&);
template void hessian(const Network<double>&, const DenseArray&, double*, Heartbeat&);

}  // namespace fastmlp
