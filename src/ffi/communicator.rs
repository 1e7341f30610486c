//! Communicator handles, and the calls that make them.

use std::any::Any;
use std::ffi::c_int;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::sync::atomic::Ordering;

use mpi::ffi;
use mpi::raw::{AsRaw, FromRaw};
use mpi::topology::SimpleCommunicator;

use super::errors::{checked, output, return_errors};
use super::{GENERATION, c_count, stopped};
use crate::error::{Result, ensure};

/// A live MPI communicator.
pub(crate) struct Comm {
    raw: ffi::MPI_Comm,
    generation: u32,
    owner: Owner,
    _stays_on_its_thread: PhantomData<*const ()>,
}

enum Owner {
    Ampi,
    /// The program keeps the handle alive, perhaps through this object.
    Program(#[expect(dead_code, reason = "held to be dropped")] Option<Box<dyn Any>>),
}

impl Comm {
    /// # Safety
    /// `raw` is a communicator that stays alive as long as the result, or as long as ampi is attached.
    unsafe fn new(raw: ffi::MPI_Comm, owner: Owner) -> Result<Self> {
        // SAFETY: the caller vouches for the handle.
        unsafe {
            ensure!(raw != ffi::RSMPI_COMM_NULL, InvalidArgument, "the communicator is MPI_COMM_NULL");
            return_errors(raw)?;
        }
        Ok(Self { raw, generation: GENERATION.load(Ordering::Relaxed), owner, _stays_on_its_thread: PhantomData })
    }

    /// # Safety
    /// As for [`new`](Self::new).
    pub unsafe fn borrowed(raw: ffi::MPI_Comm) -> Result<Self> {
        // SAFETY: passed on to the caller.
        unsafe { Self::new(raw, Owner::Program(None)) }
    }

    /// Borrows `comm` for the attachment that is running, which the caller ends before the borrow does.
    pub fn for_attachment(comm: &dyn AsRaw<Raw = ffi::MPI_Comm>) -> Result<Self> {
        // SAFETY: `AsRaw` promises a valid handle, and handles of an ended attachment are refused.
        unsafe { Self::borrowed(comm.as_raw()) }
    }

    pub fn from_rsmpi(comm: impl mpi::traits::Communicator + 'static) -> Result<Self> {
        // SAFETY: rsmpi's object keeps the handle alive, and we keep the object.
        unsafe { Self::new(comm.as_raw(), Owner::Program(Some(Box::new(comm)))) }
    }

    #[inline]
    pub fn raw(&self) -> Result<ffi::MPI_Comm> {
        if self.generation == GENERATION.load(Ordering::Relaxed) { Ok(self.raw) } else { Err(stopped()) }
    }

    /// Lends the handle to rsmpi. It must be an intracommunicator.
    pub fn with_rsmpi<T>(&self, use_it: impl FnOnce(&SimpleCommunicator) -> T) -> Result<T> {
        let raw = self.raw()?;
        // SAFETY: the handle is live, and the wrapper that would free it is never dropped.
        let lent = ManuallyDrop::new(unsafe {
            match raw {
                raw if raw == ffi::RSMPI_COMM_WORLD => SimpleCommunicator::world(),
                raw if raw == ffi::RSMPI_COMM_SELF => SimpleCommunicator::self_comm(),
                raw => SimpleCommunicator::from_raw(raw),
            }
        });
        Ok(use_it(&lent))
    }

    /// Runs a query that takes the handle and gives one result.
    fn query<T>(&self, query: unsafe extern "C" fn(ffi::MPI_Comm, *mut T) -> c_int) -> Result<T> {
        let raw = self.raw()?;
        // SAFETY: the handle is live.
        output(|answer| unsafe { query(raw, answer) })
    }

    pub fn rank(&self) -> Result<usize> {
        Ok(self.query(ffi::MPI_Comm_rank)? as usize)
    }

    pub fn size(&self) -> Result<usize> {
        Ok(self.query(ffi::MPI_Comm_size)? as usize)
    }

    pub fn remote_size(&self) -> Result<Option<usize>> {
        let is_inter = self.query(ffi::MPI_Comm_test_inter)? != 0;
        is_inter.then(|| Ok(self.query(ffi::MPI_Comm_remote_size)? as usize)).transpose()
    }

