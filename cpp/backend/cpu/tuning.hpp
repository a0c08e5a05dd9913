// Every block size and cost constant of the CPU back end, in one table for each instruction set.
#pragma once

#include <initializer_list>

#include "backend/tuning.hpp"

namespace fastmlp {

struct CpuTuning {
  const char* name;
  Tuning work;

  int tile_vectors;  // across a register tile
  int tile_rows[5];  // down a register tile, by its vectors across

  // A block of a is mc rows by up to `block_depth` terms, and goes through all of b's panels.
  // Dense tiles take kc words of those terms at a time: at bfloat16 and int8, a word has several.
  Index mc, block_depth, kc;
  // The mc for a packed b that stays in the second-level cache, where a's next block then fits too.
  Index packed_mc;
  Index l1_bytes;       // of a, that stay in the first-level cache from one tile to the next
  Index near_bytes;     // a larger factor is unlikely to be in the second-level cache
  Index l2_bytes;       // and one larger than this cannot be
  Index lead_rows;      // of b, which take about as long as a trip to memory
  Index few_rows;       // below this, a panel has too few gaps between tiles to fetch the next in
  Index library_cells;  // of c, in one call of BLAS

  // Cycles per term of a dense tile: for each vector, the least for a row, and for a whole tile.
  float vector_cycles, row_cycles, latency_cycles;
  // Tiles that skip zeros: their time over a dense tile's, and the density that masking costs.
  float skipping_slowdown, masking_density;
  Index skipping_least_vectors, skipping_least_depth, skipping_least_work;
  // A GEMM by way of its transpose: the terms that transposing costs, and the least depth to try.
  float transposing_terms;
  Index transposing_least_depth;
  // Dot products: cycles for each vector of terms and for the final sum, against a tile's for each
  // term; and the fraction of a vector that c must fill for tiles to win at any depth.
  Index dot_cycles_per_3_vectors, dot_sum_cycles;
  double narrow_tile_cycles, tiles_win_from;
};

// Measured on AMD Zen 5: 48 KiB of first-level and 1 MiB of second-level cache for each core.
inline constexpr CpuTuning kAvx512Tuning{
    .name = "avx512",
    .work = {.loss_group_rows = kRowAlignment,
             .strip_length = 2048,
             .library_from = kNever,  // the tiles were faster than OpenBLAS at every size
             .large_weights_bytes = 128 << 10,
             .with_large_weights = {16 << 20, kRowAlignment, 256},
             .with_small_weights = {64 << 10, 48, 1024},
             .streamed_block_bytes = 2 << 20,
             .in_place_units = 64,
             .direct_output_least_units = 128,
             .direct_output_inputs_below = 32,
             .most_shards = 32,
             .least_shard_rows = 64,
             .least_shard_cost = 700'000,
             .wide_from_rows = 256,
             .micro_batch_bytes = 320 << 10,
             .micro_batch_rows = 512,
             .wide_micro_batch_rows = 1024,
             .parameter_block_bytes = 128 << 10,
             .least_parameter_rows = 128,
             .update_cost = 32,
             .slice_cost = 3e8,
             .long_block_cost = 1e9},
    .tile_vectors = 4,
    .tile_rows = {0, 8, 8, 8, 6},
    .mc = 256,
    .block_depth = 2048,
    .kc = 256,
    .packed_mc = 64,
    .l1_bytes = 16 << 10,
    .near_bytes = 96 << 10,
    .l2_bytes = 1 << 20,
    .lead_rows = 48,
    .few_rows = 128,
    .library_cells = 512 * 1024,
    .vector_cycles = 0.5f,
    .row_cycles = 0.75f,
    .latency_cycles = 4,
    .skipping_slowdown = 1.3f,
    .masking_density = 0.08f,
    .skipping_least_vectors = 3,
    .skipping_least_depth = 16,
    .skipping_least_work = 512,
    .transposing_terms = 16,
    .transposing_least_depth = 32,
    .dot_cycles_per_3_vectors = 2,
    .dot_sum_cycles = 5,
    .narrow_tile_cycles = 0.7,
    .tiles_win_from = 0.6};

// The other tables have tiles that fit their registers, and otherwise Zen 5's figures.
constexpr CpuTuning tuning_with(const char* name, std::initializer_list<int> tile_rows,
                                Index library_from) {
  CpuTuning table = kAvx512Tuning;
  table.name = name;
  table.tile_vectors = 0;
  for (const int rows : tile_rows) table.tile_rows[++table.tile_vectors] = rows;
  table.work.library_from = library_from;
  return table;
}

// Measured on Zen 5, held to AVX2.
inline constexpr CpuTuning kAvx2Tuning = tuning_with("avx2", {8, 6}, 1024);
// Never timed. On CPUs with SME, the bundled OpenBLAS gives wrong products under emulation.
inline constexpr CpuTuning kNeonTuning = tuning_with("neon", {8, 8, 6, 5}, kNever);
// Its threshold for BLAS is a guess.
inline constexpr CpuTuning kBaselineTuning = tuning_with("baseline", {8, 5}, 64);
inline constexpr CpuTuning kEmulated512Tuning = tuning_with("emulated512", {8, 8, 8, 6}, kNever);

}  // namespace fastmlp
