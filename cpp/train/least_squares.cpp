#include "train/least_squares.hpp"

#include <array>
#include <numeric>

namespace fastmlp {
namespace {

constexpr Index kMostShards = 32;

}  // namespace

template <class T>
typename LeastSquares<T>::Mode LeastSquares<T>::gradient_mode(const Residuals& term) {
  // In passes of one channel. A gradient takes one forward, one back and one for the parameters.
  const JetChannels channels = term.channels();
  const Index reverse = 6 * std::ssize(term.outputs_read());
  return channels.pairs.empty() && reverse < 3 * channels.count() ? TermPass<T>::reverse
                                                                  : TermPass<T>::all_directions;
}

template <class T>
double LeastSquares<T>::sum(const TermRows& source, Mode mode, Index spare_rows, T* gradient,
                            Heartbeat& heartbeat, BlockFn fn) {
  const JetChannels channels = TermPass<T>::channels(source.term, mode);
  const Index points = jet_points<T>(channels), size = program.flat_size;
  const Index jets = source.rows * channels.count();
  const double cost = (gradient ? 3 : 1) * program.cost * static_cast<double>(jets);
  const Index worthwhile = min(static_cast<Index>(cost / backend.tuning.least_shard_cost),
                               jets / (8 * backend.tuning.least_shard_rows));
  const Index shard_rows =
      round_up(ceil_div(source.rows, std::clamp<Index>(worthwhile, 1, kMostShards)), points);
  const Index shards = ceil_div(source.rows, shard_rows);
  if (gradient && shard_gradients_.size() < (shards - 1) * size)
    shard_gradients_ = Buffer<T>::uninitialised(backend.device, (shards - 1) * size);

  std::array<double, kMostShards> sums{};
  backend.for_blocks(shards, cost, [&](Index shard) {
    T* own = gradient && shard > 0 ? shard_gradients_.data() + (shard - 1) * size : gradient;
    if (own != gradient) std::fill_n(own, size, T(0));
    TermPass<T> pass(backend, program, source, mode, spare_rows);
    const Range rows = Range{0, source.rows}.piece(shard, shard_rows);
    double total = 0;
    for (Index block = 0; block < ceil_div(rows.size(), points); ++block) {
      heartbeat.beat();
      pass.move_to(rows.piece(block, points));
      total += fn(pass, rows.piece(block, points), own);
    }
    sums[shard] = total;
  });
  if (gradient && shards > 1) {
    const Strips strips = backend.strips(size);
    backend.run(SumBuffers<T>{strips, shard_gradients_.data(), shards - 1, size});
    backend.run(Combine<T>{strips, gradient, 1, gradient, 1, shard_gradients_.data()});
  }
  return std::accumulate(sums.begin(), sums.end(), 0.0);
}

template <class T>
TermAt<T> LeastSquares<T>::at(const TermRows& source, const T* parameters, bool partials,
                              Heartbeat& heartbeat) {
  const Residuals& term = source.term;
  TermAt<T> result{parameters};
  if (!term.on_all_points) return result;
  std::vector<double> table(term.layout.entries.size() * source.rows);
  sum(source, gradient_mode(term), 0, nullptr, heartbeat, [&](TermPass<T>& pass, Range rows, T*) {
    const Matrix<const double> entries = pass.entries(parameters, false);
    for (Index e = 0; e < entries.rows; ++e)
      std::copy_n(entries.row(e), rows.size(), table.data() + e * source.rows + rows.begin);
    return 0.0;
  });
  result.residuals.resize(term.layout.count * source.rows);
  if (partials) result.partials.resize(term.layout.partials.size() * source.rows);
  term.on_all_points(table.data(), result.residuals.data(),
                     partials ? result.partials.data() : nullptr);
  return result;
}

template <class T>
double LeastSquares<T>::add_gradient(const TermRows& source, const T* parameters, T* gradient,
                                     Heartbeat& heartbeat) {
  const TermAt<T> here = at(source, parameters, true, heartbeat);
  return sum(source, gradient_mode(source.term), 0, gradient, heartbeat,
             [&](TermPass<T>& pass, Range, T* own) {
               const Matrix<const double> residuals = pass.residuals(here, true);
               pass.add_gradient(residuals, 2, own);
               return sum_of_squares(residuals);
             });
}

template class LeastSquares<float>;
template class LeastSquares<double>;

}  // namespace fastmlp
