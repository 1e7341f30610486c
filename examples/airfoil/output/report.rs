//! The results, for people and as JSON.

use std::fmt;

use serde::Serialize;

use crate::euler::{Forces, Scheme, Stream};

#[derive(Serialize)]
pub struct Report {
    pub mesh: String,
    pub scheme: Scheme,
    #[serde(flatten)]
    pub stream: Stream<f64>,
    #[serde(flatten)]
    pub forces: Forces<f64>,
    /// Per degree.
    pub dcl_daoa: f64,
    pub dcl_dmach: f64,
    /// Per degree.
    pub dcd_daoa: f64,
    pub dcd_dmach: f64,
    /// `dcd_dmach` again, by a central difference.
    pub finite_difference: f64,
    pub shape: Shape,
    pub source: String,
    pub seconds: Seconds,
    /// The tape of the drag's adjoint, summed over all ranks.
    pub tape_bytes: usize,
    /// The forces before an optimization.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub initial: Option<Forces<f64>>,
}

/// The derivatives of drag by the coordinates of each wall point, with all other points fixed.
#[derive(Serialize)]
pub struct Shape {
    pub point: Vec<usize>,
    pub dcd_dx: Vec<f64>,
    pub dcd_dy: Vec<f64>,
}

#[derive(Serialize)]
pub struct Seconds {
    /// The flow solve that starts from the free stream.
    pub flow: f64,
    /// The adjoint solve for drag, without that for lift.
    pub adjoint: f64,
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { forces: Forces { cl, cd }, seconds: Seconds { flow, adjoint }, .. } = self;
        writeln!(f, "{:10}{:>15}{:>15}{:>15}", "", "value", "per degree", "per Mach")?;
        writeln!(f, "{:10}{cl:15.10}{:15.9}{:15.9}", "lift, CL", self.dcl_daoa, self.dcl_dmach)?;
        writeln!(f, "{:10}{cd:15.10}{:15.9}{:15.9}", "drag, CD", self.dcd_daoa, self.dcd_dmach)?;
        writeln!(f, "{:40}{:15.9}\n", "drag by a finite difference", self.finite_difference)?;
        if let Some(initial) = self.initial {
            let (saved, gained) = (100.0 * (1.0 - cd / initial.cd), cl - initial.cl);
            writeln!(
                f,
                "Drag fell by {saved:.1}% from {:.6}; lift changed by {gained:+.6} from {:.6}.",
                initial.cd, initial.cl
            )?;
        }
        writeln!(
            f,
            "The adjoint also gave the derivatives of drag by x and y of {} wall points.",
            self.shape.point.len()
        )?;
        write!(f, "Flow {flow:.2} s, adjoint of drag {adjoint:.2} s, tape {:.1} MB.", self.tape_bytes as f64 / 1e6)
    }
}
