//! The starts after the first, for plain data. The receiver then knows how the sender cuts the buffer, so each
//! partition has a receive waiting for it, and is not copied.

use std::ops::Range;

use ampi_tape::Element;
use ampi_tape::hook::Signature;

use crate::context::JobState;
use crate::error::Result;
use crate::ffi::{Handle, Peer, Sections};
use crate::support::traffic;
use crate::transport::SideChannel;
use crate::wire::Unpacker;

/// With more partitions, MPI's search among so many open receives would cost more than the copies.
const MOST_PARTITIONS: usize = 1024;

/// Consecutive tags on the side channel, one for each of the sender's partitions.
#[derive(Clone, Copy)]
pub(super) struct PartitionTags {
    pub first_tag: i32,
    pub partitions: usize,
}

impl PartitionTags {
    /// The tags for a send of so many elements, if it is of plain data that can go uncopied.
    pub fn reserve<E: Element>(job: &JobState, count: usize, partitions: usize) -> Option<Self> {
        let is_plain = Signature::is_packed::<E>() && !E::SIGNATURE.has_derivatives();
        let fits = partitions <= MOST_PARTITIONS && (1..1 << 31).contains(&(count / partitions * size_of::<E>()));
        let first_tag = (is_plain && fits).then(|| SideChannel::reserve_tags(partitions as i32, job.tag_bound))??;
        Some(Self { first_tag, partitions })
    }
}

pub(super) struct Direct {
    tags: PartitionTags,
    /// The world rank at the other end.
    partner: u32,
    /// Where a receiver's partitions arrive if its elements have to be unpacked.
    staged: Option<Sections<u8>>,
    /// The partitions that a receiver has yet to deliver.
    is_awaited: Vec<bool>,
}

impl Direct {
    pub fn new<E: Element>(tags: PartitionTags, partner: u32, data: &mut Sections<E>) -> Self {
        let room = || Sections::new(vec![0; data.len() * E::SIGNATURE.bytes]);
        let mut staged = (!Signature::is_packed::<E>()).then(room);
        match &mut staged {
            Some(staged) => staged.cut(tags.partitions),
            None => data.cut(tags.partitions),
        }
        Self { tags, partner, staged, is_awaited: vec![false; tags.partitions] }
    }

    fn peer(&self, partition: usize) -> Peer {
        Peer::new(Some(self.partner as usize), Some(self.tags.first_tag + partition as i32))
    }

    fn handles<'a, E: Element>(&'a mut self, data: &'a mut Sections<E>) -> &'a mut [Handle] {
        self.staged.as_mut().map_or(data.handles(), Sections::handles)
    }

    pub fn send<E: Element>(&self, job: &JobState, data: &mut Sections<E>, partition: usize) -> Result<()> {
        data.start(partition, true, job.side_channel.comm(), self.peer(partition))
    }

    pub fn start_receiving<E: Element>(&mut self, job: &JobState, data: &mut Sections<E>) -> Result<()> {
        for partition in 0..self.tags.partitions {
            let (comm, from) = (job.side_channel.comm(), self.peer(partition));
            match &mut self.staged {
                Some(staged) => staged.start(partition, false, comm, from)?,
                None => data.start(partition, false, comm, from)?,
            }
            self.is_awaited[partition] = true;
        }
        Ok(())
    }

    /// Whether MPI is done with all partitions.
    pub fn is_complete<E: Element>(&mut self, data: &mut Sections<E>) -> Result<bool> {
        for handle in self.handles(data) {
            if !handle.test_checked()? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Calls `note` with the elements of each sender's partition that overlaps `wanted` and has newly arrived.
    pub fn deliver<E: Element>(
        &mut self,
        data: &mut Sections<E>,
        wanted: Range<usize>,
        mut note: impl FnMut(Range<usize>),
    ) -> Result<()> {
        let (size, bytes) = (data.len() / self.tags.partitions, E::SIGNATURE.bytes);
        for partition in wanted.start / size..wanted.end.div_ceil(size) {
            if self.is_awaited[partition] && self.handles(data)[partition].test_checked()? {
                self.is_awaited[partition] = false;
                traffic::count_messages(-1);
                let items = partition * size..(partition + 1) * size;
                if let Some(staged) = &self.staged {
                    let packed = staged.get(items.start * bytes..items.end * bytes);
                    Unpacker::new(packed, None).elements(data.get_mut(items.clone()));
                }
                note(items);
            }
        }
        Ok(())
    }

    /// Takes back the receives that are still open.
    pub fn cancel<E: Element>(&mut self, data: &mut Sections<E>) -> Result<()> {
        for partition in 0..self.tags.partitions {
            if std::mem::take(&mut self.is_awaited[partition]) {
                let handle = &mut self.handles(data)[partition];
                handle.cancel().and_then(|()| handle.wait())?;
                traffic::count_messages(-i64::from(!handle.outcome().is_cancelled));
            }
        }
        Ok(())
    }
}
