// A program's eval callback looks for ggml's own ops, as llama-imatrix does for products. So it is
// called through the hook, which puts back for it the node in question, that node's sources, and
// all nodes that have been computed.
#pragma once

#include "dispatch/ggml/abi.h"

// Its userdata is a struct qt_callback.
ggml_eval_callback qt_call_back;
