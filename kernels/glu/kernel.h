// Gated linear units: an activation of the gate, times `up`.
#pragma once

#include "kernels/units/units.h"

// X(kind), as ggml names them. With s(z) = 1 / (1 + exp(-z)), the gate g becomes:
//
//     REGLU          max(g, 0)
//     SWIGLU         g s(g)
//     GEGLU          g s(2 sqrt(2 / pi) (g + 0.044715 g^3)), which is GELU's form with tanh
//     GEGLU_QUICK    g s(1.702 g)
//     SWIGLU_CLAMP   g s(g), once g is at most `limit`, and |up| too
//     SWIGLU_OAI     g s(alpha g), with the same limits; 1 is then added to `up`
#define QT_GLU_KINDS(X) X(REGLU) X(SWIGLU) X(GEGLU) X(GEGLU_QUICK) X(SWIGLU_CLAMP) X(SWIGLU_OAI)

#define QT_GLU_KIND(kind) QT_##kind,
enum qt_glu_kind { QT_GLU_KINDS(QT_GLU_KIND) QT_GLU_KIND_COUNT };

#define QT_GELU_SLOPE 1.5957691216057308
#define QT_GELU_CUBE 0.044715
#define QT_QUICK_GELU_SLOPE 1.702

struct qt_glu {
    enum qt_glu_kind kind;
    float alpha, limit;
};

struct qt_glu_kernel {
    // `out` may be either input.
    void (*apply)(const struct qt_glu *glu, const float *gate, const float *up, float *out,
                  int count);
};

QT_DECLARE_FOR_UNITS(qt_glu_kernel)
