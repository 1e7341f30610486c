/* ampi for C: the gradient of an MPI program. docs/c.md is the manual.
 *
 * A function that returns `int` gives 0 or an error's code, and then `ampi_last_error` has the message.
 */
#ifndef AMPI_H
#define AMPI_H

#include <mpi.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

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
} ampi_cursor;

/* Where a statement's data has an operand's offset, an int32_t, and its partial, a double. */
typedef struct ampi_operand {
    uint16_t offset_at, partial_at;
    bool is_negated;
} ampi_operand;

/* As `partial_at`, it stands for a partial of 1, which is not stored. */
#define AMPI_UNIT_PARTIAL UINT16_MAX

/* Any other call of ampi's or MPI's may change all of it. */
extern __thread ampi_cursor ampi_thread_cursor __attribute__((tls_model("initial-exec")));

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

int ampi_open_with_version(int abi_version, MPI_Comm comm, ampi_recording** recording);

/* Starts a recording on all ranks of `comm`, and waits for them. */
static inline int ampi_open(MPI_Comm comm, ampi_recording** recording) {
    return ampi_open_with_version(AMPI_ABI_VERSION, comm, recording);
}

int ampi_close(ampi_recording* recording);
int ampi_input(ampi_recording* recording, ampi_real* values, size_t count);
int ampi_gradient(ampi_recording* recording, const ampi_real* objectives, size_t count);
int ampi_gradient_of_sum(ampi_recording* recording, const ampi_real* shares, size_t count);
int ampi_adjoint(ampi_recording* recording, size_t direction, const ampi_real* values, double* adjoints, size_t count);

typedef struct ampi_statistics {
    size_t entries, variables, bytes, allocated_bytes, stale_uses, imports, threads;
} ampi_statistics;

int ampi_get_statistics(ampi_recording* recording, ampi_statistics* statistics);

#ifdef __cplusplus
}
#endif

#include "ampi_mpi.h"

#endif
