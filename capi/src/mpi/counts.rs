//! Counts a scalar as one basic element, as if it were still a double. To MPI it is two or more.

use std::ffi::c_int;

use ampi::mpi::ffi::{self, MPI_Count, MPI_Datatype, MPI_Status};

use super::constants::BYTE;
use super::datatypes;
use super::element::Form;
use super::intercept::{expects_active_data, intercept, length};
use super::layout::Layout;
use super::refusal::{Failure, Handler, Outcome, checked, output};

/// How many basic elements MPI counts too many in the first `bytes` of a message.
fn surplus(layout: &Layout, bytes: usize) -> usize {
    let in_one_item = |mut bytes: usize| {
        let mut surplus = 0;
        for run in layout.runs(1) {
            let size = run.element.map_or(1, |element| element.bytes());
            let count = run.count.min(bytes / size);
            surplus += run.element.map_or(0, |element| count * (element.words() - 1));
            bytes = bytes.saturating_sub(run.count * size);
        }
        surplus
    };
    let size: usize = layout.runs(1).map(|run| run.count * run.element.map_or(1, |element| element.bytes())).sum();
    bytes.checked_div(size).map_or(0, |whole| whole * in_one_item(size) + in_one_item(bytes % size))
}

/// What is to be taken off MPI's count of the elements in a status.
unsafe fn correction(status: *const MPI_Status, datatype: MPI_Datatype) -> Outcome<usize> {
    // SAFETY: the arguments are the program's.
    unsafe {
        let Some(layout) = datatypes::layout(datatype)? else { return Ok(0) };
        let bytes: MPI_Count = output(|bytes| ffi::PMPI_Get_elements_x(status, BYTE, bytes))?;
        Ok(surplus(&layout, length(bytes)))
    }
}

/// How many basic elements MPI sees in each of the program's.
unsafe fn factor(datatype: MPI_Datatype) -> Outcome<usize> {
    // SAFETY: the datatype is the program's.
    let Some(layout) = (unsafe { datatypes::layout(datatype)? }) else { return Ok(1) };
    let element = layout.sole_element().filter(|element| element.form != Form::Located);
    element.map(|element| element.words()).ok_or_else(|| {
        Failure::Refused(ffi::MPI_ERR_TYPE as c_int, "the datatype mixes ampi's with others: count in MPI_BYTE".into())
    })
}

macro_rules! counts {
    ($($suffix:literal $count:ty),*) => {$(
        intercept! {
            concat!("MPI_Get_elements", $suffix), (status: *const MPI_Status, datatype: MPI_Datatype, count: *mut $count),
            if expects_active_data(),
            |next| Handler::General.guard("MPI_Get_elements", || {
                checked(next(status, datatype, count))?;
                if *count > 0 {
                    *count -= correction(status, datatype)? as $count;
                }
                Ok(())
            })
        }

        intercept! {
            concat!("MPI_Status_set_elements", $suffix), (status: *mut MPI_Status, datatype: MPI_Datatype, count: $count),
            if expects_active_data(),
            |next| Handler::General.guard("MPI_Status_set_elements", || match factor(datatype)? {
                1 => checked(next(status, datatype, count)),
                // MPICH would count whole items of a derived datatype.
                words => {
                    let bytes = count as MPI_Count * (words * size_of::<f64>()) as MPI_Count;
                    checked(ffi::PMPI_Status_set_elements_x(status, BYTE, bytes))
                }
            })
        }
    )*};
}

counts!("" c_int, "_x" MPI_Count);

#[cfg(has_large_counts)]
intercept! {
    "MPI_Get_elements_c", (status: *const MPI_Status, datatype: MPI_Datatype, count: *mut MPI_Count),
    if expects_active_data(),
    |_next| ffi::PMPI_Get_elements_x(status, datatype, count)
}
