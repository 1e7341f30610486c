//! Compiles and runs the code of the manual.

macro_rules! pages {
    ($($page:ident),* $(,)?) => {$(
        #[doc = include_str!(concat!("../../docs/", stringify!($page), ".md"))]
        mod $page {}
    )*};
}

#[doc = include_str!("../../README.md")]
mod readme {}

#[cfg(all(feature = "nalgebra", feature = "ndarray"))]
pages![ecosystem];

pages![
    airfoil,
    architecture,
    checkpointing,
    clusters,
    conventions,
    datatypes,
    debugging,
    directions,
    errors,
    hints,
    imports,
    levels,
    mpi,
    performance,
    requests,
    rsmpi,
    solvers,
    sparse,
    tape,
    threads,
    topologies,
    tutorial,
    validation
];
