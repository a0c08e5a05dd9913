// What training minimises.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "model/network.hpp"

namespace fastmlp {

// One batch for a loss that the caller computes, as contiguous host arrays.
template <class T>
struct CustomLossBatch {
  Index rows;
  const T *outputs, *targets, *weights;  // `weights` may be null
  T* gradient;
};

template <class T>
struct ObjectiveSpec {
  std::string loss = "squared_error";  // a cell loss, cross_entropy, gaussian or custom
  Settings settings = {};              // a list gives the outputs their values in turn
  bool from_logits = false;            // the loss stands in for the network's last layer
  Index target_cols = 0;
  bool labels = false;  // the targets are a column of class numbers
  // For each output of a cell loss, as `CellLoss` has them. Empty for ones.
  std::vector<double> factors = {}, shares = {};
  double scale = 1;
  double l2 = 0;  // adds l2/2 · Σ weight²
  bool l2_over_rows = false;
  std::function<double(const CustomLossBatch<T>&)> custom = {};  // returns the batch's mean loss
};

template <class T>
class Objective {
 public:
  Objective(const Network<T>& network, ObjectiveSpec<T> spec);

  // Layers that run before the loss.
  Index depth() const { return depth_; }
  Index target_cols() const { return spec_.target_cols; }
  Domain<T> target_domain() const { return target_domain_; }
  bool is_custom() const { return static_cast<bool>(spec_.custom); }
  double l2(Index batch_rows) const {
    return spec_.l2_over_rows ? spec_.l2 / static_cast<double>(batch_rows) : spec_.l2;
  }

  // `block` comes with everything but its scale.
  void apply(LossBlock<T> block) const;

 private:
  void apply_custom(const LossBlock<T>& block) const;

  enum Family { cell, cross_entropy, gaussian, custom };

  Backend<T>& backend_;
  ObjectiveSpec<T> spec_;
  Index depth_, outputs_;
  Family family_ = cell;
  int cell_kind_ = -1;
  Buffer<T> setting_, factors_, shares_;  // a cell loss's, for each output
  T label_smoothing_ = 0;
  Domain<T> target_domain_;
};

}  // namespace fastmlp
