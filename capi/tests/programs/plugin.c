/* A shared object with a kind of statement of its own, which it registers as it is loaded. */
#include <string.h>

#include "expect.h"

enum { OFFSET_AT = sizeof(double), KIND_AT = OFFSET_AT + sizeof(int32_t), BYTES = KIND_AT + sizeof(uint16_t) };

static uint16_t kind;

static void reverse(const unsigned char* data, double adjoint, double* adjoints) {
    double partial = 0;
    int32_t offset = 0;
    memcpy(&partial, data, sizeof partial);
    memcpy(&offset, data + OFFSET_AT, sizeof offset);
    adjoints[offset] += adjoint * partial;
}

__attribute__((constructor)) static void register_kind(void) {
    const ampi_operand operand = {OFFSET_AT, 0, false};
    EXPECT(ampi_register_kind(AMPI_ABI_VERSION, KIND_AT, &operand, 1, reverse, &kind) == AMPI_OK);
}

ampi_real square(ampi_real x) {
    const double partial = 2 * x.value;
    int32_t offset = 0;
    ampi_real result = {x.value * x.value, 0};
    if (ampi_prepare_statement(&x.id, &offset, 1, BYTES)) {
        ampi_cursor* cursor = &ampi_thread_cursor;
        memcpy(cursor->free, &partial, sizeof partial);
        memcpy(cursor->free + OFFSET_AT, &offset, sizeof offset);
        memcpy(cursor->free + KIND_AT, &kind, sizeof kind);
        cursor->free += BYTES;
        result.id = cursor->first_id + cursor->count++;
    }
    return result;
}
