#include "dispatch/machine/resources.h"

#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static FILE *open_in(const char *folder, const char *name) {
    char path[PATH_MAX];
    const int length = snprintf(path, sizeof path, "%s/%s", folder, name);
    return length < PATH_MAX ? fopen(path, "re") : NULL;
}

// Number `index` after `label` on the first line that starts with it. NAN if there is none, as
// for "max": comparisons with it are false, and fmin ignores it.
static double read_number(const char *folder, const char *name, const char *label, int index) {
    FILE *file = open_in(folder, name);
    if (!file)
        return NAN;
    long long numbers[2];
    int count = 0;
    for (char line[256]; fgets(line, sizeof line, file);)
        if (!strncmp(line, label, strlen(label))) {
            count = sscanf(line + strlen(label), "%lld %lld", &numbers[0], &numbers[1]);
            break;
        }
    fclose(file);
    return index < count ? (double)numbers[index] : NAN;
}

static bool lists(char *controllers, const char *controller) {
    for (const char *word; (word = strsep(&controllers, ","));)
        if (!strcmp(word, controller))
            return true;
    return false;
}

// The least that this process's cgroup and its ancestors allow. `controller` is "" for version 2.
// A container may see only its own cgroup, at the top, under a path whose levels do not exist.
static double tightest(const char *root, const char *controller,
                       double (*allowed)(const char *folder)) {
    FILE *file = open_in(root, "proc/self/cgroup");
    if (!file)
        return NAN;
    double least = NAN;
    for (char line[PATH_MAX]; fgets(line, sizeof line, file);) {
        char *rest = line;
        strsep(&rest, ":");
        char *controllers = strsep(&rest, ":");
        char *group = strsep(&rest, "\n");
        if (!group || !lists(controllers, controller))
            continue;
        for (char *end = strchr(group, '\0'); end; end = strrchr(group, '/')) {
            *end = '\0';
            char folder[PATH_MAX];
            if (snprintf(folder, sizeof folder, "%s/sys/fs/cgroup/%s%s", root, controller, group) <
                PATH_MAX)
                least = fmin(least, allowed(folder));
        }
    }
    fclose(file);
    return least;
}

// File pages are charged to a cgroup, but the kernel takes them back before it meets the limit.
static double memory_left(const char *folder, double limit, const char *usage, const char *active,
                          const char *inactive) {
    const double reclaimable = fmax(0, read_number(folder, "memory.stat", active, 0)) +
                               fmax(0, read_number(folder, "memory.stat", inactive, 0));
    return limit - fmax(0, read_number(folder, usage, "", 0) - reclaimable);
}

static double memory_v2(const char *folder) {
    const double limit =
        fmin(read_number(folder, "memory.max", "", 0), read_number(folder, "memory.high", "", 0));
    return memory_left(folder, limit, "memory.current", "active_file ", "inactive_file ");
}

// A container does not see its ancestors, but the hierarchical limit is the least of theirs.
static double memory_v1(const char *folder) {
    const double limit = fmin(read_number(folder, "memory.limit_in_bytes", "", 0),
                              read_number(folder, "memory.stat", "hierarchical_memory_limit ", 0));
    return memory_left(folder, limit, "memory.usage_in_bytes", "total_active_file ",
                       "total_inactive_file ");
}

int64_t qt_available_memory(const char *root) {
    const double system = 1024 * read_number(root, "proc/meminfo", "MemAvailable:", 0);
    const double least =
        fmin(system, fmin(tightest(root, "", memory_v2), tightest(root, "memory", memory_v1)));
    const double unlimited = 0x1p62; // version 1 writes nearly 2^63 for no limit
    return least < unlimited ? (int64_t)fmax(least, 1) : 0;
}

static double quota_v2(const char *folder) {
    return read_number(folder, "cpu.max", "", 0) / read_number(folder, "cpu.max", "", 1);
}

static double quota_v1(const char *folder) {
    const double quota = read_number(folder, "cpu.cfs_quota_us", "", 0);
    return quota > 0 ? quota / read_number(folder, "cpu.cfs_period_us", "", 0) : NAN;
}

double qt_cpu_quota(const char *root) {
    const double least = fmin(tightest(root, "", quota_v2), tightest(root, "cpu", quota_v1));
    return isfinite(least) ? least : 0;
}

bool qt_has_several_nodes(const char *root) {
    FILE *file = open_in(root, "sys/devices/system/node/has_cpu");
    if (!file)
        return false;
    char list[32];
    const bool several = fgets(list, sizeof list, file) && strpbrk(list, ",-");
    fclose(file);
    return several;
}
