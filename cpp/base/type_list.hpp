// Lists of types, so that a formula or an operation is registered by naming it once.
#pragma once

#include <algorithm>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <vector>

#include "base/portable.hpp"

namespace fastmlp {

template <class... Types>
struct TypeList {
  template <class Wanted>
  static constexpr int index_of = [] {
    static_assert((std::is_same_v<Wanted, Types> || ...), "the type is not in the list");
    int index = 0;
    (void)((std::is_same_v<Wanted, Types> || (++index, false)) || ...);
    return index;
  }();

  template <class... More>
  using With = TypeList<Types..., More...>;

  // Calls `fn` with a value of the type at `index`.
  template <class F>
  static FASTMLP_INLINE void visit(int index, F fn) {
    int i = 0;
    (void)((index == i++ && (fn(Types{}), true)) || ...);
  }

  // Calls `fn` with the object at `address`, which is of that type.
  template <class F>
  static FASTMLP_INLINE void visit(int index, const void* address, F fn) {
    int i = 0;
    (void)((index == i++ && (fn(*static_cast<const Types*>(address)), true)) || ...);
  }

  static std::vector<std::string> names() { return {Types::name...}; }

  static int find(const std::string& name) {
    const auto all = names();
    const auto found = std::find(all.begin(), all.end(), name);
    if (found == all.end()) throw std::invalid_argument("unknown name '" + name + "'");
    return static_cast<int>(found - all.begin());
  }
};

}  // namespace fastmlp
