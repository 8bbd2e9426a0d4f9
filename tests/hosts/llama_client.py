"""Loads libllama through ctypes, as llama-cpp-python does, and runs models one after another.

    llama_client.py LIBRARY PROMPT_TOKENS MODEL...

Every model gets the same prompt and the same further tokens. For each, a line of JSON gives the
logits after each step and the bytes of memory in use.
"""

import ctypes
import json
import mmap
import sys
from ctypes import POINTER, c_char_p, c_float, c_int32, c_void_p
from pathlib import Path

THREADS = 2
FURTHER_TOKENS = 2


class Opaque(ctypes.Structure):
    """Room for any version of a structure that is only handed back, as a call's last argument."""

    _fields_ = (("words", ctypes.c_uint64 * 128),)


PROTOTYPES = {
    "llama_backend_init": (None,),
    "llama_model_default_params": (Opaque,),
    "llama_context_default_params": (Opaque,),
    "llama_model_load_from_file": (c_void_p, c_char_p, Opaque),
    "llama_model_get_vocab": (c_void_p, c_void_p),
    "llama_vocab_n_tokens": (c_int32, c_void_p),
    "llama_init_from_model": (c_void_p, c_void_p, Opaque),
    "llama_set_n_threads": (None, c_void_p, c_int32, c_int32),
    "llama_batch_get_one": (Opaque, POINTER(c_int32), c_int32),
    "llama_decode": (c_int32, c_void_p, Opaque),
    "llama_get_logits_ith": (POINTER(c_float), c_void_p, c_int32),
    "llama_free": (None, c_void_p),
    "llama_model_free": (None, c_void_p),
}


def load_library(path: str) -> ctypes.CDLL:
    llama = ctypes.CDLL(path, ctypes.RTLD_LOCAL)
    for name, (result, *parameters) in PROTOTYPES.items():
        function = getattr(llama, name)
        function.restype, function.argtypes = result, parameters
    llama.llama_backend_init()
    return llama


def memory_in_use() -> dict[str, int]:
    sizes = [int(pages) * mmap.PAGESIZE for pages in Path("/proc/self/statm").read_text().split()]
    return {"mapped": sizes[0], "resident": sizes[1], "data": sizes[5]}


def run_model(llama: ctypes.CDLL, path: str, prompt_tokens: int) -> dict[str, object]:
    model = llama.llama_model_load_from_file(path.encode(), llama.llama_model_default_params())
    context = model and llama.llama_init_from_model(model, llama.llama_context_default_params())
    if not context:
        sys.exit(f"cannot load {path}")
    llama.llama_set_n_threads(context, THREADS, THREADS)
    vocabulary = llama.llama_vocab_n_tokens(llama.llama_model_get_vocab(model))

    logits = []
    for step, count in enumerate([prompt_tokens] + [1] * FURTHER_TOKENS):
        tokens = (c_int32 * count)(*((7 + 37 * (step + i)) % vocabulary for i in range(count)))
        if llama.llama_decode(context, llama.llama_batch_get_one(tokens, count)):
            sys.exit(f"cannot decode with {path}")
        logits.append(llama.llama_get_logits_ith(context, -1)[:vocabulary])
    loaded = memory_in_use()
    llama.llama_free(context)
    llama.llama_model_free(model)
    return {"logits": logits, **loaded, "resident_when_freed": memory_in_use()["resident"]}


def main() -> None:
    library, prompt_tokens, *models = sys.argv[1:]
    llama = load_library(library)
    for model in models:
        print(json.dumps(run_model(llama, model, int(prompt_tokens))))


if __name__ == "__main__":
    main()
