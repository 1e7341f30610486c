/* What the C++ headers call in the library. It is not for programs, and may change with AMPI_ABI_VERSION. */
#ifndef AMPI_DETAIL_DRIVERS_H
#define AMPI_DETAIL_DRIVERS_H

#include "../../ampi.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Fails unless there are as many seeds as values. */
int ampi_detail_check_seeds(size_t values, size_t seeds);

typedef struct ampi_detail_span {
    const ampi_real* start;
    size_t count;
} ampi_detail_span;

typedef struct ampi_detail_parts {
    ampi_detail_span local, replicated;
} ampi_detail_parts;

typedef struct ampi_detail_ranks {
    int abi_version;
    MPI_Comm comm;
} ampi_detail_ranks;

/* A callback's arguments. It sets `results`, or sets `failure` and returns a code. Both last until its next call. */
typedef struct ampi_detail_exchange {
    size_t step;
    ampi_detail_span state;
    ampi_detail_parts parameters, results;
    const char* failure;
} ampi_detail_exchange;

/* The library releases the context, even if the call that was given it fails. All nulls stand for no callback. */
typedef struct ampi_detail_callback {
    void* context;
    int (*call)(void* context, ampi_detail_exchange* exchange);
    void (*release)(void* context);
} ampi_detail_callback;

/* Spans and texts that the library gives last until this thread's next call. In options, NaN, 0 or null stands for
 * the default. */

int ampi_detail_external(int abi_version, ampi_detail_span inputs, ampi_detail_callback value,
                         ampi_detail_callback adjoint, size_t bytes, ampi_detail_span* outputs);
int ampi_detail_collective_external(ampi_detail_ranks ranks, ampi_detail_span inputs, ampi_detail_callback value,
                                    ampi_detail_callback adjoint, size_t bytes, ampi_detail_span* outputs);
int ampi_detail_linear_solve(ampi_detail_ranks ranks, ampi_detail_span b, ampi_detail_callback solve,
                             ampi_detail_callback solve_transposed, ampi_detail_callback multiply, ampi_detail_span* x);

typedef struct ampi_detail_fixed_point {
    bool is_residual, iterates_plainly;
    size_t restart, max_iterations;
    double tolerance, state_tolerance;
    ampi_detail_span first_guess;
} ampi_detail_fixed_point;

/* The caller gives the arrays. If there is no gradient, `refusal` says why. */
typedef struct ampi_detail_adjoint {
    double *by_local, *by_replicated, *iterate;
    size_t iterations, tape_bytes;
    double residual;
    const char* refusal;
} ampi_detail_adjoint;

int ampi_detail_solve_fixed_point(ampi_detail_ranks ranks, ampi_detail_fixed_point options, ampi_detail_span state,
                                  ampi_detail_parts parameters, ampi_detail_callback step,
                                  ampi_detail_callback preconditioner, ampi_detail_adjoint* adjoint);
int ampi_detail_attach_fixed_point(ampi_detail_ranks ranks, ampi_detail_fixed_point options, ampi_detail_span state,
                                   ampi_detail_span parameters, ampi_detail_callback step,
                                   ampi_detail_callback preconditioner, ampi_real* attached);

typedef struct ampi_detail_checkpoints {
    size_t steps, snapshots;
    double replay_tolerance;
    const char* folder;
} ampi_detail_checkpoints;

/* The caller gives the arrays. */
typedef struct ampi_detail_outcome {
    double *by_state, *by_local, *by_replicated;
    double objective;
    size_t step_calls;
} ampi_detail_outcome;

int ampi_detail_reverse_time_loop(ampi_detail_ranks ranks, ampi_detail_checkpoints options, ampi_detail_span initial,
                                  ampi_detail_parts parameters, ampi_detail_callback step,
                                  ampi_detail_callback objective_share, ampi_detail_outcome* outcome);

/* `is_last`, if given, replaces the number of steps, and gives 1 or 0. The state that `watcher` gets is the step,
 * whether it is being reversed, the calls so far, and the calls left or -1. */
int ampi_detail_run_checkpointed(ampi_detail_ranks ranks, ampi_detail_checkpoints options, size_t in_memory,
                                 ampi_detail_span initial, ampi_detail_span parameters, ampi_detail_callback step,
                                 ampi_detail_callback is_last, ampi_detail_callback watcher, ampi_detail_span* last);

typedef struct ampi_detail_check {
    double tolerance;
    uint64_t seed;
    bool allows_equal_local_inputs;
} ampi_detail_check;

typedef struct ampi_detail_report {
    int verdict;
    double adjoint, difference, error;
    const char *region, *text;
} ampi_detail_report;

int ampi_detail_check_gradient(ampi_detail_ranks ranks, ampi_detail_check options, ampi_detail_parts at,
                               ampi_detail_callback function, ampi_detail_report* report);
int ampi_detail_probe(const char* name, ampi_detail_span results);

#ifdef __cplusplus
}
#endif

#endif
