// Finding libqtune-ggml.so, and preloading it into child processes.
#pragma once

// The hook's absolute path: beside the running qtune, as in a build tree, or in the library folder
// of its install prefix. NULL if it is in neither. The caller frees it.
char *qt_find_hook(void);

// A value for LD_PRELOAD that adds `hook` to what is preloaded already. It is valid while this
// process lives. NULL, with errno set, on failure. The caller frees it.
char *qt_preload_value(const char *hook);
