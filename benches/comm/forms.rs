//! Plain data in other forms than a flat message, against what a C program would do. Each gives the seconds of raw MPI
//! and of ampi.

#![allow(unsafe_code)]

use std::ffi::c_void;
use std::mem::{MaybeUninit, offset_of};

use ampi::mpi::ffi;
use ampi::{Communicator, DataMut, Element, Layout, Result};

use crate::timed;

/// Runs an MPI call that writes its result through a pointer, and returns that result.
unsafe fn output<T>(call: impl FnOnce(*mut T) -> i32) -> T {
    let mut result = MaybeUninit::uninit();
    assert_eq!(call(result.as_mut_ptr()), 0);
    // SAFETY: the caller's call has written it.
    unsafe { result.assume_init() }
}

/// Passes `data` to and fro, which is `count` of the new datatype `unit` at `address`.
unsafe fn pass<D: DataMut>(
    world: &Communicator,
    links: usize,
    (address, count, mut unit): (*mut c_void, usize, ffi::MPI_Datatype),
    data: &mut D,
) -> Result<[f64; 2]> {
    let (comm, other, is_sending) = (world.as_raw()?, 1 - world.rank(), |link: usize| link % 2 == world.rank());
    // SAFETY: the caller vouches for the buffer and its type.
    let raw = unsafe {
        ffi::MPI_Type_commit(&mut unit);
        let pass = |link| match is_sending(link) {
            true => ffi::MPI_Send(address, count as i32, unit, other as i32, 0, comm),
            false => ffi::MPI_Recv(address, count as i32, unit, other as i32, 0, comm, ffi::RSMPI_STATUS_IGNORE),
        };
        let (seconds, _) = timed(world, || Ok((0..links).map(pass).max()))?;
        ffi::MPI_Type_free(&mut unit);
        seconds
    };
    let pass =
        |link| if is_sending(link) { world.send(data, other) } else { world.receive_into(data, other).map(drop) };
    Ok([raw, timed(world, || (0..links).try_for_each(pass))?.0])
}

#[derive(Clone, Copy, Element)]
#[repr(C)]
struct Particle<T> {
    id: u32,
    position: [T; 2],
}

/// Structs with padding, against a struct datatype.
pub fn structs(world: &Communicator, links: usize, values: &[f64]) -> Result<[f64; 2]> {
    let mut particles: Vec<_> = values.iter().step_by(2).map(|&x| Particle { id: 7, position: [x; 2] }).collect();
    let offsets = [offset_of!(Particle<f64>, id), offset_of!(Particle<f64>, position)].map(|it| it as ffi::MPI_Aint);
    // SAFETY: the lists describe a particle.
    unsafe {
        let types = [ffi::RSMPI_UINT32_T, ffi::RSMPI_DOUBLE];
        let unit =
            output(|unit| ffi::MPI_Type_create_struct(2, [1, 2].as_ptr(), offsets.as_ptr(), types.as_ptr(), unit));
        pass(world, links, (particles.as_mut_ptr().cast(), particles.len(), unit), &mut particles)
    }
}

/// Every other value of a buffer, against a vector datatype.
pub fn strided(world: &Communicator, links: usize, values: &[f64]) -> Result<[f64; 2]> {
    let mut buffer = values.repeat(2);
    let address = buffer.as_mut_ptr().cast();
    // SAFETY: the vector lies in the buffer, whose memory does not move.
    unsafe {
        let unit = output(|unit| ffi::MPI_Type_vector(values.len() as i32, 1, 2, ffi::RSMPI_DOUBLE, unit));
        pass(world, links, (address, 1, unit), &mut Layout::strided(values.len(), 1, 2).over(buffer)?)
    }
}

/// An exchange in up to four partitions, against a message for each.
pub fn partitions(world: &Communicator, links: usize, values: &[f64]) -> Result<[f64; 2]> {
    let parts = if values.len().is_multiple_of(4) { 4 } else { 1 };
    let (comm, other, size) = (world.as_raw()?, 1 - world.rank(), values.len() / parts);
    let (sent, mut room) = (values.to_vec(), values.to_vec());
    // SAFETY: each part lies in its buffer, and the wait ends MPI's use of it.
    let raw = |_| unsafe {
        let (mut requests, unit) = ([ffi::RSMPI_REQUEST_NULL; 8], ffi::RSMPI_DOUBLE);
        for (part, request) in requests[..parts].iter_mut().enumerate() {
            let room = room.as_mut_ptr().add(part * size).cast();
            ffi::MPI_Irecv(room, size as i32, unit, other as i32, part as i32, comm, request);
        }
        for (part, request) in requests[4..][..parts].iter_mut().enumerate() {
            let sent = sent.as_ptr().add(part * size).cast();
            ffi::MPI_Isend(sent, size as i32, unit, other as i32, part as i32, comm, request);
        }
        ffi::MPI_Waitall(8, requests.as_mut_ptr(), ffi::RSMPI_STATUSES_IGNORE)
    };
    let (raw, _) = timed(world, || Ok((0..links).map(raw).max()))?;

    let (mut send, mut receive) =
        (world.partitioned_send(sent, parts, other)?, world.partitioned_receive(room, parts, other)?);
    let mut exchange = |_| {
        receive.start().and(send.start())?;
        (0..parts).try_for_each(|part| send.ready(part))?;
        send.wait().and(receive.wait()).map(drop)
    };
    exchange(0)?;
    Ok([raw, timed(world, || (0..links).try_for_each(exchange))?.0])
}

/// A neighbour all-to-all.
pub fn neighbors(world: &Communicator, links: usize, values: &[f64]) -> Result<[f64; 2]> {
    let (pair, mut room) = (world.graph(&[1 - world.rank()], &[1 - world.rank()])?, values.to_vec());
    let (comm, count) = (pair.as_raw()?, values.len() as i32);
    // SAFETY: both buffers hold the block of the one neighbour.
    let raw = |_| unsafe {
        let unit = ffi::RSMPI_DOUBLE;
        ffi::MPI_Neighbor_alltoall(values.as_ptr().cast(), count, unit, room.as_mut_ptr().cast(), count, unit, comm)
    };
    let (raw, _) = timed(world, || Ok((0..links).map(raw).max()))?;
    Ok([raw, timed(world, || (0..links).try_for_each(|_| pair.neighbor_all_to_all_into(values, &mut room)))?.0])
}

/// A put between two fences, into memory of the program's.
pub fn window(world: &Communicator, links: usize, values: &[f64]) -> Result<[f64; 2]> {
    let (comm, other, count, mut room) = (world.as_raw()?, 1 - world.rank(), values.len() as i32, values.to_vec());
    // SAFETY: the window is freed before its memory is used again, and each put fills the other's exactly.
    let raw = unsafe {
        let (base, bytes, unit) = (room.as_mut_ptr().cast(), size_of_val(values) as ffi::MPI_Aint, ffi::RSMPI_DOUBLE);
        let mut window = output(|window| ffi::MPI_Win_create(base, bytes, 8, ffi::RSMPI_INFO_NULL, comm, window));
        let epoch = |_| {
            ffi::MPI_Win_fence(0, window);
            ffi::MPI_Put(values.as_ptr().cast(), count, unit, other as i32, 0, count, unit, window);
            ffi::MPI_Win_fence(0, window)
        };
        let (seconds, _) = timed(world, || Ok((0..links).map(epoch).max()))?;
        ffi::MPI_Win_free(&mut window);
        seconds
    };
    let mut window = world.window(room)?;
    Ok([raw, timed(world, || (0..links).try_for_each(|_| window.epoch(|epoch| epoch.put(values, other, 0))))?.0])
}
