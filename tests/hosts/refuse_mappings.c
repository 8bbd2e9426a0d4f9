// Preloaded before the hook: fails each mmap that the hook calls, and no other.
#include <dlfcn.h>
#include <errno.h>
#include <string.h>
#include <sys/mman.h>

__attribute__((visibility("default"))) void *mmap(void *addr, size_t len, int prot, int flags,
                                                  int fd, off_t offset) {
    Dl_info caller;
    if (dladdr(__builtin_return_address(0), &caller) && strstr(caller.dli_fname, "libqtune-ggml")) {
        errno = ENOMEM;
        return MAP_FAILED;
    }
    return mmap64(addr, len, prot, flags, fd, offset);
}
