#include "tuner/validate/folder.h"

#include "kernels/compiler.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/un.h>
#include <unistd.h>

// llama-server listens on a Unix socket if its --host ends in .sock.
#define SOCKET_NAME "/s.sock"
#define STATS_NAME "/s.json"

static char socket_path[sizeof((struct sockaddr_un){0}).sun_path], stats_path[sizeof socket_path];
static char folder[sizeof socket_path - sizeof SOCKET_NAME + 1];

void qt_folder_remove(void) {
    unlink(socket_path);
    unlink(stats_path);
    rmdir(folder);
}

static void remove_and_die(int number) {
    qt_folder_remove();
    signal(number, SIG_DFL);
    raise(number);
}

bool qt_folder_make(struct qt_error *error) {
    const char *temporary = getenv("TMPDIR");
    if (!temporary || !*temporary)
        temporary = "/tmp";
    if ((size_t)snprintf(folder, sizeof folder, "%s/qtune-XXXXXX", temporary) >= sizeof folder)
        return qt_fail(error, "TMPDIR is too long for a socket's path; set it to a shorter one");
    if (!mkdtemp(folder))
        return qt_fail(error, "cannot make a folder in %s: %s", temporary, strerror(errno));
    stpcpy(stpcpy(socket_path, folder), SOCKET_NAME);
    stpcpy(stpcpy(stats_path, folder), STATS_NAME);

    static const int endings[] = {SIGHUP, SIGINT, SIGTERM, SIGPIPE};
    for (size_t i = 0; i < QT_COUNT(endings); i++)
        if (signal(endings[i], remove_and_die) == SIG_IGN) // as under nohup
            signal(endings[i], SIG_IGN);
    return true;
}

const char *qt_folder_socket(void) {
    return socket_path;
}

const char *qt_folder_stats(void) {
    return stats_path;
}
