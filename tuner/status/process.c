#include "tuner/status/process.h"

#include "tuner/cli/output.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define DELETED " (deleted)"

static FILE *open_part(pid_t pid, const char *part) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", pid, part);
    return fopen(path, "re");
}

// The number after a key such as "PPid:" in the kernel's status of the process; 0 if there is none.
static int64_t kernel_figure(pid_t pid, const char *key) {
    FILE *file = open_part(pid, "status");
    int64_t figure = 0;
    for (char line[256]; file && fgets(line, sizeof line, file);)
        if (!strncmp(line, key, strlen(key)))
            figure = strtoll(line + strlen(key), NULL, 10);
    if (file)
        fclose(file);
    return figure;
}

// As the process sees the path, which may be relative or in a container.
static bool is_model(pid_t pid, const char *path) {
    char *seen = qt_text("/proc/%d/%s/%s", pid, *path == '/' ? "root" : "cwd", path);
    struct stat status;
    const int file =
        !stat(seen, &status) && S_ISREG(status.st_mode) ? open(seen, O_RDONLY | O_CLOEXEC) : -1;
    free(seen);
    if (file < 0)
        return false;
    char magic[5] = "";
    const bool has_magic = read(file, magic, 4) == 4;
    close(file);
    return has_magic && (!strcmp(magic, "GGUF") || !strcmp(magic, "lmgg")); // or whisper.cpp's
}

static bool read_mappings(struct qt_process *process) {
    FILE *file = open_part(process->pid, "maps");
    if (!file)
        return false;
    char *line = NULL;
    for (size_t size = 0; getline(&line, &size, file) > 0;) {
        char *path = strchr(line, '/');
        if (!path)
            continue;
        path[strcspn(path, "\n")] = '\0';
        qt_paths_add(&process->files, path);
        const bool replaced = !strcmp(basename(path), "libqtune-ggml.so" DELETED);
        process->hook_replaced |= replaced;
        process->has_hook |= replaced || !strcmp(basename(path), "libqtune-ggml.so");
    }
    free(line);
    fclose(file);
    return true;
}

// A model that is loaded without mmap shows only on the command line.
static void find_models(struct qt_process *process) {
    for (int i = 0; i < process->files.count; i++)
        if (is_model(process->pid, process->files.at[i]))
            qt_paths_add(&process->models, process->files.at[i]);
    FILE *file = process->models.count ? NULL : open_part(process->pid, "cmdline");
    if (!file)
        return;
    char *word = NULL;
    for (size_t size = 0; getdelim(&word, &size, '\0', file) > 0;)
        if (is_model(process->pid, word))
            qt_paths_add(&process->models, word);
    free(word);
    fclose(file);
}

// The process could have written anything, so all its texts are ended here.
static void read_status(struct qt_process *process, int file) {
    struct qt_status *status = &process->status;
    process->has_hook = true;
    process->has_status = read(file, status, sizeof *status) == sizeof *status &&
                          !strncmp(status->layout, QT_STATUS_LAYOUT, sizeof status->layout);
    process->has_other_layout = !process->has_status;
    if (!process->has_status)
        memset(status, 0, sizeof *status);
#define END(text) ((text)[sizeof(text) - 1] = '\0')
    END(status->probe_fault);
    END(status->database);
    END(status->database_note.text);
    for (int i = 0; i < QT_MAX_OPERATIONS; i++)
        END(status->operations[i].name);
}

static void find_status(struct qt_process *process) {
    static const char expected[] = "/memfd:" QT_STATUS_FILE DELETED;
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd", process->pid);
    DIR *folder = opendir(path);
    if (!folder)
        return;
    for (const struct dirent *entry; !process->has_status && (entry = readdir(folder));) {
        char target[sizeof expected + 1] = "";
        if (readlinkat(dirfd(folder), entry->d_name, target, sizeof expected) < 0 ||
            strcmp(target, expected) != 0)
            continue;
        const int file = openat(dirfd(folder), entry->d_name, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
        if (file >= 0) {
            read_status(process, file);
            close(file);
        }
    }
    closedir(folder);
}

bool qt_process_read(pid_t pid, struct qt_process *process) {
    *process = (struct qt_process){.pid = pid};
    if (!read_mappings(process))
        return false;
    find_status(process);
    if (process->has_hook)
        find_models(process);
    process->resident_bytes = kernel_figure(pid, "VmRSS:") * 1024;
    FILE *name = open_part(pid, "comm");
    if (name && fgets(process->name, sizeof process->name, name))
        process->name[strcspn(process->name, "\n")] = '\0';
    if (name)
        fclose(name);
    return true;
}

void qt_process_free(struct qt_process *process) {
    qt_paths_free(&process->files);
    qt_paths_free(&process->models);
}

static bool descends_from(pid_t pid, pid_t root) {
    while (pid && pid != root)
        pid = (pid_t)kernel_figure(pid, "PPid:");
    return pid == root;
}

pid_t *qt_process_family(pid_t root) {
    pid_t *family = qt_need(calloc(1, sizeof *family));
    size_t count = 0;
    DIR *folder = opendir("/proc");
    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        const pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid <= 0 || pid == getpid() || (root && !descends_from(pid, root)))
            continue;
        family = qt_need(reallocarray(family, count + 2, sizeof *family));
        family[count++] = pid;
        family[count] = 0;
    }
    if (folder)
        closedir(folder);
    return family;
}
