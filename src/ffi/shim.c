/* What the `mpi` crate's bindings lack: constants that are macros, and a variadic error handler. */
#include <mpi.h>
#include <signal.h>

_Static_assert(sizeof(struct {
                   double value;
                   int rank;
               }) == 16,
               "ampi packs MPI_DOUBLE_INT as two words");

void* ampi_in_place(void) { return MPI_IN_PLACE; }
MPI_Datatype ampi_byte(void) { return MPI_BYTE; }
MPI_Datatype ampi_double_int(void) { return MPI_DOUBLE_INT; }
MPI_Op ampi_minloc(void) { return MPI_MINLOC; }
MPI_Op ampi_maxloc(void) { return MPI_MAXLOC; }

int ampi_is_open_mpi(void) {
#ifdef OPEN_MPI
    return 1;
#else
    return 0;
#endif
}

void ampi_reset_crash_signals(void) {
    signal(SIGABRT, SIG_DFL);
    signal(SIGSEGV, SIG_DFL);
}

static void (*handle_error)(int code);

static void forward_error(MPI_Comm* comm, int* code, ...) {
    (void)comm;
    handle_error(*code);
}

int ampi_create_error_handler(void (*handle)(int code), MPI_Errhandler* handler) {
    handle_error = handle;
    return MPI_Comm_create_errhandler(forward_error, handler);
}
