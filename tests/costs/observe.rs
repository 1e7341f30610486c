//! Counts what the process asks of MPI and of the allocator. MPI's profiling interface lets a program stand in front
//! of any MPI function, and reach the library's own under the prefix `PMPI_`.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::{Cell, RefCell};
use std::ffi::{c_int, c_void};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use ampi::mpi::ffi::{MPI_Comm, MPI_Datatype, MPI_Op, MPI_Request, MPI_Status, MPI_Type_size};

/// An MPI function, with the address and the bytes of its first buffer.
pub type Call = (&'static str, usize, usize);

static IS_LISTENING: AtomicBool = AtomicBool::new(false);
static CALLS: Mutex<Vec<Call>> = Mutex::new(Vec::new());

/// The MPI calls that `action` makes.
pub fn calls<T>(action: impl FnOnce() -> T) -> (T, Vec<Call>) {
    IS_LISTENING.store(true, Ordering::Relaxed);
    let result = action();
    IS_LISTENING.store(false, Ordering::Relaxed);
    (result, std::mem::take(&mut CALLS.lock().unwrap()))
}

thread_local!(static DESTINATIONS: RefCell<Vec<usize>> = const { RefCell::new(Vec::new()) });

/// The rank that each nonblocking send of `action` goes to.
pub fn destinations<T>(action: impl FnOnce() -> T) -> (T, Vec<usize>) {
    DESTINATIONS.take();
    (calls(action).0, DESTINATIONS.take())
}

fn note_destination(rank: c_int, data: Buffer) -> Buffer {
    DESTINATIONS.with_borrow_mut(|ranks| ranks.push(rank as usize));
    data
}

fn bytes(count: c_int, unit: MPI_Datatype) -> usize {
    let mut size = 0;
    // SAFETY: the datatype is one that is about to be passed to MPI.
    unsafe { MPI_Type_size(unit, &mut size) };
    count as usize * size as usize
}

macro_rules! intercept {
    ($($name:ident $own:ident($($argument:ident: $type:ty),*) => $address:expr, $bytes:expr;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> c_int {
            unsafe extern "C" {
                fn $own($($argument: $type),*) -> c_int;
            }
            if IS_LISTENING.load(Ordering::Relaxed) {
                CALLS.lock().unwrap().push((stringify!($name), $address as usize, $bytes));
            }
            // SAFETY: the caller's arguments are passed on.
            unsafe { $own($($argument),*) }
        }
    )*};
}

type Buffer = *mut c_void;

intercept! {
    MPI_Send PMPI_Send(data: Buffer, n: c_int, unit: MPI_Datatype, to: c_int, tag: c_int, comm: MPI_Comm) => data, bytes(n, unit);
    MPI_Isend PMPI_Isend(data: Buffer, n: c_int, unit: MPI_Datatype, to: c_int, tag: c_int, comm: MPI_Comm,
        request: *mut MPI_Request) => note_destination(to, data), bytes(n, unit);
    MPI_Recv PMPI_Recv(data: Buffer, n: c_int, unit: MPI_Datatype, from: c_int, tag: c_int, comm: MPI_Comm,
        status: *mut MPI_Status) => data, bytes(n, unit);
    MPI_Irecv PMPI_Irecv(data: Buffer, n: c_int, unit: MPI_Datatype, from: c_int, tag: c_int, comm: MPI_Comm,
        request: *mut MPI_Request) => data, bytes(n, unit);
    MPI_Wait PMPI_Wait(request: *mut MPI_Request, status: *mut MPI_Status) => 0, 0;
    MPI_Test PMPI_Test(request: *mut MPI_Request, flag: *mut c_int, status: *mut MPI_Status) => 0, 0;

    MPI_Bcast PMPI_Bcast(data: Buffer, n: c_int, unit: MPI_Datatype, root: c_int, comm: MPI_Comm) => data, bytes(n, unit);
    MPI_Allreduce PMPI_Allreduce(data: Buffer, room: Buffer, n: c_int, unit: MPI_Datatype, op: MPI_Op, comm: MPI_Comm)
        => data, bytes(n, unit);
    MPI_Neighbor_alltoall PMPI_Neighbor_alltoall(data: Buffer, n: c_int, unit: MPI_Datatype, room: Buffer, m: c_int,
        incoming: MPI_Datatype, comm: MPI_Comm) => data, bytes(n, unit);
}

thread_local! {
    /// How often this thread has allocated, and the bytes that it holds.
    static HEAP: Cell<(usize, isize)> = const { Cell::new((0, 0)) };
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: it passes everything on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        HEAP.set((HEAP.get().0 + 1, HEAP.get().1 + layout.size() as isize));
        // SAFETY: passed on to the caller.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        HEAP.set((HEAP.get().0, HEAP.get().1 - layout.size() as isize));
        // SAFETY: passed on to the caller.
        unsafe { System.dealloc(memory, layout) }
    }
}

/// How often `action` allocates, and how many bytes it keeps.
pub fn heap<T>(action: impl FnOnce() -> T) -> (T, usize, isize) {
    let (before, result) = (HEAP.get(), action());
    (result, HEAP.get().0 - before.0, HEAP.get().1 - before.1)
}
