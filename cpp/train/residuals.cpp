#include "train/residuals.hpp"

#include <algorithm>
#include <cmath>

namespace fastmlp {
namespace {

template <class Item>
Index find_or_add(std::vector<Item>& items, const Item& item) {
  const Index position = std::find(items.begin(), items.end(), item) - items.begin();
  if (position == std::ssize(items)) items.push_back(item);
  return position;
}

Residuals::Layout one_to_one(DenseArray points, std::vector<Entry> entries) {
  std::vector<Partial> partials;
  for (Index i = 0; i < std::ssize(entries); ++i) partials.push_back({i, i});
  return {points, false, 1, std::ssize(partials), std::move(entries), std::move(partials)};
}

// After the leaves, they have NumPy's names.
enum class Operation {
  entry,
  column,
  number,
  add,
  subtract,
  multiply,
  divide,
  power,
  sqrt,
  exp,
  log,
  sin,
  cos,
  tanh,
  sign
};
const std::vector<std::string> kOperations = {"entry",    "column", "number", "add",  "subtract",
                                              "multiply", "divide", "power",  "sqrt", "exp",
                                              "log",      "sin",    "cos",    "tanh", "sign"};

void apply(Operation operation, const double* left, const double* right, double* out, Index count) {
  const auto of_both = [&](auto fn) { std::transform(left, left + count, right, out, fn); };
  const auto of_left = [&](auto fn) { std::transform(left, left + count, out, fn); };
  using enum Operation;
  switch (operation) {
    case add:
      return of_both(std::plus{});
    case subtract:
      return of_both(std::minus{});
    case multiply:
      return of_both(std::multiplies{});
    case divide:
      return of_both(std::divides{});
    case power:
      return of_both([](double a, double b) { return std::pow(a, b); });
    case sqrt:
      return of_left([](double a) { return std::sqrt(a); });
    case exp:
      return of_left([](double a) { return std::exp(a); });
    case log:
      return of_left([](double a) { return std::log(a); });
    case sin:
      return of_left([](double a) { return std::sin(a); });
    case cos:
      return of_left([](double a) { return std::cos(a); });
    case tanh:
      return of_left([](double a) { return std::tanh(a); });
    default:
      return of_left([](double a) { return a > 0 ? 1 : a < 0 ? -1 : a; });
  }
}

}  // namespace

Residuals::Residuals(Layout its_layout, Function function)
    : layout(std::move(its_layout)), on_all_points(std::move(function)) {
  for (const Entry& entry : layout.entries) {
    find_or_add(outputs_, entry.output);
    for (const Index input : entry.inputs) find_or_add(directions_, input);
  }
  for (const auto& [output, inputs] : layout.entries) {
    Index channel = inputs.empty() ? 0 : 1 + find_or_add(directions_, inputs[0]);
    if (inputs.size() == 2) {
      const JetChannels::Pair pair{channel, 1 + find_or_add(directions_, inputs[1])};
      channel = 1 + std::ssize(directions_) + find_or_add(pairs_, pair);
    }
    entry_channels_.push_back(channel);
  }
}

Misfits::Misfits(DenseArray points, std::vector<Entry> entries, std::vector<DenseArray> targets,
                 std::vector<Column> columns, DenseArray row_weights)
    : Residuals(one_to_one(points, std::move(entries))),
      targets_(std::move(targets)),
      row_weights_(row_weights),
      columns_(std::move(columns)) {}

Index Misfits::scratch_per_point() const {
  Index widest = 0;
  for (const DenseArray& array : targets_) widest = std::max(widest, array.cols);
  return padded_stride<double>(widest) + 2;
}

void Misfits::evaluate(const ResidualBlock& block) const {
  static Backend<double>& host = find_backend<double>("cpu");
  const Index points = block.entries.cols;
  const auto read = [&](const DenseArray& array, double* to) {
    const Matrix<double> cells{to, points, array.cols, padded_stride<double>(array.cols)};
    Index unused = 0;
    host.run(Gather<double>{array, block.selection, cells, {}, &unused, true});
    return cells;
  };
  double* roots = block.scratch;
  if (row_weights_.data) {
    read(row_weights_, roots);
    for (Index p = 0; p < points; ++p) roots[p] = std::sqrt(roots[p]);
  } else {
    std::fill_n(roots, points, 1.0);
  }
  Index i = 0, cols_before = 0;
  for (const DenseArray& array : targets_) {
    const Matrix<double> targets = read(array, roots + block.entries.stride);
    for (; i < layout.count && columns_[i].index < cols_before + array.cols; ++i) {
      const double *entries = block.entries.row(i), factor = columns_[i].factor;
      const double* column = targets.data + columns_[i].index - cols_before;
      double *residuals = block.residuals.row(i), *partials = block.partials.row(i);
      for (Index p = 0; p < points; ++p) {
        const double target = column[p * targets.stride];
        const bool is_known = !std::isnan(target);
        partials[p] = is_known ? factor * roots[p] : 0;
        residuals[p] = is_known ? factor * roots[p] * (entries[p] - target) : 0;
      }
    }
    cols_before += array.cols;
  }
}

int Expression::find_operation(const std::string& name) {
  for (int i = 0; i < std::ssize(kOperations); ++i) {
    if (name == kOperations[i]) return i;
  }
  throw std::invalid_argument("unknown operation '" + name + "'");
}

void Expression::evaluate(const ResidualBlock& block) const {
  const Index points = block.entries.cols;
  const Matrix<double> registers{block.scratch, scratch_per_point(), points, block.entries.stride};
  for (Index i = 0; i < registers.rows; ++i) {
    const auto [index, left, right, number] = code_.instructions[i];
    const auto operation = static_cast<Operation>(index);
    double* out = registers.row(i);
    if (operation == Operation::entry) {
      std::copy_n(block.entries.row(left), points, out);
    } else if (operation == Operation::column) {
      std::copy_n(code_.columns.row(left) + block.selection.first, points, out);
    } else if (operation == Operation::number) {
      std::fill_n(out, points, number);
    } else {
      apply(operation, registers.row(left), registers.row(right), out, points);
    }
  }
  for (Index i = 0; i < std::ssize(code_.results); ++i) {
    double* to = i < layout.count ? block.residuals.row(i) : block.partials.row(i - layout.count);
    std::copy_n(registers.row(code_.results[i]), points, to);
  }
}

}  // namespace fastmlp
