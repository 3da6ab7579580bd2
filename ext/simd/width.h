/* Compiles every kernel at the width that kernels.h has set, and makes its table. */
#include "vectors.h"

#include "elementary.h"
#include "spectrum.h"
#include "products.h"
#include "gaussians.h"

#define TABLE(dense)                                                                                                  \
    {NAME, WIDE(spectrum), WIDE(product), WIDE(dot), WIDE(product_int8), WIDE(log), WIDE(exp), WIDE(gaussians),     \
     WIDE(shorten), WIDE(best_gaussian), WIDE(widen), WIDE(fold), WIDE(accumulate), dense}

#define DOT 0
#include "dense.h"
static const Kernels WIDE(kernels) = TABLE(WIDE(dense_0));

#if defined(DOT_TARGET)
#undef TARGET
#define TARGET DOT_TARGET
#define DOT 1
#include "dense.h"
static const Kernels WIDE(dot_kernels) = TABLE(WIDE(dense_1));
#endif

#undef DOT_TARGET
#undef LANES
#undef NAME
#undef TARGET
#undef X86
