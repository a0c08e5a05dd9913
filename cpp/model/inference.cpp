#include "model/inference.hpp"

#include "model/sweep.hpp"

namespace fastmlp {
namespace {

// Carries a derivative from one end of the network to the other.
template <class T>
struct Direction {
  const Network<T>& network;
  bool backward;

  const Signal& start() const { return network.after(backward ? network.depth() : 0); }
  const Signal& finish() const { return network.after(backward ? 0 : network.depth()); }
  void propagate(const Pass<T>& pass) const {
    backward ? network.backward(pass, {0, network.depth()}) : network.tangent(pass);
  }
};

// Calls fn(pass, selection, faults) on each block after its way forward.
template <class T, class F>
void sweep_derivatives(const Inference<T>& job, double passes, Index vector_cols, F fn) {
  const StagedInput<T> staged(job.network.backend.device, job.input);
  const InputReader<T> reader(job.network, staged);
  Sweep<T> sweep{.network = job.network,
                 .input = reader,
                 .heartbeat = job.heartbeat,
                 .derivatives = true,
                 .passes = 1 + passes,
                 .target_cols = vector_cols};
  const Slot input_delta = sweep.layout.add(job.network.inputs());
  sweep.run([&](Pass<T>& pass, Selection selection, Faults* faults) {
    pass.input_delta = input_delta;
    job.network.forward(pass, {0, job.network.depth()});
    fn(pass, selection, faults);
  });
}

}  // namespace

template <class T>
void Inference<T>::predict(const Tap<T>& tap) const {
  const StagedInput<T> staged(network.backend.device, input);
  const InputReader<T> reader(network, staged);
  const Signal& signal = network.after(tap.depth);
  const StagedOutput<T> out(network.backend.device, tap.out, input.rows() * signal.value.cols);
  const Signal& first = network.after(1);
  const bool is_narrow = network.inputs() <= kLine<T>;
  const bool shrinks = first.value.cols <= network.inputs();
  // A copy pays only where the first layer goes over the cells many times.
  const bool reads_once = shrinks || network.layer(0).is_packed() ||
                          first.value.cols <= network.backend.tuning.in_place_units;
  Sweep<T> sweep{.network = network,
                 .input = reader,
                 .heartbeat = heartbeat,
                 .in_place = tap.activated && input.rows() > 1 && (is_narrow || reads_once) &&
                             reader.is_plain()};
  sweep.run([&](Pass<T>& pass, Selection selection, Faults* faults) {
    const bool unchecked = pass.spare_input && !is_narrow;
    if (pass.spare_input && is_narrow) reader.check_through(pass.input, pass, selection, faults);
    if (unchecked && !shrinks) {  // the first layer brings the cells into the cache
      network.forward(pass, {0, 1});
      reader.check_through(pass.input, pass, selection, faults);
    } else if (unchecked) {  // a cell that is not finite shows in the first sums, which are fewer
      network.layer(0).forward(pass, {});
      reader.check_through(pass.value(first), pass, selection, faults);
      pass.activate(first, pass.activation(first, 0));
    }
    const OutputArray<T> target = out.from_row(selection.first);
    const Index done = unchecked ? 1 : 0, last = tap.depth - 1;
    if (tap.activated && done <= last && pass.rows.size() >= kRowAlignment) {
      network.forward(pass, {done, last});
      return network.layer(last).forward_to(pass, pass.activation(signal, last), target);
    }
    network.forward(pass, {done, tap.activated ? tap.depth : last});
    if (!tap.activated) network.layer(last).forward(pass, {});
    pass.backend.run(Scatter<T>{pass.value(signal), target});
  });
  out.download();
}

template <class T>
void Inference<T>::trace(std::span<const Tap<T>> taps) const {
  const StagedInput<T> staged(network.backend.device, input);
  const InputReader<T> reader(network, staged);
  std::vector<StagedOutput<T>> outs;
  for (const Tap<T>& tap : taps) {
    outs.emplace_back(network.backend.device, tap.out,
                      input.rows() * network.after(tap.depth).value.cols);
  }
  Sweep<T>{network, reader, heartbeat}.run([&](Pass<T>& pass, Selection selection, Faults*) {
    std::size_t next = 0;
    const auto deliver = [&](Index depth, bool activated) {
      for (; next < taps.size() && taps[next].depth == depth && taps[next].activated == activated;
           ++next) {
        pass.backend.run(
            Scatter<T>{pass.value(network.after(depth)), outs[next].from_row(selection.first)});
      }
    };
    for (Index depth = 1; depth <= network.depth(); ++depth) {
      const Signal& signal = network.after(depth);
      network.layer(depth - 1).forward(pass, {});
      deliver(depth, false);
      pass.activate(signal, pass.activation(signal, depth - 1));
      deliver(depth, true);
    }
  });
  for (const auto& out : outs) out.download();
}

template <class T>
void Inference<T>::jacobian(const OutputArray<T>& target) const {
  const Index inputs = network.inputs(), outputs = network.outputs();
  const StagedOutput<T> out(network.backend.device, target, input.rows() * outputs * inputs);
  // One pass gives a row of the Jacobian backward, or a column forward: take the fewer.
  const Direction<T> direction{network, outputs <= inputs};
  const Index count = min(outputs, inputs);
  sweep_derivatives(*this, static_cast<double>(count), 1,
                    [&](Pass<T>& pass, Selection selection, Faults*) {
                      for (Index i = 0; i < count; ++i) {
                        if (i > 0) heartbeat.beat();
                        pass.backend.run(UnitRows<T>{pass.delta(direction.start()), i});
                        direction.propagate(pass);
                        OutputArray<T> part = out.from_row(selection.first);
                        part.data += direction.backward ? i * inputs : i;
                        part.col_stride = direction.backward ? 1 : inputs;
                        pass.backend.run(Scatter<T>{pass.delta(direction.finish()), part});
                      }
                    });
  out.download();
}

template <class T>
void Inference<T>::jacobian_product(const DenseArray& vectors, bool backward,
                                    const OutputArray<T>& target) const {
  const Direction<T> direction{network, backward};
  if (vectors.rows != input.rows() || vectors.cols != direction.start().value.cols) {
    throw std::invalid_argument("the vectors have the wrong shape");
  }
  Device& device = network.backend.device;
  const StagedDense staged(device, vectors);
  const StagedOutput<T> out(device, target, input.rows() * direction.finish().value.cols);
  sweep_derivatives(
      *this, 1, vectors.cols, [&](Pass<T>& pass, Selection selection, Faults* faults) {
        pass.backend.run(Gather<T>{staged.array(),
                                   selection,
                                   pass.delta(direction.start()),
                                   {},
                                   faults->first + InvalidCell::targets});
        direction.propagate(pass);
        pass.backend.run(Scatter<T>{pass.delta(direction.finish()), out.from_row(selection.first)});
      });
  out.download();
}

template struct Inference<float>;
template struct Inference<double>;

}  // namespace fastmlp
