// `qtune run --apply`: adds a model's tuned settings to a llama.cpp command line.
#pragma once

// Returns the command with those settings that neither its flags nor the LLAMA_ARG_* variables
// give. Whatever stands in the way costs one line, and leaves the command as it is. The result
// lasts until the next call.
char **qt_apply_settings(char **command);
