#pragma once

#include "backend/operations/activate.hpp"
#include "backend/operations/column_curves.hpp"
#include "backend/operations/eigenbasis.hpp"
#include "backend/operations/embedding.hpp"
#include "backend/operations/flat.hpp"
#include "backend/operations/loss.hpp"
#include "backend/operations/normalise.hpp"
#include "backend/operations/rescale.hpp"
#include "backend/operations/soft_clip.hpp"
#include "backend/operations/softmax.hpp"
#include "backend/operations/sparse.hpp"
#include "backend/operations/transfer.hpp"
#include "backend/operations/update.hpp"
#include "base/type_list.hpp"

namespace fastmlp {

// Every back end builds its table of kernels from this list.
template <class T>
using Operations =
    TypeList<Gather<T>, AllFinite<T>, Scatter<T>, Shuffle, Activate<T>, ApplyActivationGradient<T>,
             UnitRows<T>, Softmax<T>, SoftmaxDerivative<T>, CellLoss<T>, CrossEntropy<T>,
             GaussianLoss<T>, LayerNorm<T>, LayerNormDerivative<T>, BatchNorm<T>,
             BatchNormDerivative<T>, TrackStatistics<T>, ColumnSums<T>, Rescale<T>, SoftClip<T>,
             ColumnCurves<T>, ColumnCurvesGradient<T>, FinishCurvesGradient<T>, PickColumns<T>,
             EmbeddingGradient<T>, SparseProduct<T>, SparseGradient<T>, Combine<T>, SumBuffers<T>,
             Dot<T>, FoldPartials, BeginStep, ClipGradient, Update<T>, Average<T>, Unaverage<T>,
             RefineEigenbasis<T>, EndStep>;

}  // namespace fastmlp
