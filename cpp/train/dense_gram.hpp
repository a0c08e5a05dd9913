// A dense layer's own square of Jᵀ·J, for residuals of the value alone.
//
// J's cell for a weight is input · adjoint, so a cell of that square is Σ aᵢ·aₖ · δⱼ·δₗ. It stays
// the same if i and k change places, or j and l. As a product of the pairs of inputs with the pairs
// of adjoints, it takes half the work that its symmetry alone would leave.
#pragma once

#include "model/jet_pass.hpp"
#include "train/gram.hpp"

namespace fastmlp {

class DenseGram {
 public:
  static bool saves_work(const JetStep& step);

  // `rows` are the most that are stored between two calls of `add`.
  DenseGram(Backend<double>& backend, const JetStep& step, Index rows);

  // J's panels that lie within the layer. It stands in for the tiles that they have among them.
  Range panels() const { return panels_within(step_); }

  void clear() { sums_.clear(); }
  // From a pass that has just been back for one residual of `count` points.
  void store(const JetPass<double>& pass, Index count, Index first_row) const;
  void add(Index rows, Heartbeat& heartbeat);
  void write_to(Gram& gram) const;

 private:
  // The bias's columns follow the weights', so it counts as an input that is always 1.
  static Index inputs(const JetStep& step) { return step.in.width + step.offset.learns(); }
  static Range panels_within(const JetStep& step);

  Backend<double>& backend_;
  const JetStep& step_;
  Panels input_pairs_, adjoint_pairs_;
  Buffer<double> sums_;
};

}  // namespace fastmlp
