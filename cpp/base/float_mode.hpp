// Subnormal numbers, which decaying weights and moments run into, slow a CPU down many times over.
#pragma once

#include <cstdint>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace fastmlp {

// Turns flush-to-zero on or off for this thread, and restores the previous mode on destruction.
class FlushSubnormals {
 public:
  explicit FlushSubnormals(bool flush = true) : saved_(read()) {
    write(flush ? saved_ | kFlushBits : saved_ & ~kFlushBits);
  }
  ~FlushSubnormals() { write(saved_); }
  FlushSubnormals(const FlushSubnormals&) = delete;
  FlushSubnormals& operator=(const FlushSubnormals&) = delete;

 private:
#if defined(__x86_64__)
  static constexpr std::uint64_t kFlushBits = 0x8040;  // FTZ and DAZ in MXCSR
  static std::uint64_t read() { return _mm_getcsr(); }
  static void write(std::uint64_t mode) { _mm_setcsr(static_cast<unsigned>(mode)); }
#else
  static constexpr std::uint64_t kFlushBits = 1 << 24;  // FZ in FPCR
  static std::uint64_t read() {
    std::uint64_t mode;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
  }
  static void write(std::uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
#endif

  std::uint64_t saved_;
};

}  // namespace fastmlp
