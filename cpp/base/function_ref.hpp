#pragma once

#include <type_traits>

namespace fastmlp {

template <class Signature>
class FunctionRef;

// Refers to a callable that outlives it. Unlike std::function it never allocates.
template <class Result, class... Args>
class FunctionRef<Result(Args...)> {
 public:
  FunctionRef() = default;

  template <class F>
    requires(!std::is_same_v<F, FunctionRef>)
  FunctionRef(const F& callable)
      : callable_(&callable), invoke_([](const void* f, Args... args) -> Result {
          return (*static_cast<const F*>(f))(args...);
        }) {}

  Result operator()(Args... args) const { return invoke_(callable_, args...); }
  explicit operator bool() const { return invoke_ != nullptr; }

 private:
  const void* callable_ = nullptr;
  Result (*invoke_)(const void*, Args...) = nullptr;
};

}  // namespace fastmlp
