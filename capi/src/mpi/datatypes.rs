//! ampi's own datatypes, and what is known of the program's.

use std::collections::BTreeMap;
use std::ffi::{CString, c_int, c_void};
use std::mem::take;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};

use ampi::mpi::ffi::{self, MPI_Datatype};

use super::constants::{self, key};
use super::decode::{self, Tree};
use super::element::{Element, Form};
use super::intercept::{ampi_detail_expect_active_data, expects_active_data};
use super::layout::Layout;
use super::refusal::{Outcome, SUCCESS, checked, end_the_job, lock, output};

/// What a datatype is made of.
#[derive(Clone)]
pub enum Makeup {
    Active(Arc<Layout>),
    Bytes,
    Plain,
}

struct Datatypes {
    /// The attribute whose deletion says that a handle is free for another datatype. None unless MPI runs.
    attribute: Option<c_int>,
    own: Vec<(Element, MPI_Datatype)>,
    known: BTreeMap<usize, Makeup>,
    /// Datatypes that the program has freed while a reduction still uses them.
    freed: BTreeMap<usize, Weak<Layout>>,
}

// SAFETY: any thread may use a handle.
unsafe impl Send for Datatypes {}

/// It is never held during a call of MPI, which may be waiting for it in a callback on another thread.
static DATATYPES: Mutex<Datatypes> =
    Mutex::new(Datatypes { attribute: None, own: Vec::new(), known: BTreeMap::new(), freed: BTreeMap::new() });

/// The handles of predefined datatypes that have been met, each at its hash. They are never freed, so no lock is needed.
static PREDEFINED: [AtomicUsize; 256] = [const { AtomicUsize::new(0) }; 256];

fn place_among_predefined(datatype: MPI_Datatype) -> &'static AtomicUsize {
    &PREDEFINED[((key!(datatype) as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56) as usize]
}

/// A quick test. If it is false, the datatype may still be one of MPI's own.
#[inline]
pub fn is_known_as_predefined(datatype: MPI_Datatype) -> bool {
    place_among_predefined(datatype).load(Relaxed) == key!(datatype)
}

/// # Safety
/// MPI runs.
pub unsafe fn start() -> Outcome {
    type Any = *mut c_void;

    unsafe extern "C" fn copy_nothing(
        _: MPI_Datatype,
        _: c_int,
        _: Any,
        _: Any,
        _: Any,
        is_copied: *mut c_int,
    ) -> c_int {
        // SAFETY: MPI passes room for the answer.
        unsafe { *is_copied = 0 };
        SUCCESS
    }

    extern "C" fn forget(datatype: MPI_Datatype, _: c_int, _: Any, _: Any) -> c_int {
        let Datatypes { own, known, freed, .. } = &mut *lock(&DATATYPES);
        // A program may free whatever is not predefined. Ours is then made again.
        own.retain(|&(_, ours)| ours != datatype);
        if let Some(Makeup::Active(layout)) = known.remove(&key!(datatype)) {
            freed.insert(key!(datatype), Arc::downgrade(&layout));
        }
        freed.retain(|_, layout| layout.strong_count() > 0);
        SUCCESS
    }

    // SAFETY: the callbacks have the signatures that MPI asks for.
    let attribute =
        unsafe { output(|key| ffi::PMPI_Type_create_keyval(Some(copy_nothing), Some(forget), key, null_mut())) };
    lock(&DATATYPES).attribute = Some(attribute?);
    // A thread that may not call MPI may still name these.
    let named = [0, 1].into_iter().flat_map(|tangents| Form::ALL.map(|form| Element { tangents, form }));
    named.filter(|_| expects_active_data()).try_for_each(|element| of(element).map(drop))
}

/// # Safety
/// MPI still runs.
pub unsafe fn stop() {
    let (own, attribute) = {
        let datatypes = &mut *lock(&DATATYPES);
        (datatypes.known, datatypes.freed) = Default::default();
        (take(&mut datatypes.own), datatypes.attribute.take())
    };
    // SAFETY: the handles are ours.
    unsafe {
        own.into_iter().for_each(|(_, mut datatype)| _ = ffi::PMPI_Type_free(&mut datatype));
        attribute.map(|mut key| ffi::PMPI_Type_free_keyval(&mut key));
    }
}

/// The name of an element's datatype in `ampi_mpi.h`.
pub fn name(Element { tangents, form }: Element) -> String {
    let names = [["REAL", "REAL_INT", "COMPLEX"], ["DUAL", "DUAL_INT", "DUAL_COMPLEX"]];
    match names.get(tangents) {
        Some(names) => format!("AMPI_{}", names[form as usize]),
        None => format!("ampi_mpi_datatype({tangents}, {})", form as usize),
    }
}

/// The form and the name of a predefined datatype that one of ours stands in for.
pub fn of_doubles(datatype: MPI_Datatype) -> Option<(Form, &'static str)> {
    let all = [
        // SAFETY: it is a constant.
        (unsafe { ffi::RSMPI_DOUBLE }, Form::Scalar, "MPI_DOUBLE"),
        (constants::DOUBLE_INT, Form::Located, "MPI_DOUBLE_INT"),
        (constants::C_DOUBLE_COMPLEX, Form::Complex, "MPI_C_DOUBLE_COMPLEX"),
        (constants::CXX_DOUBLE_COMPLEX, Form::Complex, "MPI_CXX_DOUBLE_COMPLEX"),
        (constants::DOUBLE_COMPLEX, Form::Complex, "MPI_DOUBLE_COMPLEX"),
    ];
    // A library without Fortran or C++ has null for their datatypes.
    // SAFETY: it is a constant.
    let exists = datatype != unsafe { ffi::RSMPI_DATATYPE_NULL };
    all.into_iter().find(|row| exists && row.0 == datatype).map(|(_, form, name)| (form, name))
}

