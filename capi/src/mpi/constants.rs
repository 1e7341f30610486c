//! MPI's constants that come through `constants.c`, and handles as keys.

use std::ffi::{c_int, c_void};

use ampi::mpi::ffi::{MPI_Datatype, MPI_Op};

macro_rules! constants {
    ($($type:ty: $($name:ident)*;)*) => {
        // SAFETY: `constants.c` defines each with this type, and nothing changes them.
        unsafe extern "C" {$($(
            #[link_name = concat!("ampi_constant_", stringify!($name))]
            pub safe static $name: $type;
        )*)*}
    };
}

constants! {
    *mut c_void: IN_PLACE;
    MPI_Datatype: BYTE INT WCHAR DOUBLE_INT C_DOUBLE_COMPLEX CXX_DOUBLE_COMPLEX DOUBLE_COMPLEX;
    MPI_Op: MINLOC MAXLOC REPLACE NO_OP;
    c_int: COMBINER_NAMED COMBINER_DUP COMBINER_CONTIGUOUS COMBINER_VECTOR COMBINER_HVECTOR COMBINER_INDEXED
        COMBINER_HINDEXED COMBINER_INDEXED_BLOCK COMBINER_HINDEXED_BLOCK COMBINER_STRUCT COMBINER_SUBARRAY
        COMBINER_DARRAY COMBINER_RESIZED ORDER_C DISTRIBUTE_BLOCK DISTRIBUTE_CYCLIC DISTRIBUTE_DFLT_DARG
        CART GRAPH DIST_GRAPH;
}

/// A handle as a number. It is a pointer in one library, and an integer in another.
macro_rules! key {
    ($handle:expr) => {
        $handle.0 as usize
    };
}

pub(super) use key;
