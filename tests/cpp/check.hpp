#pragma once

#include <cstdio>
#include <exception>
#include <initializer_list>
#include <stdexcept>
#include <string>
#include <utility>

#define CHECK(...)                                                                                \
  if (!(__VA_ARGS__)) {                                                                           \
    throw std::logic_error(std::to_string(__LINE__).append(": not true: ").append(#__VA_ARGS__)); \
  }

#define TEST(name) std::pair<const char*, void (*)()>(#name, name)

inline int run_tests(std::initializer_list<std::pair<const char*, void (*)()>> tests) {
  int failed = 0;
  for (const auto& [name, test] : tests) {
    try {
      test();
    } catch (const std::exception& error) {
      ++failed;
      std::printf("%s: %s\n", name, error.what());
    }
  }
  std::printf("%d passed, %d failed\n", static_cast<int>(tests.size()) - failed, failed);
  return failed > 0;
}
