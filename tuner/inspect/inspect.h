// `qtune inspect`: a model's formats and shapes, and what qtune covers.
#pragma once

#include "tuner/gguf/model.h"

// Prints the table of what is left to llama.cpp after a blank line, or nothing if nothing is left.
void qt_inspect_print_left(const struct qt_model *model);
