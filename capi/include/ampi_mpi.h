/* The MPI datatypes of ampi's scalars. ampi.h includes this file, and docs/cxx-mpi.md is the manual. */
#ifndef AMPI_MPI_H
#define AMPI_MPI_H

#include <mpi.h>
#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

/* They exist from MPI_Init to MPI_Finalize. They are committed, and need not be freed. */
#define AMPI_REAL ampi_mpi_datatype(0, AMPI_FORM_SCALAR)      /* ampi::Real, in place of MPI_DOUBLE */
#define AMPI_REAL_INT ampi_mpi_datatype(0, AMPI_FORM_LOCATED) /* struct { Real; int; }, for MPI_MINLOC */
#define AMPI_COMPLEX ampi_mpi_datatype(0, AMPI_FORM_COMPLEX)  /* std::complex<Real> */
#define AMPI_DUAL ampi_mpi_datatype(1, AMPI_FORM_SCALAR)
#define AMPI_DUAL_INT ampi_mpi_datatype(1, AMPI_FORM_LOCATED)
#define AMPI_DUAL_COMPLEX ampi_mpi_datatype(1, AMPI_FORM_COMPLEX)

enum { AMPI_FORM_SCALAR = 0, AMPI_FORM_LOCATED = 1, AMPI_FORM_COMPLEX = 2 };

/* The datatype of a Real if `tangents` is 0, and else of a double that so many tangents follow. */
MPI_Datatype ampi_mpi_datatype(int tangents, int form);

/* ---- For ampi's own headers ---- */

/* Gives 0 if `datatype` fits a buffer of such scalars, or of structs that begin with one. Otherwise it gives an MPI
 * error code whose text names the call. */
int ampi_detail_check_fit(MPI_Datatype datatype, int tangents, bool is_struct, bool is_convertible, const char* call,
                          const char* file, int line);

/* Turns MPI_DOUBLE and its pairs into the datatypes of such scalars, and leaves any other as it is. */
MPI_Datatype ampi_detail_convert(MPI_Datatype datatype, int tangents);

/* How many blocks an all-to-all sends or receives. */
int ampi_detail_count_blocks(MPI_Comm comm, bool is_for_neighbors, bool is_sent);

/* Tells the library that this program may have active data. The MPI calls of any other program go straight through. */
void ampi_detail_expect_active_data(void);

#ifndef AMPI_DETAIL_IN_LIBRARY
__attribute__((constructor)) static void ampi_detail_at_load(void) { ampi_detail_expect_active_data(); }
#endif

#ifdef __cplusplus
}
#endif

#endif