    /// The ranks in `world` of the local or the remote group.
    pub fn ranks_in(&self, world: &Self, remote: bool) -> Result<Vec<u32>> {
        let group = Group(self.query(if remote { ffi::MPI_Comm_remote_group } else { ffi::MPI_Comm_group })?);
        let world = Group(world.query(ffi::MPI_Comm_group)?);
        // SAFETY: the groups are live, and both lists have the group's size.
        let translated = unsafe {
            let size = output(|size| ffi::MPI_Group_size(group.0, size))?;
            let ranks: Vec<c_int> = (0..size).collect();
            let mut translated = ranks.clone();
            checked(|| {
                ffi::MPI_Group_translate_ranks(group.0, size, ranks.as_ptr(), world.0, translated.as_mut_ptr())
            })?;
            translated
        };
        let is_inside = translated.iter().all(|&rank| rank >= 0);
        ensure!(is_inside, InvalidArgument, "the communicator has processes outside the one that ampi was started on");
        Ok(translated.into_iter().map(|rank| rank as u32).collect())
    }

    /// Runs a constructor. The result is `None` on a rank that is not in the new communicator.
    fn construct_optional(
        &self,
        make: impl FnOnce(ffi::MPI_Comm, *mut ffi::MPI_Comm) -> c_int,
    ) -> Result<Option<Self>> {
        let raw = self.raw()?;
        let new = output(|new| make(raw, new))?;
        // SAFETY: MPI has just made the communicator, and only the result frees it.
        unsafe { (new != ffi::RSMPI_COMM_NULL).then(|| Self::new(new, Owner::Ampi)).transpose() }
    }

    fn construct(&self, make: impl FnOnce(ffi::MPI_Comm, *mut ffi::MPI_Comm) -> c_int) -> Result<Self> {
        Ok(self.construct_optional(make)?.expect("this constructor includes every rank"))
    }

    /// A duplicate without MPI's hints. Before MPI 4, `MPI_Comm_dup` would copy them (MPI 3.1, section 6.4.2).
    pub fn duplicate(&self) -> Result<Self> {
        // SAFETY: `construct` passes a live handle and room for the result, here and below.
        with_info(|empty| self.construct(|raw, new| unsafe { ffi::MPI_Comm_dup_with_info(raw, empty, new) }))
    }

    pub fn split(&self, color: Option<c_int>, key: c_int) -> Result<Option<Self>> {
        // SAFETY: see `duplicate`.
        self.construct_optional(|raw, new| unsafe {
            ffi::MPI_Comm_split(raw, color.unwrap_or(ffi::RSMPI_UNDEFINED), key, new)
        })
    }

    pub fn split_shared(&self, key: c_int) -> Result<Self> {
        // SAFETY: see `duplicate`.
        self.construct(|raw, new| unsafe {
            ffi::MPI_Comm_split_type(raw, ffi::RSMPI_COMM_TYPE_SHARED, key, ffi::RSMPI_INFO_NULL, new)
        })
    }

    /// Collective over the listed ranks only, which are distinct and include the caller.
    pub fn create_group(&self, ranks: &[c_int], tag: c_int) -> Result<Self> {
        let (whole, count) = (Group(self.query(ffi::MPI_Comm_group)?), c_count(ranks.len())?);
        // SAFETY: the groups are live, and the list has `count` entries.
        unsafe {
            let part = Group(output(|part| ffi::MPI_Group_incl(whole.0, count, ranks.as_ptr(), part))?);
            self.construct(|raw, new| ffi::MPI_Comm_create_group(raw, part.0, tag, new))
        }
    }

    /// The same ranks with no topology. Open MPI 5 would take a graph that is made from a grid for a grid.
    fn without_topology(&self) -> Result<Self> {
        Ok(self.split(Some(0), 0)?.expect("every rank has a colour"))
    }

    /// Each dimension is its size and whether it is periodic.
    pub fn cartesian(&self, dimensions: &[(usize, bool)]) -> Result<Option<Self>> {
        let sizes = dimensions.iter().map(|&(size, _)| c_count(size)).collect::<Result<Vec<_>>>()?;
        let periodic: Vec<c_int> = dimensions.iter().map(|&(_, periodic)| periodic.into()).collect();
        let count = c_count(dimensions.len())?;
        // SAFETY: see `duplicate`; both lists have `count` entries.
        self.without_topology()?.construct_optional(|raw, new| unsafe {
            ffi::MPI_Cart_create(raw, count, sizes.as_ptr(), periodic.as_ptr(), 0, new)
        })
    }

    pub fn graph(&self, sources: &[c_int], destinations: &[c_int]) -> Result<Self> {
        let (inward, outward) = (c_count(sources.len())?, c_count(destinations.len())?);
        // SAFETY: see `duplicate`; each list goes with its length.
        self.without_topology()?.construct(|raw, new| unsafe {
            let (from, to, unweighted) = (sources.as_ptr(), destinations.as_ptr(), ffi::RSMPI_UNWEIGHTED());
            let info = ffi::RSMPI_INFO_NULL;
            ffi::MPI_Dist_graph_create_adjacent(raw, inward, from, unweighted, outward, to, unweighted, info, 0, new)
        })
    }

