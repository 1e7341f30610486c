/* ampi for C: the gradient of an MPI program. docs/c.md is the manual.
 *
 * A function that returns `int` gives 0 or an error's code, and then `ampi_last_error` has the message. An array may
 * be null if its count is 0.
 *
 * Any thread may compute with the values of a recording, and call what is marked "any thread". Every other call is for
 * the thread that called MPI_Init, and no other thread may compute with those values meanwhile.
 */
#ifndef AMPI_H
#define AMPI_H

#include <mpi.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "ampi/detail/shortcuts.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The version of the binary interface. The library refuses a program that was compiled with another. */
#define AMPI_ABI_VERSION 1

/* ---- Errors ---- */

/* The kinds of error, which docs/errors.md explains. */
enum {
    AMPI_OK = 0,
    AMPI_ERROR_INVALID_ARGUMENT = 1,
    AMPI_ERROR_INVALID_STATE = 2,
    AMPI_ERROR_TRUNCATED = 3,
    AMPI_ERROR_TYPE_MISMATCH = 4,
    AMPI_ERROR_MISMATCH = 5,
    AMPI_ERROR_SWEEP_SKIPPED = 6,
    AMPI_ERROR_TIMED_OUT = 7,
    AMPI_ERROR_TOO_LARGE = 8,
    AMPI_ERROR_TAPE = 9,
    AMPI_ERROR_STORAGE = 10,
    AMPI_ERROR_NOT_CONVERGED = 11,
    AMPI_ERROR_OTHER = 12,
    AMPI_ERROR_MPI = 13,
    AMPI_ERROR_STOPPED = 14
};

/* The message of this thread's last error. It lasts until the thread's next one. */
const char* ampi_last_error(void);

/* ---- Values and statements ---- */

/* A number, and the identifier of its variable. The identifier 0 makes it a constant. */
typedef struct ampi_real {
    double value;
    uint64_t id;
} ampi_real;

/* Records that `result` has this `value`, and these `partials` by its `operands`, of which it may be one. Any thread.
 *
 * Outside a recording, and while that is stopped, the result is a constant. */
int ampi_record(double value, const ampi_real* operands, const double* partials, size_t count, ampi_real* result);

/* Makes the `values` that other ranks or threads own variables of this thread's tape. Any thread.
 *
 * The first use of such a value imports it too. This saves time and tape if each is used many times. */
int ampi_import(ampi_real* values, size_t count);

/* ---- Statements that are written inline, by any thread ---- */

/* Where a thread writes statements. A statement is its data and then its kind, with no padding. */
typedef struct ampi_cursor {
    /* A statement goes to `free`, and may reach up to `end`. */
    unsigned char *free, *end;
    /* An operand's offset is `id - first_id`, if that is below `count`. The result is `first_id + count++`. */
    uint64_t first_id, count;
    /* The offset of a constant. */
    int32_t constant_offset;
    /* Whether the recording is stopped, so that all results are constants. */
    bool is_paused;
    /* The rest is for ampi itself. */
    const ampi_detail_alias* aliases;
    uint64_t aliases_from;
    ampi_detail_pages pages;
    ampi_detail_captures* captures;
    uint64_t reserved[2];
} ampi_cursor;

/* Where a statement's data has an operand's offset, an int32_t, and its partial, a double. */
typedef struct ampi_operand {
    uint16_t offset_at, partial_at;
    bool is_negated;
} ampi_operand;

/* As `partial_at`, it stands for a partial of 1, which is not stored. */
#define AMPI_UNIT_PARTIAL UINT16_MAX

/* Any other call of ampi's or MPI's may change all of it. The quick way to it needs a library that is loaded as the
 * program starts. Define AMPI_LOADED_LATE in a shared object that brings the library with it, as a Python module does.
 */
#ifdef AMPI_LOADED_LATE
extern __thread ampi_cursor ampi_thread_cursor;
#else
extern __thread ampi_cursor ampi_thread_cursor __attribute__((tls_model("initial-exec")));
#endif

/* Read it with a relaxed atomic load. While it is 0, all results are constants. */
extern int ampi_open_recordings;

/* Makes a kind of statement with so many `bytes` of data, not counting the kind itself. Pass AMPI_ABI_VERSION.
 *
 * `reverse` may be null. It is a faster way to do what `operands` say: it adds `adjoint`, which is finite and not 0,
 * times each partial to `adjoints[offset]`. The shared object that holds it stays loaded. */
int ampi_register_kind(int abi_version, size_t bytes, const ampi_operand* operands, size_t count,
                       void (*reverse)(const unsigned char* data, double adjoint, double* adjoints), uint16_t* kind);

/* Finds the `offsets` of the operands with these `ids`, and gives the cursor room for `bytes`, the kind included.
 *
 * False if nothing is to be recorded, so that the result is a constant. Errors show at the recording's next sweep. */
bool ampi_prepare_statement(const uint64_t* ids, int32_t* offsets, size_t count, size_t bytes);

/* ---- Recordings ---- */

typedef struct ampi_recording ampi_recording;

/* `ampi_open`, for a program that does not compile this header. */
int ampi_open_with_version(int abi_version, MPI_Comm comm, ampi_recording** recording);

/* Starts a recording on all ranks of the intracommunicator `comm`, and waits for them.
 *
 * If another is open, the new one nests in it, and takes over until it is closed. */
static inline int ampi_open(MPI_Comm comm, ampi_recording** recording) {
    return ampi_open_with_version(AMPI_ABI_VERSION, comm, recording);
}

