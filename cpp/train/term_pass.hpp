// Takes blocks of a term's points through the network to their residuals, and back.
#pragma once

#include <cmath>

#include "model/jet_pass.hpp"
#include "train/residuals.hpp"

namespace fastmlp {

// The points of a term that one step looks at.
struct TermRows {
  // `batch` are the rows of the data set, for a term without points of its own.
  TermRows(const Residuals& its_term, Selection batch, Index batch_rows)
      : term(its_term),
        selection(term.layout.has_own_points ? Selection{} : batch.resolved()),
        rows(term.layout.has_own_points ? term.layout.points.rows : batch_rows),
        factor(std::sqrt(term.layout.weight / static_cast<double>(rows))) {}

  const Residuals& term;
  Selection selection;
  Index rows;
  double factor;  // on each residual, so that their squares add up to the loss
};

// A set of parameters, with what a term's `on_all_points` has given for them.
template <class T>
struct TermAt {
  const T* parameters;
  std::vector<double> residuals = {}, partials = {};
};

template <class T>
class TermPass {
 public:
  // A first derivative in every direction can come from a way back for each output that is read.
  // The gradient of a sum over them then takes only one direction forward, whatever their number.
  enum Mode { all_directions, reverse };

  static JetChannels channels(const Residuals& term, Mode mode) {
    return mode == reverse ? JetChannels{1} : term.channels();
  }

  // `spare_rows` of `points()` cells are for the caller.
  TermPass(Backend<T>& backend, const JetProgram& program, const TermRows& source, Mode mode,
           Index spare_rows = 0)
      : source_(source),
        term_(source.term),
        layout_(term_.layout),
        mode_(mode),
        jets_(backend, program, channels(term_, mode),
              (own_rows() + spare_rows) * jet_points<T>(channels(term_, mode)) * sizeof(double)) {
    auto* next = static_cast<double*>(jets_.spare());
    const auto take = [&](Index rows) {
      return Matrix<double>{std::exchange(next, next + rows * points()), rows, 0, points()};
    };
    block_ = {{},
              take(std::ssize(layout_.entries)),
              take(layout_.count),
              take(std::ssize(layout_.partials)),
              take(term_.scratch_per_point()).data};
    spare_ = next;
    for (Index i = 0; i < std::ssize(term_.directions()) && mode == all_directions; ++i)
      jets_.fill(jets_.input(term_.directions()[i], 1 + i), 1);
  }

  Index points() const { return jets_.points(); }
  const JetPass<T>& jets() const { return jets_; }
  double* spare() const { return spare_; }

  void move_to(Range rows) {
    block_.selection = source_.selection.skip(rows.begin);
    block_.entries.cols = block_.residuals.cols = block_.partials.cols = rows.size();
    Index unused = 0;  // the points have been checked
    jets_.load(layout_.points, block_.selection, rows.size(), &unused);
  }

  Matrix<const double> entries(const T* parameters, bool then_backward) {
    if (mode_ == all_directions) {
      jets_.forward(parameters, {0, jets_.channels()}, jets_.order(then_backward));
      for (Index e = 0; e < block_.entries.rows; ++e)
        set_entry(e, jets_.output(layout_.entries[e].output, term_.channel_of(e)));
      return block_.entries;
    }
    jets_.forward(parameters, {0, 1}, jets_.order(then_backward));
    for (const Index output : term_.outputs_read()) {
      jets_.differentiate(output, 1);
      for (Index e = 0; e < block_.entries.rows; ++e) {
        const auto& [its_output, inputs] = layout_.entries[e];
        if (its_output != output) continue;
        set_entry(e, inputs.empty() ? jets_.output(output, 0) : jets_.input_adjoint(inputs[0], 1));
      }
    }
    return block_.entries;
  }

  // With the term's factor.
  Matrix<const double> residuals(const TermAt<T>& at, bool then_backward) {
    if (then_backward || !term_.on_all_points) entries(at.parameters, then_backward);
    if (term_.on_all_points) {
      look_up(at.residuals, block_.residuals);
      if (then_backward) look_up(at.partials, block_.partials);
    } else {
      term_.evaluate(block_);
    }
    const Matrix<double> out = block_.residuals;
    const double factor = source_.factor;
    for (Index i = 0; i < out.rows; ++i) {
      for (Index p = 0; p < out.cols; ++p) out.row(i)[p] *= factor;
    }
    parameters_ = at.parameters;
    return out;
  }

  // gradient += scale · Σ cotangent · the gradient of its residual
  void add_gradient(Matrix<const double> cotangents, double scale, T* gradient) {
    if (mode_ == all_directions) {
      jets_.clear_output_adjoint();
      for (Index i = 0; i < block_.partials.rows; ++i)
        add_partial(i, cotangents, scale, adjoint_of(layout_.partials[i].entry));
      return jets_.backward({{0, jets_.channels()}, jets_.channels(), false, gradient});
    }
    for (const Index output : term_.outputs_read()) {
      // The direction's adjoints are the output's gradient, which a single one has left there.
      if (term_.outputs_read().size() > 1) jets_.differentiate(output, 1);
      for (const Index input : term_.directions()) jets_.fill(jets_.input(input, 1), 0);
      for (Index i = 0; i < block_.partials.rows; ++i) {
        const auto& [its_output, inputs] = layout_.entries[layout_.partials[i].entry];
        if (its_output != output) continue;
        add_partial(i, cotangents, scale,
                    inputs.empty() ? jets_.output_adjoint(output, 0) : jets_.input(inputs[0], 1));
      }
      jets_.forward(parameters_, {1, 2}, 2);
      jets_.backward({{0, 1}, 2, false, gradient});
    }
  }

  // Writes a row of `points()` cells for each parameter that learns. It needs `all_directions`.
  void jacobian(Index residual, T* rows) const {
    jets_.clear_output_adjoint();
    for (Index i = 0; i < block_.partials.rows; ++i) {
      if (layout_.partials[i].residual != residual) continue;
      T* to = adjoint_of(layout_.partials[i].entry);
      for (Index p = 0; p < block_.partials.cols; ++p)
        to[p] += static_cast<T>(source_.factor * block_.partials.row(i)[p]);
    }
    jets_.backward({{0, jets_.channels()}, jets_.channels(), false, nullptr, rows});
  }

 private:
  Index own_rows() const {
    return std::ssize(layout_.entries) + layout_.count + std::ssize(layout_.partials) +
           term_.scratch_per_point();
  }

  T* adjoint_of(Index entry) const {
    return jets_.output_adjoint(layout_.entries[entry].output, term_.channel_of(entry));
  }
  void set_entry(Index entry, const T* cells) const {
    std::copy_n(cells, block_.entries.cols, block_.entries.row(entry));
  }
  void look_up(const std::vector<double>& table, Matrix<double> to) const {
    for (Index i = 0; i < to.rows; ++i)
      std::copy_n(table.data() + i * source_.rows + block_.selection.first, to.cols, to.row(i));
  }
  void add_partial(Index i, Matrix<const double> cotangents, double scale, T* to) const {
    const double* cotangent = cotangents.row(layout_.partials[i].residual);
    const double *partial = block_.partials.row(i), factor = scale * source_.factor;
    for (Index p = 0; p < cotangents.cols; ++p)
      to[p] += static_cast<T>(factor * cotangent[p] * partial[p]);
  }

  const TermRows& source_;
  const Residuals& term_;
  const Residuals::Layout& layout_;
  Mode mode_;
  JetPass<T> jets_;
  ResidualBlock block_;
  double* spare_;
  const T* parameters_ = nullptr;
};

}  // namespace fastmlp
