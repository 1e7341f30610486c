/* Records, communicates and sweeps through ampi.h alone, and misuses it. It runs on three ranks. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

#include "expect.h"

#define OK(call) EXPECT((call) == AMPI_OK)
#define REFUSED(call, code, words) EXPECT((call) == (code) && strstr(ampi_last_error(), words) != NULL)

static int rank;

static ampi_real product(ampi_real a, ampi_real b) {
    const ampi_real operands[] = {a, b};
    const double partials[] = {b.value, a.value};
    OK(ampi_record(a.value * b.value, operands, partials, 2, &a));
    return a;
}

static ampi_recording* opened(void) {
    ampi_recording* recording = NULL;
    OK(ampi_open(MPI_COMM_WORLD, &recording));
    return recording;
}

static double adjoint(ampi_recording* recording, size_t direction, ampi_real x) {
    double found = 0;
    OK(ampi_adjoint(recording, direction, &x, &found, 1));
    return found;
}

/* The objective is s (2 * 3 * 4)^2, with one factor from each rank. The square comes from a shared object. */
static void a_gradient_through_bytes_and_an_unloaded_kind(const char* plugin_path) {
    ampi_recording* recording = opened();
    ampi_real x = {rank + 2.0, 0};
    ampi_real scale = {0.5, 0};
    ampi_real all[3];
    OK(ampi_input(recording, &x, 1));
    OK(ampi_replicated_input(recording, &scale, 1));
    MPI_Allgather(&x, sizeof x, MPI_BYTE, all, sizeof x, MPI_BYTE, MPI_COMM_WORLD);

    void* plugin = dlopen(plugin_path, RTLD_NOW);
    EXPECT(plugin != NULL);
    ampi_real (*square)(ampi_real) = NULL;
    *(void**)&square = dlsym(plugin, "square");
    const ampi_real objective = product(scale, square(product(product(all[0], all[1]), all[2])));
    EXPECT(dlclose(plugin) == 0);
    EXPECT(dlopen(plugin_path, RTLD_NOW | RTLD_NOLOAD) != NULL);

    OK(ampi_gradient(recording, &objective, 1));
    EXPECT(objective.value == 288 && adjoint(recording, 0, x) == 576 / x.value && adjoint(recording, 0, scale) == 576);
    ampi_statistics statistics;
    OK(ampi_get_statistics(recording, &statistics));
    EXPECT(statistics.imports == 2 && statistics.threads == 1 && statistics.stale_uses == 0);
    OK(ampi_close(recording));
}

static void seeds_in_two_directions(void) {
    ampi_recording* recording = opened();
    ampi_real x = {3, 0};
    ampi_position start;
    ampi_position end;
    OK(ampi_input(recording, &x, 1));
    OK(ampi_get_position(recording, &start));
    OK(ampi_begin_preaccumulation());
    ampi_real cube = product(product(x, x), x);
    OK(ampi_finish_preaccumulation(&cube, 1));
    OK(ampi_stop_recording());
    EXPECT(!ampi_is_recording() && product(x, x).id == 0);
    OK(ampi_resume_recording());
    OK(ampi_get_position(recording, &end));
    OK(ampi_set_directions(recording, 2));
    const double seed = 2;
    OK(ampi_seed(recording, 1, &cube, &seed, 1));
    OK(ampi_sweep_between(recording, start, end));
    EXPECT(adjoint(recording, 0, x) == 0 && adjoint(recording, 1, x) == 54);
    OK(ampi_rewind(recording, start));
    REFUSED(ampi_rewind(recording, end), AMPI_ERROR_INVALID_ARGUMENT, "behind an earlier rewind");
    OK(ampi_close(recording));
}

static void* sweep_on_another_thread(void* recording) {
    REFUSED(ampi_sweep(recording), AMPI_ERROR_INVALID_STATE, "the thread that called `MPI_Init`");
    REFUSED(ampi_stop_recording(), AMPI_ERROR_INVALID_STATE, "the thread that called `MPI_Init`");
    REFUSED(ampi_close(recording), AMPI_ERROR_INVALID_STATE, "the thread that called `MPI_Init`");
    return NULL;
}

