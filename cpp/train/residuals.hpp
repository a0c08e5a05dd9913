// Terms of a loss that are sums of squares. At each point, a term has some residuals, which depend
// on a few entries among the network's outputs and their first and second derivatives.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "backend/backend.hpp"
#include "backend/jets.hpp"

namespace fastmlp {

// An output, differentiated by none, one or two of the inputs.
struct Entry {
  Index output;
  std::vector<Index> inputs;
};

// A derivative of a residual by an entry that is not always zero.
struct Partial {
  Index residual, entry;
};

// A block of points. Each matrix has a column for each point, and a row for each of its kind.
struct ResidualBlock {
  Selection selection;
  Matrix<double> entries, residuals, partials;
  double* scratch;
};

// Its loss is `weight` times the mean, over the points, of the sum of their squared residuals.
class Residuals {
 public:
  struct Layout {
    DenseArray points;
    bool has_own_points;  // otherwise they are a data set's inputs, and go by its batches
    double weight;
    Index count;  // at each point
    std::vector<Entry> entries;
    std::vector<Partial> partials;
  };
  // Takes the entries of all points, and writes their residuals and, unless null, their partials.
  using Function = std::function<void(const double* entries, double* residuals, double* partials)>;

  explicit Residuals(Layout layout, Function on_all_points = {});
  virtual ~Residuals() = default;

  // Writes the block's residuals and partials, unless there is `on_all_points`.
  virtual void evaluate(const ResidualBlock&) const {}
  virtual Index scratch_per_point() const { return 0; }

  // Only the derivatives that are read have a channel.
  JetChannels channels() const { return {std::ssize(directions_), pairs_}; }
  const std::vector<Index>& directions() const { return directions_; }
  Index channel_of(Index entry) const { return entry_channels_[entry]; }
  const std::vector<Index>& outputs_read() const { return outputs_; }

  const Layout layout;
  const Function on_all_points;

 private:
  std::vector<Index> directions_, entry_channels_, outputs_;
  std::vector<JetChannels::Pair> pairs_;
};

using Terms = std::vector<std::shared_ptr<const Residuals>>;

// Residual i is √(the row's weight) · factor · (entry i - its target), or zero if that is NaN.
class Misfits final : public Residuals {
 public:
  struct Column {
    Index index;  // among the columns of all the targets, and in ascending order
    double factor;
  };

  Misfits(DenseArray points, std::vector<Entry> entries, std::vector<DenseArray> targets,
          std::vector<Column> columns, DenseArray row_weights);

  void evaluate(const ResidualBlock& block) const override;
  Index scratch_per_point() const override;

 private:
  std::vector<DenseArray> targets_;
  DenseArray row_weights_;
  std::vector<Column> columns_;
};

// Residuals and partials from a list of instructions, each of which fills a register of its own.
class Expression final : public Residuals {
 public:
  struct Instruction {
    int operation;
    Index left, right;  // registers; for "entry" and "column", `left` says which
    double number;
  };
  struct Code {
    std::vector<Instruction> instructions;
    Matrix<const double> columns;  // a row for each quantity that depends on the point alone
    std::vector<Index> results;    // the registers of the residuals, and then of the partials
  };

  static int find_operation(const std::string& name);

  Expression(Layout its_layout, Code code)
      : Residuals(std::move(its_layout)), code_(std::move(code)) {}

  void evaluate(const ResidualBlock& block) const override;
  Index scratch_per_point() const override { return std::ssize(code_.instructions); }

 private:
  Code code_;
};

}  // namespace fastmlp
