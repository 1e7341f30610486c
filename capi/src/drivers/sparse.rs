//! Sparse Jacobians.

use std::ffi::c_int;

use ampi::sparse::Pattern;
use ampi::{Distributed, Real};

use super::callback::{Arguments, Callback, Mode, Span, values};
use super::frame::Ranks;
use crate::arguments::{Loan, array, required};

/// C's `ampi_detail_rows`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Rows {
    count: usize,
    starts: *const usize,
    columns: *const usize,
}

/// C's `ampi_detail_jacobian`.
#[repr(C)]
struct Jacobian {
    shape: [usize; 2],
    first_row: usize,
    rows: Rows,
    values: *const f64,
    outputs: *const f64,
    directions: usize,
    searches: usize,
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ampi_detail_sparse_jacobian(
    ranks: Ranks,
    pattern: &mut Option<Box<Pattern>>,
    given: Option<&Rows>,
    at: Span,
    function: Callback,
    target: Option<&mut Jacobian>,
) -> c_int {
    let evaluate =
        |x: &Distributed<Real>| function.call(Mode::Recorded, Arguments { state: &x.local, ..Arguments::default() });
    // SAFETY: as the header says.
    unsafe {
        ranks.run_nested("Pattern::jacobian", |world| {
            let pattern = match (pattern, given) {
                (Some(pattern), _) => pattern,
                (empty, None) => empty.insert(Box::new(Pattern::new(world))),
                (empty, Some(given)) => {
                    let starts = array(given.starts, given.count + 1, "starts")?;
                    let columns = array(given.columns, starts[given.count], "columns")?;
                    let rows = starts.windows(2).map(|ends| columns[ends[0]..ends[1]].iter().copied());
                    empty.insert(Box::new(Pattern::given(world, rows)))
                }
            };
            let at = Distributed::local(values(&at.to_vec()?));
            let (outputs, matrix) = ampi::hook::jacobian_by_sweeps(world, pattern, &evaluate, &at)?;

            let mut loan = Loan::default();
            let (starts, columns) = (loan.array(matrix.row_starts().into()), loan.array(matrix.columns().into()));
            *required(target, "jacobian")? = Jacobian {
                shape: matrix.shape(),
                first_row: matrix.rows().start,
                rows: Rows { count: matrix.rows().len(), starts, columns },
                values: loan.array(matrix.values().into()),
                outputs: loan.array(outputs.local),
                directions: pattern.directions(),
                searches: pattern.searches(),
            };
            loan.keep();
            Ok(())
        })
    }
}

#[unsafe(no_mangle)]
extern "C" fn ampi_detail_free_pattern(_: Option<Box<Pattern>>) {}
