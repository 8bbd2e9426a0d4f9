#include "tuner/cli/progress.h"

#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { BAR_CELLS = 20, PERCENT_PER_LINE = 25 };

static bool bar_is_shown;

static bool is_terminal(void) {
    const char *kind = getenv("TERM");
    return isatty(STDERR_FILENO) && !(kind && !strcmp(kind, "dumb"));
}

void qt_progress(double share, double seconds_left, const char *step) {
    static int next_percent;
    const int percent = (int)(100 * share), left = (int)ceil(fmax(seconds_left, 0));
    if (!is_terminal()) {
        if (percent >= next_percent)
            fprintf(stderr, "qtune: %3d%%, %d:%02d left: %s\n", percent, left / 60, left % 60,
                    step);
        next_percent =
            (int)fmax(next_percent, percent - percent % PERCENT_PER_LINE + PERCENT_PER_LINE);
        return;
    }
    char bar[BAR_CELLS + 1] = {0}, line[256];
    for (int i = 0; i < BAR_CELLS; i++)
        bar[i] = i < percent * BAR_CELLS / 100 ? '#' : '-';
    snprintf(line, sizeof line, "[%s] %3d%%  %d:%02d left  %s", bar, percent, left / 60, left % 60,
             step);
    struct winsize window = {0};
    ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
    fprintf(stderr, "\r%.*s\033[K", window.ws_col ? window.ws_col - 1 : 79, line);
    bar_is_shown = true;
}

void qt_progress_clear(void) {
    if (bar_is_shown)
        fputs("\r\033[K", stderr);
    bar_is_shown = false;
}
