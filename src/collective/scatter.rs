//! The scatter. Its transpose is a gather.

use ampi_tape::Data;

use super::plan::{Arguments, Block, Placement, Plan, Spec};
use super::timing::timings;
use super::{Blocks, Root};
use crate::communicator::Communicator;
use crate::error::Result;
use crate::ffi::Routine;
use crate::wire::blank;

timings! {
    /// Puts each rank's block of the root's `send` into its `receive`. Other ranks' `send` is ignored.
    ///
    /// The blocks are equal and in rank order, unless `send` has [`Blocks`] over it.
    scatter_into("MPI_Scatter", "MPI_Scatterv"),
    immediate_scatter("MPI_Iscatter", "MPI_Iscatterv"),
    persistent_scatter("MPI_Scatter_init", "MPI_Scatterv_init")
    (root: impl Into<Root>) => spec(root.into())
}

impl Communicator {
    /// This rank's part, of any length. The root passes one for each rank; other ranks' `parts` are ignored.
    ///
    /// ```
    /// # ampi::testing::on_ranks(2, |world| {
    /// let parts = if world.rank() == 0 { vec![vec![1.0], vec![2.0, 2.0]] } else { vec![] };
    /// assert_eq!(world.scatter_varcount(&parts, 0)?, vec![world.rank() as f64 + 1.0; world.rank() + 1]);
    /// # Ok(()) });
    /// ```
    #[track_caller]
    pub fn scatter_varcount<D: Data>(&self, parts: &[D], root: usize) -> Result<Vec<D::Item>> {
        let (is_root, root) = self.intra_root(root, "scatter_varcount")?;
        let parts = if is_root { parts } else { &[] };
        let (counts, mut count) = (parts.iter().map(D::count).collect::<Vec<_>>(), 0_usize);
        self.run_collective("scatter_varcount", spec(root), counts, &mut count)?;
        let mut own = vec![blank::<D::Item>(); count];
        self.run_collective("scatter_varcount", spec(root), Blocks::join(parts), &mut own)?;
        Ok(own)
    }
}

pub(crate) fn spec(root: Root) -> Spec {
    Spec::new("scatter", plan).root(root).sending_blocks()
}

fn plan(arguments: &Arguments<'_>, plan: &mut Plan) -> Result<()> {
    let (root, raw) = arguments.root()?;
    plan.routine = Routine::Scatter(raw);
    if root.is_here(arguments.context) {
        arguments.send.split(arguments.peers(), &mut plan.sent)?;
    }
    if let Some(root) = root.partner() {
        plan.received.push(Block { items: arguments.own_block(arguments.receive, &plan.sent)?, partner: root.into() });
    }
    plan.place_one_way();
    if plan.placement == Placement::InPlace {
        plan.placement = Placement::SendOnly;
    }
    Ok(())
}
