// Scopes without the GIL and with it. Once the interpreter is shutting down, Python ends a daemon
// thread that asks for the GIL by unwinding its stack, which would abort the process from inside a
// destructor. These park the thread instead.
#pragma once

#include <Python.h>
#include <unistd.h>

namespace fastmlp::bindings {

template <class F>
auto or_park(F take_gil) noexcept {
  try {
    return take_gil();
  } catch (...) {
    while (true) pause();
  }
}

struct WithoutGil {
  WithoutGil() = default;
  WithoutGil(const WithoutGil&) = delete;
  ~WithoutGil() {
    or_park([this] { PyEval_RestoreThread(thread); });
  }

  PyThreadState* thread = PyEval_SaveThread();
};

struct WithGil {
  WithGil() = default;
  WithGil(const WithGil&) = delete;
  ~WithGil() { PyGILState_Release(before); }

  PyGILState_STATE before = or_park(PyGILState_Ensure);
};

}  // namespace fastmlp::bindings
