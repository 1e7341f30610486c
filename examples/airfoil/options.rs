//! The command line.

use std::ops::RangeInclusive;
use std::path::PathBuf;

use clap::value_parser;

use crate::euler::Scheme;
use crate::mesh::markers::MarkerNames;

/// Slower flows are too stiff for a compressible solver, and in faster ones air is no perfect gas.
const MACH: RangeInclusive<f64> = 0.01..=10.0;

/// Lift and drag of an airfoil in inviscid flow, and their exact gradients, on any number of MPI ranks.
///
/// Start it by itself, under mpiexec, or with `./run demo --ranks N`.
#[derive(clap::Parser, Debug)]
#[command(name = "airfoil", args_override_self = true)]
pub struct Options {
    /// A 2-D .su2 mesh of triangles and quadrilaterals [default: a NACA 0012]
    #[arg(long, value_name = "FILE")]
    pub mesh: Option<PathBuf>,

    #[command(flatten)]
    pub markers: MarkerNames,

    /// The points around the generated airfoil. Its mesh has 5/16 as many layers
    #[arg(long, value_name = "N", default_value_t = 128, conflicts_with = "mesh", value_parser = value_parser!(u16).range(20..=4096))]
    pub around: u16,

    /// The flux [default: roe, or jst with --optimize]
    #[arg(long, ignore_case = true)]
    scheme: Option<Scheme>,

    /// The Mach number of the free stream, from 0.01 to 10
    #[arg(long, value_name = "M", default_value_t = 0.8, allow_hyphen_values = true, value_parser = mach)]
    pub mach: f64,

    /// The angle of attack
    #[arg(long, value_name = "DEGREES", default_value_t = 1.25, allow_hyphen_values = true, value_parser = finite)]
    pub aoa: f64,

    /// Give up on a flow solve after this many Newton steps
    #[arg(long, value_name = "N", default_value_t = 400)]
    pub max_steps: usize,

    /// Reshape the airfoil for the least drag at fixed lift and thickness
    #[arg(long)]
    pub optimize: bool,

    /// After this many designs, counting those of a run that is resumed, restore the lift and stop
    #[arg(long, value_name = "N", default_value_t = 20, requires = "optimize")]
    pub designs: usize,

    /// Write the results as JSON
    #[arg(long, value_name = "FILE")]
    pub json: Option<PathBuf>,

    /// Write the fields (VTK), the mesh (.su2) and plots (SVG). --optimize also saves each design here, and resumes from it
    #[arg(long, value_name = "DIR")]
    pub output: Option<PathBuf>,
}

impl Options {
    /// First-order drag is mostly numerical, so a design run would chase the wrong thing with Roe's flux.
    pub fn scheme(&self) -> Scheme {
        self.scheme.unwrap_or(if self.optimize { Scheme::Jst } else { Scheme::Roe })
    }
}

fn finite(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|number: &f64| number.is_finite()).ok_or("expected a finite number such as 1.25")
}

fn mach(text: &str) -> Result<f64, String> {
    let refusal = || format!("this solver handles Mach numbers from {} to {}", MACH.start(), MACH.end());
    Some(finite(text)?).filter(|mach| MACH.contains(mach)).ok_or_else(refusal)
}
