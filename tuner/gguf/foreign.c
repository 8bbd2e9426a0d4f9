#include "tuner/gguf/foreign.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

#include "kernels/compiler.h"

#define CONVERT "convert it with llama.cpp's convert_hf_to_gguf.py, or download a GGUF of the model"
#define OLD_GGML(name)                                                                             \
    "is in the old " name " format, not GGUF; convert it with llama.cpp's "                        \
    "convert_llama_ggml_to_gguf.py, or download a GGUF of the model"
#define COMPRESSED "is compressed, not GGUF; unpack it first"
#define MAGIC(offset, bytes) offset, sizeof(bytes) - 1, bytes

static const struct {
    size_t offset, size;
    const char *bytes;
    const char *description;
} signatures[] = {
    {MAGIC(0, "version https://git-lfs"),
     "is a Git LFS pointer, not the model; fetch the model with `git lfs pull`"},
    // The size of its vocabulary is 0xca98 to 0xca9a, and its encoder has 1500 positions.
    {MAGIC(5, "\xca\0\0\xdc\x05\0\0"),
     "is a model for whisper.cpp, which needs no GGUF: `qtune run -- whisper-cli` speeds it up as "
     "it is; to tune, name its type, as in `qtune --all --format Q5_0`"},
    {MAGIC(0, "lmgg"), OLD_GGML("GGML")},
    {MAGIC(0, "fmgg"), OLD_GGML("GGMF")},
    {MAGIC(0, "tjgg"), OLD_GGML("GGJT")},
    // A safetensors file starts with the 64-bit length of its JSON header. This matches the
    // length's upper half and the header's first character.
    {MAGIC(4, "\0\0\0\0{"), "is a safetensors file, not GGUF; " CONVERT},
    {MAGIC(0, "PK\3\4"),
     "is a ZIP archive or a PyTorch checkpoint, not GGUF; unpack it, or " CONVERT},
    {MAGIC(0, "\x1f\x8b"), COMPRESSED},
    {MAGIC(0, "\x28\xb5\x2f\xfd"), COMPRESSED},
    {MAGIC(0, "\xfd\x37zXZ"), COMPRESSED},
    {MAGIC(0, "\0\0\0\0\0\0\0\0"),
     "starts with zeros, as an unfinished download does; finish it or download it again"},
    {MAGIC(0, "{\"schemaVersion\""),
     "is a manifest, not GGUF; give the model's name, as `ollama list` prints it"},
};

static bool is_markup(const char *start, size_t size) {
    size_t at = size >= 3 && memcmp(start, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    while (at < size && isspace((unsigned char)start[at]))
        at++;
    return at < size && start[at] == '<';
}

const char *qt_gguf_describe_foreign(const char *start, size_t size) {
    for (size_t i = 0; i < QT_COUNT(signatures); i++)
        if (size >= signatures[i].offset + signatures[i].size &&
            memcmp(start + signatures[i].offset, signatures[i].bytes, signatures[i].size) == 0)
            return signatures[i].description;
    if (is_markup(start, size))
        return "is an HTML page, not GGUF; download the file itself (on Hugging Face, the link "
               "with /resolve/ in place of /blob/)";
    return "is not a GGUF file; give the model file that llama.cpp loads";
}
