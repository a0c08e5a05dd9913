#pragma once

#include <map>
#include <stdexcept>
#include <string>
#include <vector>

#include "base/view.hpp"

namespace fastmlp {

// The named settings of a layer or a loss. A single number is a list of one.
struct Settings {
  std::map<std::string, std::vector<double>> values = {};

  const std::vector<double>& list(const std::string& name) const {
    const auto found = values.find(name);
    if (found == values.end() || found->second.empty()) {
      throw std::invalid_argument("the setting '" + name + "' is missing");
    }
    return found->second;
  }
  double number(const std::string& name) const { return list(name).front(); }
  std::vector<Index> integers(const std::string& name) const {
    return {list(name).begin(), list(name).end()};
  }
};

// One layer of the core: its own arithmetic, then an activation, then dropout.
struct LayerSpec {
  std::string kind = "dense";  // as model/layers/all.hpp names it
  Index units = 0;             // 0 for as many as enter it
  std::string activation = "linear";
  double dropout = 0;
  Settings settings = {};
};

}  // namespace fastmlp
