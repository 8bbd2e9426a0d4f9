#include "dispatch/packs/model_index.h"

#include "variants/matmul/variant.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { GGUF_MAGIC = 0x46554747, GGUF_U32 = 4, GGUF_STRING = 8, GGUF_ARRAY = 9 };
enum { MAX_TENSORS = 1 << 20, USUAL_ALIGNMENT = 32 };

// O_NONBLOCK does nothing to a regular file. It tells qtune's descriptors from the program's.
enum { OWN_FLAGS = O_RDONLY | O_CLOEXEC | O_NONBLOCK };

struct reader {
    FILE *file;
    bool failed;
};

static void take(struct reader *reader, void *out, size_t bytes) {
    reader->failed = reader->failed || fread_unlocked(out, 1, bytes, reader->file) != bytes;
}

static uint64_t number(struct reader *reader, size_t bytes) {
    uint64_t value = 0;
    take(reader, &value, bytes);
    return value;
}

static void skip(struct reader *reader, uint64_t bytes) {
    char few[256];
    if (bytes <= sizeof few)
        take(reader, few, bytes);
    else if (bytes > INT64_MAX || fseeko(reader->file, (off_t)bytes, SEEK_CUR))
        reader->failed = true;
}

// A string that is too long reads as "".
static void read_name(struct reader *reader, char name[64]) {
    const uint64_t length = number(reader, 8);
    memset(name, 0, 64);
    if (length < 64)
        take(reader, name, length);
    else
        skip(reader, length);
}

static void skip_value(struct reader *reader, uint64_t type) {
    static const uint8_t sizes[] = {1, 1, 2, 2, 4, 4, 4, 1, 0, 0, 8, 8, 8};
    uint64_t count = 1;
    if (type == GGUF_ARRAY) {
        type = number(reader, 4);
        count = number(reader, 8);
    }
    if (type >= QT_COUNT(sizes) || type == GGUF_ARRAY || count > UINT32_MAX)
        reader->failed = true;
    else if (type != GGUF_STRING)
        skip(reader, count * sizes[type]);
    else
        while (count-- && !reader->failed)
            skip(reader, number(reader, 8));
}

// Returns the alignment of the tensors' data.
static uint64_t skip_keys(struct reader *reader, uint64_t count) {
    uint64_t alignment = USUAL_ALIGNMENT;
    while (count-- && !reader->failed) {
        char key[64];
        read_name(reader, key);
        const uint64_t type = number(reader, 4);
        if (type == GGUF_U32 && !strcmp(key, "general.alignment"))
            alignment = number(reader, 4);
        else
            skip_value(reader, type);
    }
    return alignment;
}

static void read_tensor(struct reader *reader, struct qt_indexed_tensor *tensor) {
    read_name(reader, tensor->name);
    const uint64_t dimensions = number(reader, 4);
    for (uint64_t i = 0; i < 4; i++)
        tensor->ne[i] = i < dimensions ? (int64_t)number(reader, 8) : 1;
    tensor->type = (uint32_t)number(reader, 4);
    tensor->offset = (int64_t)number(reader, 8);
    reader->failed |= dimensions > 4 || (uint64_t)tensor->offset > INT64_MAX / 2;
}

static bool read_tensors(struct qt_model_index *index, struct reader *reader, int file) {
    const uint64_t magic = number(reader, 4), version = number(reader, 4);
    if (magic != GGUF_MAGIC || version < 2)
        return false;
    const uint64_t count = number(reader, 8);
    const int64_t alignment = (int64_t)skip_keys(reader, number(reader, 8));
    if (reader->failed || !alignment || !count || count > MAX_TENSORS)
        return false;
    struct qt_indexed_tensor *all = reallocarray(index->tensors, index->count + count, sizeof *all);
    if (!all)
        return false;
    index->tensors = all;
    struct qt_indexed_tensor *added = all + index->count;
    for (size_t i = 0; i < count && !reader->failed; i++)
        read_tensor(reader, &added[i]);
    if (reader->failed)
        return false;
    const int64_t data = QT_DIV_UP(ftello(reader->file), alignment) * alignment;
    for (size_t i = 0; i < count; i++) {
        added[i].file = file;
        added[i].offset += data;
    }
    index->count += count;
    return true;
}

static int by_name(const void *left, const void *right) {
    return strcmp(left, right); // a tensor starts with its name
}