static void misuse(void) {
    ampi_recording* recording = NULL;
    ampi_real x = {1, 0};
    uint16_t kind = 0;
    const ampi_operand outside = {2, AMPI_UNIT_PARTIAL, false};
    const int invalid = AMPI_ERROR_INVALID_ARGUMENT;
    REFUSED(ampi_open_with_version(AMPI_ABI_VERSION + 1, MPI_COMM_WORLD, &recording), invalid, "compile it again");
    REFUSED(ampi_register_kind(AMPI_ABI_VERSION + 1, 0, NULL, 0, NULL, &kind), invalid, "compile it again");
    REFUSED(ampi_register_kind(AMPI_ABI_VERSION, 4, &outside, 1, NULL, &kind), AMPI_ERROR_TAPE, "outside a statement");
    REFUSED(ampi_open(MPI_COMM_NULL, &recording), invalid, "MPI_COMM_NULL");
    REFUSED(ampi_open(MPI_COMM_WORLD, rank == 1 ? NULL : &recording), invalid, "`recording` is null");
    REFUSED(ampi_input(NULL, &x, 1), invalid, "`input`: the recording is null");
    REFUSED(ampi_sweep(NULL), invalid, "the recording is null");
    REFUSED(ampi_finish_preaccumulation(&x, 1), AMPI_ERROR_INVALID_STATE, "has not begun");
    REFUSED(ampi_end_region(), AMPI_ERROR_INVALID_STATE, "in no region");

    recording = opened();
    OK(ampi_input(recording, &x, 1));
    REFUSED(ampi_input(recording, NULL, 1), invalid, "`values` is null");
    REFUSED(ampi_gradient(recording, rank == 2 ? NULL : &x, 1), invalid, "`objectives` is null");
    REFUSED(ampi_rewind(recording, (ampi_position){0}), invalid, "not of this recording");
    OK(ampi_begin_preaccumulation());
    REFUSED(ampi_clear_adjoints(recording), AMPI_ERROR_INVALID_STATE, "inside a preaccumulation");
    OK(ampi_finish_preaccumulation(NULL, 0));
    pthread_t thread;
    EXPECT(pthread_create(&thread, NULL, sweep_on_another_thread, recording) == 0 && pthread_join(thread, NULL) == 0);

    /* None of that has harmed the recording. */
    const ampi_real square = product(x, x);
    OK(ampi_gradient_of_sum(recording, &square, 1));
    EXPECT(adjoint(recording, 0, x) == 2);
    if (rank != 1) REFUSED(ampi_gradient_of_sum(recording, &square, 1), AMPI_ERROR_SWEEP_SKIPPED, "rank 1");
    OK(ampi_close(recording));
    REFUSED(ampi_close(recording), AMPI_ERROR_INVALID_STATE, "has been closed");

    recording = opened();
    EXPECT(!ampi_prepare_statement(&x.id, NULL, 1, 2));
    REFUSED(ampi_check(recording), AMPI_ERROR_TAPE, "`offsets` is null");
    OK(ampi_close(recording));
}

int main(int argc, char** argv) {
    ampi_recording* recording = NULL;
    REFUSED(ampi_open(MPI_COMM_WORLD, &recording), AMPI_ERROR_INVALID_STATE, "call `MPI_Init` first");
    int provided = 0;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    a_gradient_through_bytes_and_an_unloaded_kind(argv[1]);
    seeds_in_two_directions();
    misuse();

    recording = opened();
    ampi_real x = {1, 0};
    OK(ampi_input(recording, &x, 1));
    MPI_Finalize();
    EXPECT(ampi_open_recordings == 0 && product(x, x).id == 0);
    REFUSED(ampi_gradient(recording, &x, 1), AMPI_ERROR_STOPPED, "MPI has been finalized");
    REFUSED(ampi_input(recording, &x, 1), AMPI_ERROR_STOPPED, "MPI has been finalized");
    REFUSED(ampi_open(MPI_COMM_WORLD, &recording), AMPI_ERROR_STOPPED, "MPI has been finalized");
    return 0;
}
