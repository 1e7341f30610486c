//! Runs on real ranks, on a mesh that is coarse enough for a debug build.

mod design;
mod files;
mod gradients;

use std::path::{Path, PathBuf};

use ampi::Communicator;
use clap::Parser;

use crate::mesh::{Mesh, naca, su2};
use crate::options::Options;
use crate::output::report::Report;

/// Quadrilaterals, of which every third is cut into two triangles.
fn mixed_mesh() -> Mesh {
    let quads = naca::mesh(20, 6);
    let cut = |(index, quad): (usize, &Vec<usize>)| match index % 3 {
        0 => vec![vec![quad[0], quad[1], quad[2]], vec![quad[0], quad[2], quad[3]]],
        _ => vec![quad.clone()],
    };
    Mesh { cells: quads.cells.iter().enumerate().flat_map(cut).collect(), ..quads }
}

/// A folder with the mixed mesh in it. Each rank has its own, and only the root's gets used.
struct Workspace(tempfile::TempDir);

impl Workspace {
    fn new() -> anyhow::Result<Self> {
        let workspace = Self(tempfile::tempdir()?);
        std::fs::write(workspace.path("coarse.su2"), su2::format(&mixed_mesh())?)?;
        Ok(workspace)
    }

    fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    /// The program on the mixed mesh. A word of `arguments` that starts with `@` names a file in the folder.
    fn run(&self, world: &Communicator, arguments: &str) -> anyhow::Result<Option<Report>> {
        let word = |word: &str| word.strip_prefix('@').map_or(word.into(), |name| self.path(name));
        let line = format!("airfoil --mesh @coarse.su2 {arguments}");
        crate::job::run(world, &Options::try_parse_from(line.split_whitespace().map(word))?)
    }
}
