//! Takes a datatype apart, to find ampi's elements in it (MPI 3.1, section 4.1.13).
//!
//! MPI may give out a copy of a part, with another handle and no attributes. So an element is known by its structure,
//! which ends with an empty block that no program would have.

use std::ffi::c_int;

use ampi::mpi::ffi::{self, MPI_Aint, MPI_Count, MPI_Datatype};

use super::constants::*;
use super::element::{Element, Form};
use super::layout::{Layout, Run};
use super::refusal::{Outcome, checked, output, refuse_unless};

/// The count, offset and datatype of each field of an element.
pub fn fields(element: Element) -> Vec<(isize, isize, MPI_Datatype)> {
    // SAFETY: these are constants.
    let (double, word) = unsafe { (ffi::RSMPI_DOUBLE, ffi::RSMPI_UINT64_T) };
    let mut fields = Vec::new();
    for offset in element.scalar_offsets().map(|offset| offset as isize) {
        if element.is_taped() {
            // The value is a word like the identifier, since MPICH 4 crashes on a mixed struct in "external32".
            fields.extend([(1, offset, word), (1, offset + size_of::<f64>() as isize, word)]);
        } else {
            fields.push((1 + element.tangents as isize, offset, double));
        }
    }
    fields.extend((element.form == Form::Located).then_some((1, element.scalar_bytes() as isize, INT)));
    fields.push((0, 0, WCHAR));
    fields
}

/// The combiner, and the numbers of integers, addresses, large counts and datatypes.
unsafe fn envelope(datatype: MPI_Datatype) -> Outcome<(c_int, [usize; 4])> {
    let (mut counts, mut combiner) = ([0; 4], 0);
    let [integers, addresses, _large, parts] = counts.each_mut();
    // SAFETY: each pointer has room for its answer.
    unsafe {
        #[cfg(has_large_counts)]
        checked(ffi::PMPI_Type_get_envelope_c(datatype, integers, addresses, _large, parts, &mut combiner))?;
        #[cfg(not(has_large_counts))]
        checked(ffi::PMPI_Type_get_envelope(datatype, integers, addresses, parts, &mut combiner))?;
    }
    Ok((combiner, counts.map(|count| count as usize)))
}

pub unsafe fn is_named(datatype: MPI_Datatype) -> Outcome<bool> {
    // SAFETY: the datatype is valid.
    unsafe { envelope(datatype).map(|(combiner, _)| combiner == COMBINER_NAMED) }
}

/// Whether the datatype is made of others. The predefined ones are not.
pub unsafe fn is_derived(datatype: MPI_Datatype) -> Outcome<bool> {
    // SAFETY: the datatype is valid.
    unsafe { envelope(datatype).map(|(combiner, [.., parts])| combiner != COMBINER_NAMED && parts > 0) }
}

/// A datatype with the arguments of its constructor.
pub struct Tree {
    combiner: c_int,
    /// The arguments other than datatypes, in the constructor's order.
    numbers: Vec<isize>,
    parts: Vec<Tree>,
    element: Option<Element>,
    extent: isize,
    /// The true extent.
    bytes: usize,
}

impl Tree {
    pub unsafe fn of(datatype: MPI_Datatype) -> Outcome<Self> {
        // SAFETY: the datatype is valid, and MPI's answers have the room that its envelope asks for.
        unsafe {
            let extent: MPI_Count = output(|extent| ffi::PMPI_Type_get_extent_x(datatype, &mut 0, extent))?;
            let bytes: MPI_Count = output(|bytes| ffi::PMPI_Type_get_true_extent_x(datatype, &mut 0, bytes))?;
            let (combiner, counts) = envelope(datatype)?;
            let (numbers, handles) =
                if is_derived(datatype)? { contents(datatype, combiner, counts)? } else { Default::default() };
            let element = (combiner == COMBINER_STRUCT).then(|| recognize(&numbers, &handles)).flatten();
            let parts = handles.iter().map(|&part| Self::of(part)).collect::<Outcome<_>>();
            for mut part in handles {
                if is_derived(part)? {
                    checked(ffi::PMPI_Type_free(&mut part))?;
                }
            }
            Ok(Self { combiner, numbers, parts: parts?, element, extent: extent as isize, bytes: bytes as usize })
        }
    }

    pub fn is_active(&self) -> bool {
        self.element.is_some() || self.parts.iter().any(Self::is_active)
    }

    /// Whether it is made of single bytes, which may stand for anything.
    pub fn is_untyped(&self) -> bool {
        if self.parts.is_empty() { self.bytes <= 1 } else { self.parts.iter().all(Self::is_untyped) }
    }

    pub fn layout(&self) -> Outcome<Layout> {
        let mut layout = Layout::new(self.extent);
        if self.element.is_some() || self.parts.is_empty() {
            let count = if self.element.is_some() { 1 } else { self.bytes };
            layout.push(Run { offset: 0, count, element: self.element });
            return Ok(layout);
        }
        let parts = self.parts.iter().map(Self::layout).collect::<Outcome<Vec<_>>>()?;
        self.for_each_block(|part, count, offset| {
            parts[part].runs(count as usize).for_each(|run| layout.push(Run { offset: run.offset + offset, ..run }));
        })?;
        Ok(layout)
    }