/// The datatype of an element.
pub fn of(element: Element) -> Outcome<MPI_Datatype> {
    static MAKING: Mutex<()> = Mutex::new(());
    let find = || lock(&DATATYPES).own.iter().find(|(known, _)| *known == element).map(|&(_, datatype)| datatype);
    if let Some(datatype) = find() {
        return Ok(datatype);
    }
    let _one_thread_at_a_time = lock(&MAKING);
    if let Some(datatype) = find() {
        return Ok(datatype);
    }
    if lock(&DATATYPES).attribute.is_none() {
        let name = name(element);
        end_the_job(&format!(
            "{name} exists only from `MPI_Init` to `MPI_Finalize`, even in a session, and with libampi linked before MPI"
        ));
    }
    ampi_detail_expect_active_data();
    let fields = decode::fields(element);
    let lengths: Vec<_> = fields.iter().map(|field| field.0 as c_int).collect();
    let (offsets, types): (Vec<_>, Vec<_>) = fields.iter().map(|field| (field.1 as ffi::MPI_Aint, field.2)).unzip();
    // SAFETY: MPI runs, and the three arrays are equally long.
    unsafe {
        let (count, name) = (fields.len() as c_int, CString::new(name(element)).unwrap_or_default());
        let mut datatype =
            output(|new| ffi::PMPI_Type_create_struct(count, lengths.as_ptr(), offsets.as_ptr(), types.as_ptr(), new))?;
        checked(ffi::PMPI_Type_commit(&mut datatype))?;
        checked(ffi::PMPI_Type_set_name(datatype, name.as_ptr()))?;
        makeup(datatype)?;
        lock(&DATATYPES).own.push((element, datatype));
        Ok(datatype)
    }
}

#[unsafe(no_mangle)]
extern "C" fn ampi_mpi_datatype(tangents: c_int, form: c_int) -> MPI_Datatype {
    let element = usize::try_from(tangents).ok().zip(Form::ALL.get(form as usize));
    let datatype = element.and_then(|(tangents, &form)| of(Element { tangents, form }).ok());
    // SAFETY: it is a constant.
    datatype.unwrap_or(unsafe { ffi::RSMPI_DATATYPE_NULL })
}

/// MPI refuses such a one itself, through the right handler.
fn is_null(datatype: MPI_Datatype) -> bool {
    // SAFETY: it is a constant.
    datatype == unsafe { ffi::RSMPI_DATATYPE_NULL } || key!(datatype) == 0
}

pub unsafe fn makeup(datatype: MPI_Datatype) -> Outcome<Makeup> {
    // SAFETY: the datatype is valid or null.
    unsafe {
        if is_null(datatype) {
            return Ok(Makeup::Plain);
        }
        let attribute = match &*lock(&DATATYPES) {
            Datatypes { known, .. } if let Some(makeup) = known.get(&key!(datatype)) => return Ok(makeup.clone()),
            Datatypes { attribute: Some(attribute), .. } => *attribute,
            _ => return Ok(Makeup::Plain),
        };
        let makeup = match Tree::of(datatype)? {
            tree if tree.is_active() => Makeup::Active(Arc::new(tree.layout()?)),
            tree if tree.is_untyped() => Makeup::Bytes,
            _ => Makeup::Plain,
        };
        if decode::is_named(datatype)? {
            place_among_predefined(datatype).store(key!(datatype), Relaxed);
        } else if decode::is_derived(datatype)? {
            checked(ffi::PMPI_Type_set_attr(datatype, attribute, null_mut()))?;
        } else {
            // It may be an empty struct, whose handle will be another datatype's.
            return Ok(makeup);
        }
        lock(&DATATYPES).known.insert(key!(datatype), makeup.clone());
        Ok(makeup)
    }
}

/// The layout of a datatype that holds any of ampi's.
pub unsafe fn layout(datatype: MPI_Datatype) -> Outcome<Option<Arc<Layout>>> {
    // SAFETY: passed on to the caller.
    Ok(if let Makeup::Active(layout) = unsafe { makeup(datatype)? } { Some(layout) } else { None })
}

/// The layout of a derived datatype that describes a struct or the like, whatever it holds. It is not kept.
pub unsafe fn small_layout(datatype: MPI_Datatype) -> Outcome<Option<Layout>> {
    const MOST_BYTES: ffi::MPI_Count = 4096;
    // SAFETY: the datatype is valid or null.
    unsafe {
        let is_small = !is_null(datatype)
            && decode::is_derived(datatype)?
            && output(|bytes| ffi::PMPI_Type_size_x(datatype, bytes))? <= MOST_BYTES;
        is_small.then(|| Tree::of(datatype)?.layout()).transpose()
    }
}

/// As [`layout`], inside an op, where MPI cannot be asked. The reduction must be holding the layout.
pub fn layout_in_use(datatype: MPI_Datatype) -> Option<Arc<Layout>> {
    let Datatypes { known, freed, .. } = &*lock(&DATATYPES);
    match known.get(&key!(datatype)) {
        Some(Makeup::Active(layout)) => Some(layout.clone()),
        _ => freed.get(&key!(datatype))?.upgrade(),
    }
}
