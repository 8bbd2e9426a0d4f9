// Opens the dispatcher as a program that links libqtune does, and prints its notice as the hook
// does.
#include <stdio.h>

#include "dispatch/qtune.h"

int main(void) {
    qtune_dispatcher *dispatcher;
    if (qtune_open(NULL, &dispatcher) != QTUNE_OK)
        return 1;
    fprintf(stderr, "qtune: %s\n", qtune_notice(dispatcher));
    qtune_close(dispatcher);
    return 0;
}
