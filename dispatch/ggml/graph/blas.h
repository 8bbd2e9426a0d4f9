// Which products a host would multiply through BLAS, were qtune absent. BLAS rounds no activation,
// and so neither may what takes its place.
#pragma once

#include "dispatch/ggml/operations/adapter.h"

// ggml has offered to repack the node's weight, and qtune has refused. BLAS cannot read a repacked
// weight, so stock would round that node's activations at any batch size.
void qt_note_repackable(struct qt_host *host, const struct qt_node *node);
bool qt_is_repackable(const struct qt_host *host, const struct qt_node *node);

// `blas` may be NULL.
bool qt_stock_uses_blas(const struct qt_host *host, struct ggml_backend *blas,
                        const struct qt_node *node);
