/* Preloaded into MPICH's ranks when they share cores. MPICH polls UCX without ever giving up its core, so each
 * message would cost the waiting rank a whole time slice. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef unsigned Progress(void* worker);

/* Stops at the loaded library that holds UCX's protocols, and notes its path. */
static int find_ucp(struct dl_phdr_info* library, size_t size, void* path) {
    (void)size;
    if (!strstr(library->dlpi_name, "/libucp")) return 0;
    *(const char**)path = library->dlpi_name;
    return 1;
}

static Progress* real_progress(void) {
    void* function = dlsym(RTLD_NEXT, "ucp_worker_progress");
    /* RTLD_NEXT does not see a UCX that was loaded by dlopen, as under Intel MPI. */
    const char* path = NULL;
    if (!function && dl_iterate_phdr(find_ucp, &path)) {
        void* library = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
        if (library) function = dlsym(library, "ucp_worker_progress");
    }
    if (!function) {
        fputs("ampi: yield_when_idle.so cannot find UCX; start the ranks with mpiexec itself\n", stderr);
        abort();
    }
    return (Progress*)function;
}

unsigned ucp_worker_progress(void* worker) {
    static Progress* _Atomic progress;
    if (!progress) progress = real_progress();
    unsigned events = progress(worker);
    if (!events) sched_yield();
    return events;
}
