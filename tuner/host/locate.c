#include "tuner/host/locate.h"

#include "tuner/host/search.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <libgen.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static bool in_folder(const char *folder, struct qt_ggml_place *place, struct qt_error *error) {
    if (access(folder, R_OK | X_OK) != 0)
        return qt_fail(error, "%s: %s", folder, strerror(errno));
    glob_t found;
    qt_search(folder, "{.,lib/ollama,lib,lib64,bin,src,ggml/src}/libggml{-base,}.so{,.*}", &found);
    const bool ok = found.gl_pathc && realpath(found.gl_pathv[0], place->library);
    globfree(&found);
    return ok || qt_fail(error, "%s holds no libggml-base.so or libggml.so", folder);
}

static bool find_program(const char *names, char program[PATH_MAX]) {
    char *path = qt_program_on_path(names);
    const bool found = path && realpath(path, program);
    free(path);
    return found;
}

bool qt_ollama_ggml_folder(char folder[PATH_MAX]) {
    char program[PATH_MAX];
    if (!find_program("ollama", program))
        return false;
    glob_t found;
    qt_search(dirname(program), "{../lib,../lib64,lib}/ollama/libggml-base.so*", &found);
    const bool ok = found.gl_pathc && realpath(dirname(found.gl_pathv[0]), folder);
    globfree(&found);
    return ok;
}

// Takes the path from a line like "\tlibggml-base.so.0 => /usr/lib/libggml-base.so.0 (0x...)".
static void read_ldd(FILE *listing, char library[PATH_MAX]) {
    char line[2 * PATH_MAX], resolved[PATH_MAX];
    while (fgets(line, sizeof line, listing)) {
        const char *name = line + strspn(line, "\t ");
        const char *arrow = strstr(line, " => ");
        char *address = strrchr(line, '(');
        const bool is_base = !strncmp(name, "libggml-base.so", strlen("libggml-base.so"));
        const bool is_whole = !strncmp(name, "libggml.so", strlen("libggml.so"));
        if (!arrow || !address || !(is_base || (is_whole && !*library)))
            continue;
        address[-1] = '\0';
        if (realpath(arrow + strlen(" => "), resolved))
            snprintf(library, PATH_MAX, "%s", resolved);
    }
}

// Only the dynamic loader knows what RPATH, LD_LIBRARY_PATH and its cache add up to.
static bool linked_by(struct qt_ggml_place *place, struct qt_error *error) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return qt_fail(error, "cannot run ldd: %s", strerror(errno));
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO);
    pid_t child;
    const int failure = posix_spawnp(&child, "ldd", &actions, NULL,
                                     (char *[]){"ldd", place->program, NULL}, environ);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    FILE *listing = fdopen(ends[0], "r");
    if (listing) {
        read_ldd(listing, place->library);
        fclose(listing);
    }
    if (failure)
        return qt_fail(error, "cannot run ldd: %s", strerror(failure));
    waitpid(child, NULL, 0);
    return *place->library || qt_fail(error, "%s links no shared libggml", place->program);
}

bool qt_ggml_locate(const char *folder, struct qt_ggml_place *place, struct qt_error *error) {
    *place = (struct qt_ggml_place){0};
    if (folder)
        return in_folder(folder, place, error);
    if (find_program("llama{-server,-cli,-completion,-bench,-perplexity,}", place->program) ||
        find_program("{ggml-rpc-server,rpc-server,whisper-cli,whisper-server}", place->program))
        return linked_by(place, error);
    char ollama[PATH_MAX];
    return qt_ollama_ggml_folder(ollama) ? in_folder(ollama, place, error)
                                         : qt_fail(error, "no llama.cpp is on PATH");
}