    /// Calls `block` with the index of a part, a count and an offset in bytes.
    fn for_each_block(&self, mut block: impl FnMut(usize, isize, isize)) -> Outcome {
        let is = |combiners: &[c_int]| combiners.contains(&self.combiner);
        let is_in_bytes = is(&[COMBINER_HVECTOR, COMBINER_HINDEXED, COMBINER_HINDEXED_BLOCK, COMBINER_STRUCT]);
        let unit = if is_in_bytes { 1 } else { self.parts[0].extent };
        match self.numbers[..] {
            _ if is(&[COMBINER_DUP, COMBINER_RESIZED]) => block(0, 1, 0),
            [count] if is(&[COMBINER_CONTIGUOUS]) => block(0, count, 0),
            [count, length, stride] if is(&[COMBINER_VECTOR, COMBINER_HVECTOR]) => {
                (0..count).for_each(|index| block(0, length, index * stride * unit));
            }
            [_, length, ref offsets @ ..] if is(&[COMBINER_INDEXED_BLOCK, COMBINER_HINDEXED_BLOCK]) => {
                offsets.iter().for_each(|offset| block(0, length, offset * unit));
            }
            [count, ref rest @ ..] if is(&[COMBINER_INDEXED, COMBINER_HINDEXED, COMBINER_STRUCT]) => {
                for (index, (&length, offset)) in rest.iter().zip(&rest[count as usize..]).enumerate() {
                    block(if is(&[COMBINER_STRUCT]) { index } else { 0 }, length, offset * unit);
                }
            }
            [_, ref axes @ .., order] if is(&[COMBINER_SUBARRAY]) => {
                for_each_cell(subarray(axes), order, |cell| block(0, 1, cell * unit));
            }
            [ranks, rank, _, ref axes @ .., order] if is(&[COMBINER_DARRAY]) => {
                for_each_cell(darray(ranks, rank, axes), order, |cell| block(0, 1, cell * unit));
            }
            _ => {
                refuse_unless!(false, MPI_ERR_TYPE, "ampi does not know the constructor of this datatype");
            }
        }
        Ok(())
    }
}

unsafe fn contents(
    datatype: MPI_Datatype,
    combiner: c_int,
    counts: [usize; 4],
) -> Outcome<(Vec<isize>, Vec<MPI_Datatype>)> {
    let (mut integers, mut addresses) = (vec![0 as c_int; counts[0]], vec![0 as MPI_Aint; counts[1]]);
    #[allow(unused_mut)]
    let (mut large, mut parts) = (vec![0 as MPI_Count; counts[2]], vec![BYTE; counts[3]]);
    let (to_integers, to_addresses, to_parts) = (integers.as_mut_ptr(), addresses.as_mut_ptr(), parts.as_mut_ptr());
    let [i, a, _l, p] = counts.map(|count| count as _);
    // SAFETY: each array has the length that is passed.
    checked(unsafe {
        #[cfg(has_large_counts)]
        let code = ffi::PMPI_Type_get_contents_c(
            datatype,
            i,
            a,
            _l,
            p,
            to_integers,
            to_addresses,
            large.as_mut_ptr(),
            to_parts,
        );
        #[cfg(not(has_large_counts))]
        let code = ffi::PMPI_Type_get_contents(datatype, i, a, p, to_integers, to_addresses, to_parts);
        code
    })?;
    // In the constructors of arrays, the large counts come after some integers.
    let before =
        [(COMBINER_SUBARRAY, 1), (COMBINER_DARRAY, 3)].iter().find(|row| row.0 == combiner).map_or(0, |row| row.1);
    let mut numbers: Vec<_> = integers.iter().map(|&n| n as isize).collect();
    numbers.extend(addresses.iter().map(|&n| n as i64 as isize));
    numbers.splice(before..before, large.iter().map(|&n| n as isize));
    Ok((numbers, parts))
}

fn recognize(numbers: &[isize], parts: &[MPI_Datatype]) -> Option<Element> {
    let (lengths, offsets) = numbers.get(1..)?.split_at(parts.len());
    let found: Vec<_> = (0..parts.len()).map(|index| (lengths[index], offsets[index], parts[index])).collect();
    let tangents = usize::try_from(lengths.first()? - 1).ok()?;
    Form::ALL.into_iter().map(|form| Element { tangents, form }).find(|&element| fields(element) == found)
}

/// The size of an array along one axis, and the indices that are selected.
type Axis = (isize, Vec<isize>);

/// From the sizes, the subsizes and the starts.
fn subarray(arguments: &[isize]) -> Vec<Axis> {
    let axes = arguments.len() / 3;
    let axis = |axis| {
        let [size, length, start] = [0, 1, 2].map(|row| arguments[row * axes + axis]);
        (size, (start..start + length).collect())
    };
    (0..axes).map(axis).collect()
}

/// From the sizes, the distributions, their arguments and the grid of ranks.
fn darray(mut ranks: isize, rank: isize, arguments: &[isize]) -> Vec<Axis> {
    let axes = arguments.len() / 4;
    let axis = |axis| {
        let [size, distribution, block, grid] = [0, 1, 2, 3].map(|row| arguments[row * axes + axis]);
        ranks /= grid;
        let block = match distribution as c_int {
            other if other != DISTRIBUTE_BLOCK && other != DISTRIBUTE_CYCLIC => return (size, (0..size).collect()),
            _ if block != DISTRIBUTE_DFLT_DARG as isize => block,
            cyclic if cyclic == DISTRIBUTE_CYCLIC => 1,
            _ => (size + grid - 1) / grid,
        };
        (size, (0..size).filter(|index| index / block % grid == rank / ranks % grid).collect())
    };
    (0..axes).map(axis).collect()
}

fn for_each_cell(mut axes: Vec<Axis>, order: isize, mut visit: impl FnMut(isize)) {
    fn walk(axes: &[Axis], outer: isize, visit: &mut impl FnMut(isize)) {
        match axes {
            [] => visit(outer),
            [(size, indices), inner @ ..] => indices.iter().for_each(|index| walk(inner, outer * size + index, visit)),
        }
    }
    if order != ORDER_C as isize {
        axes.reverse();
    }
    walk(&axes, 0, &mut visit);
}
