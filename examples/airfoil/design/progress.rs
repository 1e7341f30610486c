//! What an interrupted design run needs to go on.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::shape::PARAMETERS;
use crate::euler::Forces;
use crate::output;

/// Of the file's format.
const VERSION: u32 = 1;

#[derive(Serialize, Deserialize, ampi::Structure)]
pub struct Progress {
    version: u32,
    /// Of the last design.
    pub parameters: Vec<f64>,
    /// From the initial design on.
    pub history: Vec<Forces<f64>>,
}

impl Progress {
    /// What `file` holds, or a fresh start if there is none. The `initial` forces tell whether it is this run's.
    pub fn load(file: Option<&Path>, initial: Forces<f64>) -> Result<Self> {
        let Some(file) = file.filter(|file| file.exists()) else {
            return Ok(Self { version: VERSION, parameters: vec![0.0; PARAMETERS], history: vec![initial] });
        };
        let read = || {
            let saved: Self = serde_json::from_slice(&std::fs::read(file)?)?;
            ensure!(saved.version == VERSION, "it has the format {} of a later release", saved.version);
            ensure!(saved.parameters.len() == PARAMETERS, "it does not have {PARAMETERS} shape parameters");
            let first = saved.history.first().context("it has no history")?;
            ensure!(
                (first.cl - initial.cl).hypot(first.cd - initial.cd) < 1e-8,
                "it was made with another mesh, scheme, Mach number or angle"
            );
            Ok(saved)
        };
        read().with_context(|| format!("cannot resume from {} (remove it to start afresh)", file.display()))
    }

    /// The old file stays whole until the new one is.
    pub fn save(&self, file: &Path) -> Result<()> {
        let draft = file.with_extension("draft");
        output::write(&draft, serde_json::to_vec_pretty(self)?)?;
        std::fs::rename(draft, file).with_context(|| format!("cannot replace {}", file.display()))
    }

    /// How many there were after the initial one.
    pub fn designs(&self) -> usize {
        self.history.len() - 1
    }
}
