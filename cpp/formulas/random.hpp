// Counter-based random numbers: a draw is a hash of where it is used, so it is the same on any
// thread count or device, and training can resume anywhere.
#pragma once

#include <cstdint>

#include "base/view.hpp"

namespace fastmlp {

// A key for the `counter`th use of `parent`. The mixer is SplitMix64's (Steele, Lea, Flood, 2014).
FASTMLP_INLINE std::uint64_t derive_key(std::uint64_t parent, std::uint64_t counter) {
  std::uint64_t x = parent + (counter + 1) * 0x9e3779b97f4a7c15;
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}

// MurmurHash3's finaliser (Appleby): 32-bit arithmetic, which vectorises everywhere.
FASTMLP_INLINE std::uint32_t scramble(std::uint32_t x) {
  x = (x ^ (x >> 16)) * 0x85ebca6bu;
  x = (x ^ (x >> 13)) * 0xc2b2ae35u;
  return x ^ (x >> 16);
}

FASTMLP_INLINE std::uint32_t cell_bits(std::uint64_t key, std::uint32_t row, std::uint32_t col) {
  const std::uint32_t row_bits = scramble(static_cast<std::uint32_t>(key) + row);
  return scramble(row_bits ^ (static_cast<std::uint32_t>(key >> 32) + col * 0x9e3779b9u));
}

// A random permutation of 0 … size - 1 that can be read at any position: a Feistel network on a
// grid just larger than `size`, applied again to the few results that fall outside (Black and
// Rogaway, "Ciphers with arbitrary finite domains", 2002).
class Permutation {
 public:
  Permutation(Index size, std::uint64_t key) : size_(size) {
    while (Index{1} << (2 * low_bits_) < size) ++low_bits_;
    high_count_ = static_cast<std::uint32_t>(size > 16 ? ceil_div(size, Index{1} << low_bits_) : 4);
    for (int round = 0; round < kRounds; ++round) keys_[round] = derive_key(key, round);
  }

  // One pass through the network. It has no branch, so a loop over it vectorises.
  FASTMLP_INLINE Index hop(Index position) const {
    const std::uint32_t low_mask = (1u << low_bits_) - 1;
    auto high = static_cast<std::uint32_t>(position >> low_bits_);
    auto low = static_cast<std::uint32_t>(position) & low_mask;
    for (const std::uint64_t key : keys_) {
      low = (low + scramble(high + static_cast<std::uint32_t>(key))) & low_mask;
      const std::uint64_t bits = scramble(low + static_cast<std::uint32_t>(key >> 32));
      high += static_cast<std::uint32_t>((bits * high_count_) >> 32);
      high -= high >= high_count_ ? high_count_ : 0;
    }
    return (Index{high} << low_bits_) + low;
  }

  // Finishes what the first `hop` began.
  FASTMLP_INLINE Index settle(Index hopped) const {
    while (hopped >= size_) hopped = hop(hopped);
    return hopped;
  }

 private:
  static constexpr int kRounds = 6;  // with fewer, neighbours in a short list stay related

  Index size_;
  int low_bits_ = 2;
  std::uint32_t high_count_;
  std::uint64_t keys_[kRounds];
};

}  // namespace fastmlp
