//! The gather. Its transpose is a scatter.

use ampi_tape::Data;

use super::plan::{Arguments, Block, Plan, Spec};
use super::timing::timings;
use super::{Blocks, Root};
use crate::communicator::Communicator;
use crate::error::Result;
use crate::ffi::Routine;
use crate::wire::blank;

timings! {
    /// Puts each rank's `send` into its block of the root's `receive`. Other ranks' `receive` is ignored.
    ///
    /// The blocks are equal and in rank order, unless `receive` has [`Blocks`] over it.
    gather_into("MPI_Gather", "MPI_Gatherv"),
    immediate_gather("MPI_Igather", "MPI_Igatherv"),
    persistent_gather("MPI_Gather_init", "MPI_Gatherv_init")
    (root: impl Into<Root>) => spec(root.into())
}

impl Communicator {
    /// All ranks' `data`, which have one length, side by side on the root.
    #[track_caller]
    pub fn gather<D: Data + ?Sized>(&self, data: &D, root: usize) -> Result<Option<Vec<D::Item>>> {
        let (is_root, root) = self.intra_root(root, "gather")?;
        let mut all = vec![blank(); if is_root { self.size() * D::count(data) } else { 0 }];
        self.run_collective("gather", spec(root), data, &mut all)?;
        Ok(is_root.then_some(all))
    }

    /// Each rank's `data`, of any length, on the root.
    ///
    /// ```
    /// # ampi::testing::on_ranks(3, |world| {
    /// if let Some(parts) = world.gather_varcount(&vec![7; world.rank()], 0)? {
    ///     assert_eq!(parts, [vec![], vec![7], vec![7, 7]]);
    /// }
    /// # Ok(()) });
    /// ```
    #[track_caller]
    pub fn gather_varcount<D: Data + ?Sized>(&self, data: &D, root: usize) -> Result<Option<Vec<Vec<D::Item>>>> {
        let (is_root, root) = self.intra_root(root, "gather_varcount")?;
        let mut counts = vec![0; if is_root { self.size() } else { 0 }];
        self.run_collective("gather_varcount", spec(root), D::count(data), &mut counts)?;
        let blocks = Blocks::new(counts);
        let mut all = blocks.over(vec![blank::<D::Item>(); blocks.extent()]);
        self.run_collective("gather_varcount", spec(root), data, &mut all)?;
        Ok(is_root.then(|| blocks.split(all.buffer())))
    }
}

pub(crate) fn spec(root: Root) -> Spec {
    Spec::new("gather", plan).root(root).receiving_blocks()
}

fn plan(arguments: &Arguments<'_>, plan: &mut Plan) -> Result<()> {
    let (root, raw) = arguments.root()?;
    plan.routine = Routine::Gather(raw);
    if root.is_here(arguments.context) {
        arguments.receive.split_disjoint(arguments.peers(), &mut plan.received)?;
    }
    if let Some(root) = root.partner() {
        plan.sent.push(Block { items: arguments.own_block(arguments.send, &plan.received)?, partner: root.into() });
    }
    plan.place_one_way();
    Ok(())
}
