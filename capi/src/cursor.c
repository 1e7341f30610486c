/* What Rust cannot define: a thread-local that C can name. */
#define _GNU_SOURCE
#define AMPI_LOADED_LATE
#include <ampi.h>
#include <dlfcn.h>

__thread ampi_cursor ampi_thread_cursor;

__attribute__((visibility("hidden"))) ampi_cursor* ampi_own_cursor(void) { return &ampi_thread_cursor; }

/* Keeps the shared object that holds `function` loaded. The main program cannot be opened by name, and need not be. */
__attribute__((visibility("hidden"))) void ampi_keep_loaded(const void* function) {
    Dl_info object;
    if (dladdr(function, &object) != 0 && dlopen(object.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE) == NULL) {
        (void)dlerror();
    }
}