    pub fn intercommunicator(&self, leader: c_int, peer_comm: &Self, remote_leader: c_int, tag: c_int) -> Result<Self> {
        let peer_comm = peer_comm.raw()?;
        // SAFETY: see `duplicate`.
        self.construct(|raw, new| unsafe { ffi::MPI_Intercomm_create(raw, leader, peer_comm, remote_leader, tag, new) })
    }

    pub fn merge(&self, high: bool) -> Result<Self> {
        // SAFETY: see `duplicate`.
        self.construct(|raw, new| unsafe { ffi::MPI_Intercomm_merge(raw, high.into(), new) })
    }

    /// The largest of the ranks' `own` words, each by itself, on an intracommunicator.
    pub fn all_reduce_max<const N: usize>(&self, own: [u64; N]) -> Result<[u64; N]> {
        // Some libraries compare unsigned words as if they had a sign, so the words are shifted to signed ones.
        let (raw, signed) = (self.raw()?, own.map(|word| word.wrapping_add_signed(i64::MIN)));
        // SAFETY: the handle is live, and both buffers hold `N` words.
        let largest = output::<[u64; N]>(|largest| unsafe {
            ffi::MPI_Allreduce(signed.as_ptr().cast(), largest.cast(), N as _, ffi::RSMPI_INT64_T, ffi::RSMPI_MAX, raw)
        })?;
        Ok(largest.map(|word| word.wrapping_add_signed(i64::MIN)))
    }

    /// The wrapping sum over the ranks; on an intercommunicator, over both groups.
    pub fn all_reduce_sum(&self, share: u64) -> Result<u64> {
        let raw = self.raw()?;
        let sum = |share: u64| {
            // SAFETY: the handle is live, and both buffers hold one `u64`.
            output::<u64>(|sum| unsafe {
                ffi::MPI_Allreduce((&raw const share).cast(), sum.cast(), 1, ffi::RSMPI_UINT64_T, ffi::RSMPI_SUM, raw)
            })
        };
        let first = sum(share)?;
        if self.remote_size()?.is_none() {
            return Ok(first);
        }
        // On an intercommunicator each group gets the other group's sum (MPI 3.1, section 5.9.6). To learn its own as
        // well, it has the other group send that back.
        Ok(first.wrapping_add(sum(if self.rank()? == 0 { first } else { 0 })?))
    }

    /// A short text from each rank; on an intercommunicator, from each of the remote group.
    pub fn all_gather_text(&self, own: &str) -> Result<Vec<String>> {
        const ROOM: usize = 512;
        let (raw, peers) = (self.raw()?, self.remote_size()?.map_or_else(|| self.size(), Ok)?);
        let mut sent = own.as_bytes()[..own.floor_char_boundary(ROOM - 1)].to_vec();
        sent.resize(ROOM, 0);
        let mut all = vec![0_u8; ROOM * peers];
        let (room, byte) = (ROOM as c_int, super::ampi_byte());
        // SAFETY: the handle is live, and the buffers have room for one text and for one from each peer.
        checked(|| unsafe {
            ffi::MPI_Allgather(sent.as_ptr().cast(), room, byte, all.as_mut_ptr().cast(), room, byte, raw)
        })?;
        Ok(all.chunks(ROOM).map(super::c_text).collect())
    }
}

impl Drop for Comm {
    fn drop(&mut self) {
        match (self.raw(), &self.owner) {
            // SAFETY: the handle is live and ours. No collective is open on it, since each keeps its `Comm` alive.
            (Ok(mut raw), Owner::Ampi) => drop(checked(|| unsafe { ffi::MPI_Comm_free(&mut raw) })),
            (Ok(_), Owner::Program(_)) => {}
            // rsmpi's object would abort the process if MPI has been finalized.
            (Err(_), _) => std::mem::forget(std::mem::replace(&mut self.owner, Owner::Ampi)),
        }
    }
}

struct Group(ffi::MPI_Group);

impl Drop for Group {
    fn drop(&mut self) {
        // SAFETY: the group is live and ours.
        let _ = checked(|| unsafe { ffi::MPI_Group_free(&mut self.0) });
    }
}

/// Lends an empty set of hints.
pub(super) fn with_info<T>(action: impl FnOnce(ffi::MPI_Info) -> Result<T>) -> Result<T> {
    // SAFETY: there is room for the result.
    let mut info = output(|info| unsafe { ffi::MPI_Info_create(info) })?;
    let result = action(info);
    // SAFETY: the handle is live and ours.
    checked(|| unsafe { ffi::MPI_Info_free(&mut info) }).and(result)
}
