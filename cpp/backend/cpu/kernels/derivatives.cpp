// The kernels of jets and of normal equations. It is compiled once per instruction set.
#include "backend/cpu/derivative_kernels.hpp"
#include "backend/cpu/kernels/jets.hpp"
#include "backend/cpu/kernels/panels.hpp"

namespace fastmlp::FASTMLP_ISA {

extern constinit const DerivativeKernels derivative_table{
    {forward_jets<float>, backward_jets<float>, hessian_rows<float>},
    {forward_jets<double>, backward_jets<double>, hessian_rows<double>},
    {transpose_to_panel, transpose_products, add_product, add_columns, add_rows, factor_tile,
     solve_tile}};

}  // namespace fastmlp::FASTMLP_ISA
