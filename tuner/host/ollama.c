#include "tuner/host/ollama.h"

#include "kernels/compiler.h"
#include "tuner/host/search.h"

#include <ctype.h>
#include <errno.h>
#include <fnmatch.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define HEX "0123456789abcdef"
#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-."

enum { LONGEST_NAME = 400, DIGEST_LENGTH = 64 };

static int count_slashes(const char *name) {
    int count = 0;
    for (; *name; name++)
        count += *name == '/';
    return count;
}

bool qt_may_name_ollama_model(const char *name) {
    return isalnum((unsigned char)*name) && !name[strspn(name, NAME_CHARACTERS ":/")] &&
           strlen(name) <= LONGEST_NAME && count_slashes(name) <= 2 && !strstr(name, "..") &&
           fnmatch("*.gguf", name, FNM_CASEFOLD) != 0 && access(name, F_OK) != 0;
}

// A manifest lies at REGISTRY/NAMESPACE/MODEL/TAG. Names match in any letter case.
static void manifest_pattern(const char *name, char *pattern) {
    const int slashes = count_slashes(name);
    const char *colon = strchr(basename(name), ':');
    pattern = stpcpy(stpcpy(pattern, "manifests/"), slashes == 0   ? "*/library/"
                                                    : slashes == 1 ? "*/"
                                                                   : "");
    for (const char *at = name; *at; at++)
        pattern += isalpha((unsigned char)*at)
                       ? sprintf(pattern, "[%c%c]", tolower(*at), toupper(*at))
                       : sprintf(pattern, "%c", at == colon ? '/' : *at);
    stpcpy(pattern, colon ? "" : "/latest");
}

static bool is_digest(const char *hex) {
    return strlen(hex) == DIGEST_LENGTH && strspn(hex, HEX) == DIGEST_LENGTH;
}

static bool read_manifest(const char *store, const char *manifest, char path[PATH_MAX],
                          struct qt_error *error) {
    json_error_t fault;
    json_t *document = json_load_file(manifest, 0, &fault);
    if (!document)
        return qt_fail(error, "%s: %s", manifest, fault.text);
    const json_t *layers = json_object_get(document, "layers");
    bool found = false;
    for (size_t i = 0; i < json_array_size(layers) && !found; i++) {
        const char *type, *digest;
        found = !json_unpack(json_array_get(layers, i), "{ss ss}", "mediaType", &type, "digest",
                             &digest) &&
                !strcmp(type, "application/vnd.ollama.image.model") &&
                !strncmp(digest, "sha256:", strlen("sha256:")) &&
                is_digest(strchr(digest, ':') + 1) &&
                snprintf(path, PATH_MAX, "%s/blobs/sha256-%s", store, strchr(digest, ':') + 1) <
                    PATH_MAX;
    }
    json_decref(document);
    return found || qt_fail(error, "%s names no GGUF file; a cloud model has none", manifest);
}

bool qt_ollama_model(const char *name, char path[PATH_MAX], struct qt_error *error) {
    char pattern[4 * LONGEST_NAME + 64], own[PATH_MAX] = "";
    manifest_pattern(name, pattern);
    const char *home = getenv("HOME"), *closed = NULL;
    if (home)
        snprintf(own, sizeof own, "%s/.ollama/models", home);
    const char *const stores[] = {getenv("OLLAMA_MODELS"), own, "/usr/share/ollama/.ollama/models",
                                  "/var/lib/ollama/.ollama/models", "/var/lib/ollama"};
    for (size_t i = 0; i < QT_COUNT(stores); i++) {
        if (!stores[i] || !*stores[i])
            continue;
        if (!closed && access(stores[i], X_OK) != 0 && errno == EACCES)
            closed = stores[i];
        glob_t found;
        qt_search(stores[i], pattern, &found);
        const bool is_there = found.gl_pathc;
        const bool ok = is_there && read_manifest(stores[i], found.gl_pathv[0], path, error);
        globfree(&found);
        if (is_there)
            return ok;
    }
    if (closed)
        return qt_fail(error,
                       "%s: no such file, and you may not read Ollama's store in %s; join the "
                       "group ollama, or use sudo",
                       name, closed);
    return qt_fail(error,
                   "%s: %s, nor a model in Ollama's store; `ollama pull` fetches one, and "
                   "OLLAMA_MODELS names another store",
                   name, strerror(ENOENT));
}