/* Ends a recording on this rank, and makes its variables constants. MPI_Finalize ends those that are still open. */
int ampi_close(ampi_recording* recording);

/* Makes the `values` variables of this rank's own, in place. For the innermost recording, any thread. */
int ampi_input(ampi_recording* recording, ampi_real* values, size_t count);

/* Makes variables that all ranks share: all give the same values, and each gets the sum of the derivatives. */
int ampi_replicated_input(ampi_recording* recording, ampi_real* values, size_t count);

/* As that, for variables that only the ranks of `sharers` share. All of those call it. */
int ampi_shared_input(ampi_recording* recording, MPI_Comm sharers, ampi_real* values, size_t count);

/* Fails if something has poisoned this rank's recording, such as the tape's limit. */
int ampi_check(ampi_recording* recording);

/* ---- Sweeps. They are collective, and all ranks get the same error. ---- */

/* Clears the adjoints and sweeps for objectives that are the same on all ranks. Each becomes one direction. */
int ampi_gradient(ampi_recording* recording, const ampi_real* objectives, size_t count);

/* As that, for objectives that are the sums of the ranks' `shares`. */
int ampi_gradient_of_sum(ampi_recording* recording, const ampi_real* shares, size_t count);

/* Propagates the seeds through the whole recording. The adjoints stay until they are cleared. */
int ampi_sweep(ampi_recording* recording);

/* A place in one rank's recording. Later places have greater numbers. */
typedef struct ampi_position {
    uint64_t number;
} ampi_position;

/* As `ampi_sweep`, through what each rank recorded from its `start` to its `end`. */
int ampi_sweep_between(ampi_recording* recording, ampi_position start, ampi_position end);

/* ---- Adjoints and positions. These calls are each rank's own. ---- */

/* Adds `seeds` to the adjoints of `values` in one direction, which is 0 unless there are several. */
int ampi_seed(ampi_recording* recording, size_t direction, const ampi_real* values, const double* seeds, size_t count);

/* Reads the `adjoints` of this rank's `values`, which may be inputs or intermediate values. A constant's is 0. */
int ampi_adjoint(ampi_recording* recording, size_t direction, const ampi_real* values, double* adjoints, size_t count);

/* Sets all adjoints to 0, or those of the values that were made from `start` to `end`. */
int ampi_clear_adjoints(ampi_recording* recording);
int ampi_clear_adjoints_between(ampi_recording* recording, ampi_position start, ampi_position end);

/* How many adjoints each variable has. Setting it clears them. All ranks have the same number when they sweep. */
int ampi_set_directions(ampi_recording* recording, size_t directions);
int ampi_get_directions(ampi_recording* recording, size_t* directions);

/* The present end of the recording. */
int ampi_get_position(ampi_recording* recording, ampi_position* position);

/* Forgets what was recorded after `position`. The values that were computed there become constants. */
int ampi_rewind(ampi_recording* recording, ampi_position position);

/* ---- Recording less ---- */

/* Stops the innermost recording on all threads, or resumes it. What is computed meanwhile is constant.
 *
 * The calls do not count: one resume undoes any number of stops. Where nothing could be recorded, as in an external
 * adjoint, they do nothing. Inside a preaccumulation they concern only that, and are for any thread. */
int ampi_stop_recording(void);
int ampi_resume_recording(void);

/* Whether this thread's statements are being recorded. Any thread. */
bool ampi_is_recording(void);

/* Of what this thread computes between these calls, only the Jacobian of the `outputs` is kept. Any thread.
 *
 * The inputs are found. Every other result is a constant afterwards. The code in between must not communicate. */
int ampi_begin_preaccumulation(void);
int ampi_finish_preaccumulation(ampi_real* outputs, size_t count);

/* ---- Regions, statistics and hints. What they point to lasts until this thread's next call. ---- */

/* Names what is recorded until the region ends, for the statistics and for finding a NaN. Regions nest.
 *
 * A region that covers only the calling thread is for any thread. */
int ampi_begin_region(const char* name, bool covers_all_threads);
int ampi_end_region(void);

/* Says which cell, edge or step this thread's innermost region works on from now on. Any thread. */
int ampi_set_region_item(size_t index);

/* What was recorded in all regions of one name, but not in regions inside them. */
typedef struct ampi_region_statistics {
    const char* name;
    size_t entries, bytes, imports;
} ampi_region_statistics;

/* The size of one rank's recording, with all its threads. */
typedef struct ampi_statistics {
    /* The recorded statements, and the values that have an adjoint. */
    size_t entries, variables;
    /* The memory that these need, to which the tape's limit applies, and the memory that is allocated. */
    size_t bytes, allocated_bytes;
    /* How often a value of a closed recording, or from behind a rewind, was taken as a constant. */
    size_t stale_uses;
    /* How often a value of another rank or thread was imported, and how many threads' tapes there are. */
    size_t imports, threads;
    const ampi_region_statistics* regions;
    size_t region_count;
} ampi_statistics;

int ampi_get_statistics(ampi_recording* recording, ampi_statistics* statistics);

/* Sets a hint of docs/hints.md on this rank. An unknown key or a bad value is left out, with a warning. */
int ampi_set_hint(ampi_recording* recording, const char* key, const char* value);

/* Sets a hint for all recordings on the ranks of `comm`, those of the drivers too. It is collective. */
int ampi_set_comm_hint(MPI_Comm comm, const char* key, const char* value);

/* The `value` of a hint, or null if that is not in use. */
int ampi_get_hint(ampi_recording* recording, const char* key, const char** value);

#ifdef __cplusplus
}
#endif

#include "ampi_mpi.h"

#endif
