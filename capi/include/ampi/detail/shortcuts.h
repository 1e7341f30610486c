/* How the C++ headers find an operand without `ampi_prepare_statement`. It is not for programs, and may change with
 * AMPI_ABI_VERSION. */
#ifndef AMPI_DETAIL_SHORTCUTS_H
#define AMPI_DETAIL_SHORTCUTS_H

#include <stdint.h>

/* An identifier of another rank or thread, and this thread's own for the same variable. Unless the cursor's `aliases`
 * are null, the one at `id % AMPI_DETAIL_ALIASES` may be for `id`. It counts if its offset is from `aliases_from` up to
 * below `count`. */
typedef struct ampi_detail_alias {
    uint64_t id, own_id;
} ampi_detail_alias;

#define AMPI_DETAIL_ALIASES 4096

/* Inputs of another thread, which are imported AMPI_DETAIL_PAGE at a time. `id` is one if `index = id - first_id` is
 * below `count`, and `id` is below `*end_id`, which needs a relaxed atomic load. Unless `slots[index /
 * AMPI_DETAIL_PAGE]` is 0, the offset is that plus `index % AMPI_DETAIL_PAGE` plus the offset of a constant. */
typedef struct ampi_detail_pages {
    uint64_t first_id, count;
    const uint64_t* end_id;
    const uint32_t* slots;
} ampi_detail_pages;

#define AMPI_DETAIL_PAGE 256

#define AMPI_DETAIL_CAPTURES 256

/* The inputs of a preaccumulation, outside which the cursor has none. A variable may be added if `id - first_id` is
 * below `count`, `unused` is not 0, and the alias in its place does not count. Its offset is then `--unused`, and its
 * input and its alias must be set. */
typedef struct ampi_detail_captures {
    uint64_t first_id, count, unused;
    ampi_detail_alias* aliases;
    uint64_t inputs[AMPI_DETAIL_CAPTURES];
} ampi_detail_captures;

#endif
