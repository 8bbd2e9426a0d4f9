#include "tests/gguf/command.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>

#include "tests/support/unit.h"

char out[1 << 16], err[1 << 16];

static void slurp(const char *path, char *text, size_t size) {
    FILE *file = fopen(path, "rb");
    assert_non_null(file);
    text[fread(text, 1, size - 1, file)] = '\0';
    fclose(file);
}

int qtune(const char *arguments) {
    char command[512];
    snprintf(command, sizeof command, "PATH= QTUNE_DB=tuning.db \"$QTUNE\" %s >out 2>err",
             arguments);
    int status = system(command);
    slurp("out", out, sizeof out);
    slurp("err", err, sizeof err);
    assert_true(WIFEXITED(status));
    return WEXITSTATUS(status);
}
