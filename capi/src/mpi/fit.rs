//! Checks a datatype against what the overloads of `ampi/mpi.hpp` know of its buffer.

use std::ffi::{CStr, c_char, c_int};

use ampi::mpi::ffi::{self, MPI_Datatype};

use super::datatypes::{self, Makeup};
use super::element::{Element, Form};
use super::ops::forbid_in_preaccumulation;
use super::refusal::{Failure, Outcome, SUCCESS, error_code};

/// Why the datatype does not fit a buffer of scalars with so many tangents, and the cure.
unsafe fn misfit(datatype: MPI_Datatype, tangents: usize, is_convertible: bool) -> Outcome<Option<String>> {
    // SAFETY: the datatype is valid or null. MPI refuses a null one itself, where it matters.
    let fits = unsafe {
        match datatypes::makeup(datatype)? {
            Makeup::Active(layout) => layout.kinds().flatten().any(|element| element.tangents == tangents),
            Makeup::Bytes => true,
            Makeup::Plain => datatype == ffi::RSMPI_DATATYPE_NULL,
        }
    };
    Ok((!fits).then(|| {
        let holds = format!("the buffer holds ampi::{}", if tangents == 0 { "Real" } else { "Dual" });
        let right = |form| datatypes::name(Element { tangents, form });
        let otherwise = if is_convertible { ", or define AMPI_CONVERT_MPI_DOUBLE" } else { "" };
        match datatypes::of_doubles(datatype) {
            Some((form, wrong)) => format!("{holds}, but the datatype is {wrong}: pass {}{otherwise}", right(form)),
            None => format!("{holds}, but the datatype does not: pass {}, or one made of it", right(Form::Scalar)),
        }
    }))
}

/// As [`misfit`], for a struct that begins with such a scalar. Plain data fits it if it takes that scalar whole.
unsafe fn misfit_of_struct(datatype: MPI_Datatype, tangents: usize) -> Outcome<Option<String>> {
    // SAFETY: the datatype is valid or null.
    let layout = unsafe {
        if matches!(datatypes::makeup(datatype)?, Makeup::Plain) { datatypes::small_layout(datatype)? } else { None }
    };
    Ok(layout.filter(|layout| layout.words_before_gaps(2).any(|at| at == 0)).map(|_| {
        let right = datatypes::name(Element { tangents, form: Form::Scalar });
        format!(
            "the datatype takes only the value of the struct's first member: make it of {right} in place of MPI_DOUBLE"
        )
    }))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ampi_detail_check_fit(
    datatype: MPI_Datatype,
    tangents: c_int,
    is_struct: bool,
    is_convertible: bool,
    call: *const c_char,
    file: *const c_char,
    line: c_int,
) -> c_int {
    // SAFETY: `ampi/mpi.hpp` passes the program's datatype and two literals.
    let (misfit, text) = unsafe {
        let tangents = tangents as usize;
        let misfit =
            if is_struct { misfit_of_struct(datatype, tangents) } else { misfit(datatype, tangents, is_convertible) };
        (misfit, |text| CStr::from_ptr(text))
    };
    let place = || {
        let [call, file] = [call, file].map(|literal| text(literal).to_string_lossy());
        // A long path would push the cure out of an error's text, which is short.
        let file = &file[file.rmatch_indices('/').nth(1).map_or(0, |(slash, _)| slash + 1)..];
        format!("`{call}` at {file}:{line}")
    };
    if tangents == 0 {
        forbid_in_preaccumulation(place);
    }
    let (class, cause) = match misfit {
        Ok(None) => return SUCCESS,
        Ok(Some(cause)) => (ffi::MPI_ERR_TYPE as c_int, cause),
        Err(Failure::Raised(code)) => return code,
        Err(Failure::Refused(class, cause)) => (class, cause),
    };
    error_code(class, format!("{}: {cause}", place()))
}

#[unsafe(no_mangle)]
extern "C" fn ampi_detail_convert(datatype: MPI_Datatype, tangents: c_int) -> MPI_Datatype {
    let element = datatypes::of_doubles(datatype).map(|(form, _)| Element { tangents: tangents as usize, form });
    element.and_then(|element| datatypes::of(element).ok()).unwrap_or(datatype)
}