// Takes the descriptor.
static bool add_file(struct qt_model_index *index, int file) {
    if (file < 0)
        return false;
    int *files = reallocarray(index->files, index->file_count + 1, sizeof *files);
    if (files)
        index->files = files;
    const int copy = files ? fcntl(file, F_DUPFD_CLOEXEC, 0) : -1;
    struct reader reader = {.file = copy < 0 ? NULL : fdopen(copy, "r")};
    const bool added = reader.file && read_tensors(index, &reader, file);
    if (reader.file)
        fclose(reader.file);
    else if (copy >= 0)
        close(copy);
    if (!added) {
        close(file);
        return false;
    }
    files[index->file_count++] = file;
    qsort(index->tensors, index->count, sizeof *index->tensors, by_name);
    return true;
}

void qt_index_add(struct qt_model_index *index, const char *path) {
    add_file(index, open(path, OWN_FLAGS));
}

int qt_reopen(int descriptor) {
    char path[48];
    snprintf(path, sizeof path, "/proc/self/fd/%d", descriptor);
    return open(path, OWN_FLAGS);
}

// It reads through the program's own descriptor: to open and close another one would drop the
// locks that the program holds on a file, such as a database. The buffer suits direct I/O.
static bool is_open_model(int descriptor, struct stat *status) {
    _Alignas(4096) uint32_t start[1024];
    return !fstat(descriptor, status) && S_ISREG(status->st_mode) &&
           status->st_size > (off_t)sizeof start &&
           !(fcntl(descriptor, F_GETFL) & (O_NONBLOCK | O_ACCMODE)) &&
           pread(descriptor, start, sizeof start, 0) == sizeof start && start[0] == GGUF_MAGIC;
}

static bool is_file(int descriptor, dev_t device, ino_t inode) {
    struct stat status;
    return !fstat(descriptor, &status) && status.st_dev == device && status.st_ino == inode;
}

static bool has_file(const struct qt_model_index *index, const struct stat *status) {
    for (size_t i = 0; i < index->file_count; i++)
        if (is_file(index->files[i], status->st_dev, status->st_ino))
            return true;
    return false;
}

struct qt_open_file qt_index_add_open_files(struct qt_model_index *index) {
    struct qt_open_file last = {0};
    DIR *descriptors = opendir("/proc/self/fd");
    if (!descriptors)
        return last;
    for (const struct dirent *entry; (entry = readdir(descriptors));) {
        const int descriptor = (int)strtol(entry->d_name, NULL, 10);
        struct stat status;
        if (is_open_model(descriptor, &status) && !has_file(index, &status) &&
            add_file(index, qt_reopen(descriptor)))
            last = (struct qt_open_file){descriptor, status.st_dev, status.st_ino};
    }
    closedir(descriptors);
    return last;
}

bool qt_is_still_open(const struct qt_open_file *file) {
    return is_file(file->descriptor, file->device, file->inode) &&
           !(fcntl(file->descriptor, F_GETFL) & O_NONBLOCK);
}

void qt_index_free(struct qt_model_index *index) {
    for (size_t i = 0; i < index->file_count; i++)
        close(index->files[i]);
    free(index->files);
    free(index->tensors);
    *index = (struct qt_model_index){0};
}

const struct qt_indexed_tensor *qt_index_find(const struct qt_model_index *index,
                                              const char *name) {
    return index->count
               ? bsearch(name, index->tensors, index->count, sizeof *index->tensors, by_name)
               : NULL;
}

// Of the tables whose rows are looked up, only the tokens' is large enough to matter.
bool qt_indexed_weight(const struct qt_model_index *index, const struct qt_indexed_tensor *tensor,
                       struct qt_shape *shape, int64_t *slices) {
    if (strstr(tensor->name, "token_embd") &&
        (strcmp(tensor->name, "token_embd.weight") != 0 || qt_index_find(index, "output.weight")))
        return false;
    const int64_t *ne = tensor->ne;
    int format = 0;
    while (format < QT_QUANTIZED_COUNT && (uint32_t)qt_formats[format].ggml_type != tensor->type)
        format++;
    if (format == QT_QUANTIZED_COUNT || ne[1] < 2 || ne[2] < 1 || ne[2] > INT16_MAX || ne[3] != 1)
        return false;
    *shape = qt_matmul_shape(format, ne[1], ne[0], strstr(tensor->name, "exps.weight") != NULL);
    *slices = ne[2];
    return !shape->operation->flaw(shape, &(struct qt_label){""}) &&
           shape->operation->stored_bytes(shape, QT_HOLD_NATIVE) < (size_t)1 << 40;
}
