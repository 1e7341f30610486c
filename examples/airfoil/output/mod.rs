//! The files that the root writes.

mod contours;
mod plots;
pub mod report;
pub mod vtk;

use std::path::Path;

use anyhow::{Context, Result};

use crate::euler::gas::{Gas, State, dot};
use crate::euler::{Case, Forces, Stream};
use crate::flow::Flow;
use crate::mesh::{Mesh, su2};

/// A flow on the whole mesh.
pub struct Snapshot {
    pub mesh: Mesh,
    pub stream: Stream<f64>,
    pub state: Flow,
    pub forces: Forces<f64>,
}

impl Snapshot {
    /// Every rank calls this, and the one that holds the `whole` mesh gets the snapshot.
    pub fn gather(case: &Case, state: &Flow, whole: Option<&Mesh>) -> Result<Option<Self>> {
        let forces = case.equations()?.forces(state)?;
        let (points, state) = (case.domain.gather(&case.points)?, case.domain.gather(state)?);
        Ok(whole.map(|whole| Self { mesh: Mesh { points, ..whole.clone() }, stream: case.stream, state, forces }))
    }

    fn mach(&self) -> Vec<f64> {
        let mach = |gas: Gas<f64>| dot(gas.velocity, gas.velocity).sqrt() / gas.sound_speed();
        self.state.iter().map(|&state| mach(Gas::of(state))).collect()
    }

    fn pressure_coefficients(&self) -> Vec<f64> {
        self.state.iter().map(|&state| self.stream.pressure_coefficient(state)).collect()
    }
}

/// The drag's adjoint and its derivative by the coordinates, on the whole mesh.
pub struct Sensitivity {
    pub adjoint: Vec<State<f64>>,
    pub points: Vec<[f64; 2]>,
}

/// Where an optimization began, and each design on the way.
pub struct Before {
    pub flow: Snapshot,
    pub history: Vec<Forces<f64>>,
}

pub fn write_all(folder: &Path, flow: &Snapshot, sensitivity: &Sensitivity, before: Option<&Before>) -> Result<()> {
    let flows = match before {
        Some(before) => vec![("initial", &before.flow), ("optimized", flow)],
        None => vec![("flow", flow)],
    };
    write(&folder.join("flow.vtk"), vtk::format(flow, sensitivity)?)?;
    write(&folder.join("mesh.su2"), su2::format(&flow.mesh)?)?;
    write(&folder.join("mach.svg"), contours::mach(&flows)?)?;
    write(&folder.join("pressure.svg"), plots::pressure(&flows)?)?;
    write(&folder.join("sensitivity.svg"), plots::sensitivity(&flow.mesh, &sensitivity.points)?)?;
    before.map_or(Ok(()), |before| write(&folder.join("history.svg"), plots::history(&before.history)?))
}

pub fn write(path: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
    std::fs::write(path, contents).with_context(|| format!("cannot write {}", path.display()))
}
