//! The blocking broadcast of a structure. MPI broadcasts the header and then the body, so it and its adjoint take O(log
//! P) steps.

use ampi_tape::Structure;

use super::packed::{FAILED, Header, PackedStructure};
use super::rooted::{Broadcast, Rooted};
use crate::adjoint::Schedule;
use crate::collective::{Root, recording_for};
use crate::communicator::Communicator;
use crate::context::Caller;
use crate::error::{At, Result, error};
use crate::request;
use crate::support::pool::Bytes;
use crate::wire::has_active;

impl Communicator {
    /// Gives all ranks the root's structure. Those of other ranks are replaced, and may be `None`.
    ///
    /// ```
    /// # ampi::testing::on_ranks(3, |world| {
    /// let mut markers = (world.rank() == 0).then(|| vec![String::from("wall"), String::from("inlet")]);
    /// world.broadcast_structure(&mut markers, 0)?;
    /// assert_eq!(markers.unwrap(), ["wall", "inlet"]);
    /// # Ok(()) });
    /// ```
    #[track_caller]
    pub fn broadcast_structure<S: Structure>(&self, structure: &mut Option<S>, root: impl Into<Root>) -> Result<()> {
        let (caller, root) = (self.caller("broadcast_structure"), root.into());
        match root.partner().filter(|_| !self.context.is_intercommunicator()) {
            Some(root) => self.intra_broadcast(&caller, structure, root).at(caller.site),
            None => request::run_lending(&caller, Rooted::<S, Broadcast>::new(root), structure).map(drop),
        }
    }

    fn intra_broadcast<S: Structure>(&self, caller: &Caller, structure: &mut Option<S>, root: usize) -> Result<()> {
        let missing = || error!(InvalidArgument, "the root has no structure to broadcast");
        let packed =
            (self.rank() == root).then(|| PackedStructure::pack(caller, structure.as_ref().ok_or_else(missing)?));
        let mut words = [packed.iter().flatten().next().map_or(FAILED, |packed| packed.header.words())];
        caller.broadcast(&mut words, root.into())?;
        let (header, mut body, slots) = match packed.transpose()? {
            Some(PackedStructure { header, body, slots }) => (header, body, Some(slots)),
            None => {
                let header = Header::read_unless_failed::<S>(&words[0], root)?;
                (header, Bytes::new(header.checked_size::<S>(caller, root)?), None)
            }
        };
        let key = self.context.upcoming_collective();
        caller.broadcast(body.words_mut(), root.into())?;

        let operand_slots = slots.as_deref().filter(|slots| has_active(slots)).map_or(&[][..], Vec::as_slice);
        let record = if header.reals > 0 { recording_for(caller, !operand_slots.is_empty())? } else { None };
        let (arrived, result) = slots.is_none().then(|| header.unpack(caller, &body, record.is_some())).unzip();
        if let Some(record) = record {
            let adjoint = (key, Schedule::Reduce(root), header.reals);
            record.push_whole_collective(caller.site, &self.context.membership, adjoint, operand_slots, result)?;
        }
        *structure = arrived.transpose()?.or(structure.take());
        Ok(())
    }
}
