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

/* If `is_on_duals`, the spans of the call and of its equations hold two constants for each Dual: its value and its
 * tangent. Only a fixed point's `state` holds values alone. */
int ampi_detail_linear_solution(ampi_detail_ranks ranks, bool is_on_duals, ampi_detail_span b,
                                ampi_detail_span parameters, ampi_detail_callback product, ampi_detail_callback solve,
                                ampi_detail_callback solve_transposed, ampi_detail_span* x);

/* The watcher gets the iterations as its step, the iterate as its state, and as parameters the residual and whether
 * that has converged. */
typedef struct ampi_detail_fixed_point {
    bool is_residual, iterates_plainly;
    size_t restart, max_iterations;
    double tolerance, state_tolerance;
    ampi_detail_span first_guess;
    ampi_detail_callback preconditioner, tangent_preconditioner, watcher;
} ampi_detail_fixed_point;

/* The caller gives the arrays. If there is no gradient, `refusal` says why. */
typedef struct ampi_detail_adjoint {
    double *by_local, *by_replicated, *iterate;
    size_t iterations, tape_bytes;
    double residual;
    bool is_converged;
    /* Negative if it was not measured. */
    double state_residual;
    const char* refusal;
} ampi_detail_adjoint;

int ampi_detail_solve_fixed_point(ampi_detail_ranks ranks, ampi_detail_fixed_point options, ampi_detail_span state,
                                  ampi_detail_parts parameters, ampi_detail_callback step,
                                  ampi_detail_adjoint* adjoint);
int ampi_detail_fixed_point_solution(ampi_detail_ranks ranks, ampi_detail_fixed_point options, bool is_on_duals,
                                     ampi_detail_span state, ampi_detail_span parameters, ampi_detail_callback step,
                                     ampi_detail_span* solution);

typedef struct ampi_detail_checkpoints {
    size_t steps, snapshots, in_memory;
    double replay_tolerance;
    const char* folder;
} ampi_detail_checkpoints;

/* `is_last`, if given, replaces the number of steps, and gives 1 or 0. The state that `watcher` gets is the step,
 * whether it is being reversed, the calls so far, and the calls left or -1. */
int ampi_detail_run_checkpointed(ampi_detail_ranks ranks, ampi_detail_checkpoints options, bool is_on_duals,
                                 ampi_detail_span initial, ampi_detail_span parameters, ampi_detail_callback step,
                                 ampi_detail_callback is_last, ampi_detail_callback watcher, ampi_detail_span* last);

typedef struct ampi_detail_pattern ampi_detail_pattern;

/* So many rows. There is one more start. */
typedef struct ampi_detail_rows {
    size_t count;
    const size_t *starts, *columns;
} ampi_detail_rows;

typedef struct ampi_detail_jacobian {
    size_t shape[2], first_row;
    ampi_detail_rows rows;
    const double *values, *outputs;
    size_t directions, searches;
} ampi_detail_jacobian;

/* If `*pattern` is null, it makes one: with the `given` rows, unless those are null too. */
int ampi_detail_sparse_jacobian(ampi_detail_ranks ranks, ampi_detail_pattern** pattern, const ampi_detail_rows* given,
                                ampi_detail_span at, ampi_detail_callback function, ampi_detail_jacobian* jacobian);
void ampi_detail_free_pattern(ampi_detail_pattern* pattern);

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
