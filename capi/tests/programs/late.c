/* With AMPI_LOADED_LATE, a module that brings MPI and ampi with it. Otherwise a program without them that loads it. */
#ifdef AMPI_LOADED_LATE
#include "expect.h"

int run(void) {
    ampi_recording* recording = NULL;
    ampi_real x = {3, 0};
    ampi_real product;
    double slope = 0;
    MPI_Init(NULL, NULL);
    EXPECT(ampi_open(MPI_COMM_WORLD, &recording) == AMPI_OK && ampi_input(recording, &x, 1) == AMPI_OK);
    EXPECT(ampi_thread_cursor.count == 1);
    MPI_Allreduce(&x, &product, 1, AMPI_REAL, MPI_PROD, MPI_COMM_WORLD);
    EXPECT(ampi_gradient(recording, &product, 1) == AMPI_OK && ampi_adjoint(recording, 0, &x, &slope, 1) == AMPI_OK);
    EXPECT(slope == 9);
    return MPI_Finalize();
}
#else
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char** argv) {
    if (dlsym(dlopen(NULL, RTLD_NOW), "ampi_input") != NULL) return 2;
    void* module = dlopen(argv[argc - 1], RTLD_NOW);
    if (module == NULL) return puts(dlerror()), 1;
    int (*run)(void) = NULL;
    *(void**)&run = dlsym(module, "run");
    return run();
}
#endif
