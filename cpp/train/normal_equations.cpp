#include "train/normal_equations.hpp"

namespace fastmlp {
namespace {

Index block_points(const TermRows& source) { return jet_points<double>(source.term.channels()); }

Index count_residuals(const std::vector<TermRows>& terms) {
  Index count = 0;
  for (const TermRows& source : terms) count += source.rows * source.term.layout.count;
  return count;
}

// Of J, between two updates of Jᵀ·J. Their number does not show in the result.
Index rows_at_once(Backend<double>& backend, const std::vector<TermRows>& terms, Index parameters) {
  constexpr Index kCellsInCache = 48 << 10;
  const auto cost = static_cast<double>(count_residuals(terms) * parameters);
  return std::max(kSliceRows, kCellsInCache / parameters) * min(backend.parallelism(cost), 8);
}

}  // namespace

NormalEquations::NormalEquations(LeastSquares<double>& problem, const std::vector<TermRows>& terms)
    : problem_(problem),
      terms_(terms),
      kernels_(*problem.backend.panel_kernels()),
      parameters_(std::ssize(problem.program.columns)),
      residuals_(count_residuals(terms)),
      is_dual_(residuals_ < parameters_),
      jacobian_(problem.backend.device,
                is_dual_ ? parameters_ : rows_at_once(problem.backend, terms, parameters_),
                is_dual_ ? residuals_ : parameters_),
      gram_(problem.backend, min(residuals_, parameters_)) {
  const auto reads_values = [](const TermRows& source) {
    return source.term.channels().count() == 1;
  };
  if (is_dual_ || !std::all_of(terms.begin(), terms.end(), reads_values)) return;
  for (const JetStep& step : problem.program.steps) {
    if (DenseGram::saves_work(step))
      dense_grams_.emplace_back(problem.backend, step, jacobian_.rows);
  }
}

// `columns` has a row for each parameter, and a column for each row of J from `first_row` on.
void NormalEquations::store(Matrix<const double> columns, Index first_row) {
  for (Index panel = 0; panel < jacobian_.count && !is_dual_; ++panel) {
    kernels_.transpose(columns.row_range(Range{0, parameters_}.piece(panel, kPanel)),
                       jacobian_.at(panel, first_row));
  }
  for (Index done = 0, count; done < columns.cols && is_dual_; done += count) {
    const Index row = first_row + done;
    count = min(kPanel - row % kPanel, columns.cols - done);
    for (Index i = 0; i < parameters_; ++i)
      std::copy_n(columns.row(i) + done, count, jacobian_.at(row / kPanel, i) + row % kPanel);
  }
}

void NormalEquations::write_pieces(std::span<const Piece> pieces, Parameters here,
                                   Heartbeat& heartbeat) {
  const double cost = 4 * problem_.program.cost * static_cast<double>(pieces.back().first_row);
  problem_.backend.for_blocks(std::ssize(pieces), cost, [&](Index i) {
    const auto [term, points, residuals, first_row] = pieces[i];
    TermPass<double> pass(problem_.backend, problem_.program, terms_[term],
                          TermPass<double>::all_directions, parameters_);
    pass.move_to(points);
    pass.residuals(here[term], true);
    for (Index k = 0, count = points.size(); k < residuals.size(); ++k) {
      heartbeat.beat();
      pass.jacobian(residuals.begin + k, pass.spare());
      store({pass.spare(), parameters_, count, pass.points()}, first_row + k * count);
      for (const DenseGram& layer : dense_grams_)
        layer.store(pass.jets(), count, first_row + k * count);
    }
  });
}

void NormalEquations::add_to_gram(Index rows, Heartbeat& heartbeat) {
  const auto tile = [&](Index row, Index col) -> double* {
    for (const DenseGram& layer : dense_grams_) {
      if (row >= layer.panels().begin && col < layer.panels().end) return nullptr;
    }
    return row <= col ? gram_.sums(row, col) : nullptr;
  };
  add_products(problem_.backend, jacobian_, jacobian_, rows, tile, heartbeat);
  for (DenseGram& layer : dense_grams_) layer.add(rows, heartbeat);
}

void NormalEquations::linearise(Parameters here, Heartbeat& heartbeat) {
  const Index room = is_dual_ ? residuals_ : jacobian_.rows;
  std::vector<Piece> pieces;
  Index rows = 0;
  const auto use_pieces = [&] {
    write_pieces(pieces, here, heartbeat);
    add_to_gram(is_dual_ ? parameters_ : rows, heartbeat);
    pieces.clear();
    rows = 0;
  };
  gram_.clear();
  for (DenseGram& layer : dense_grams_) layer.clear();
  for (Index term = 0; term < std::ssize(terms_); ++term) {
    const Range all_points{0, terms_[term].rows}, all_residuals{0, terms_[term].term.layout.count};
    const Index length = block_points(terms_[term]), at_once = kSliceRows / length;
    for (Index block = 0; block < ceil_div(all_points.end, length); ++block) {
      for (Index run = 0; run < ceil_div(all_residuals.end, at_once); ++run) {
        const Range points = all_points.piece(block, length),
                    residuals = all_residuals.piece(run, at_once);
        const Index count = points.size() * residuals.size();
        if (rows + count > room) use_pieces();
        pieces.push_back({term, points, residuals, std::exchange(rows, rows + count)});
      }
    }
  }
  use_pieces();
  for (const DenseGram& layer : dense_grams_) layer.write_to(gram_);
}

NormalEquations::RightSide NormalEquations::right_side(Parameters here, Parameters there,
                                                       Heartbeat& heartbeat) {
  RightSide side{Vector(round_up(min(residuals_, parameters_), kPanel)), 0};
  Vector flat(is_dual_ ? 0 : problem_.program.flat_size);
  Index first_row = 0;
  for (Index term = 0; term < std::ssize(terms_); ++term) {
    const TermRows& source = terms_[term];
    const Index count = source.term.layout.count;
    // J·Jᵀ has its rows in the order that the blocks of `linearise` gave them.
    const auto list = [&](TermPass<double>& pass, Range points, double*) {
      const Matrix<const double> r = pass.residuals(there[term], false);
      double* cells = side.cells.data() + first_row + points.begin * count;
      for (Index k = 0; k < count; ++k) std::copy_n(r.row(k), r.cols, cells + k * r.cols);
      return sum_of_squares(r);
    };
    const auto multiply = [&](TermPass<double>& pass, Range, double* gradient) {
      const bool has_moved = here.data() != there.data();
      Matrix<const double> r = pass.residuals(there[term], !has_moved);
      if (has_moved) {
        std::copy_n(r.data, r.rows * r.stride, pass.spare());
        r.data = pass.spare();
        pass.residuals(here[term], true);
      }
      pass.add_gradient(r, 1, gradient);
      return sum_of_squares(r);
    };
    side.squares += is_dual_ ? problem_.sum(source, TermPass<double>::all_directions, 0, nullptr,
                                            heartbeat, list)
                             : problem_.sum(source, problem_.gradient_mode(source.term), count,
                                            flat.data(), heartbeat, multiply);
    first_row += source.rows * count;
  }
  for (Index i = 0; i < parameters_ && !is_dual_; ++i)
    side.cells[i] = flat[problem_.program.columns[i].cell];
  return side;
}

bool NormalEquations::factor(double shift, Heartbeat& heartbeat) {
  shift_ = shift;
  return gram_.factor(shift, heartbeat);
}

NormalEquations::Vector NormalEquations::solve(Vector side, const Vector& pull) const {
  if (!is_dual_) {
    for (Index i = 0; i < parameters_; ++i) side[i] = -(side[i] + pull[i]);
    gram_.solve(side.data());
    side.resize(parameters_);
    return side;
  }
  // By Woodbury's identity, v = u - Jᵀ·(J·Jᵀ + shift·I)⁻¹·(r + J·u), with u = -pull / shift.
  Vector step(parameters_);
  for (Index i = 0; i < parameters_; ++i) step[i] = -pull[i] / shift_;
  for (Index panel = 0; panel < jacobian_.count; ++panel)
    kernels_.add_columns(jacobian_.at(panel), parameters_, step.data(), &side[panel * kPanel]);
  gram_.solve(side.data());
  for (double& cell : side) cell = -cell;
  for (Index panel = 0; panel < jacobian_.count; ++panel)
    kernels_.add_rows(jacobian_.at(panel), parameters_, &side[panel * kPanel], step.data());
  return step;
}

}  // namespace fastmlp
