//! What an interrupted design run needs to go on.

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::shape::PARAMETERS;
use crate::euler::Forces;

/// The version of the file's format.
const VERSION: u32 = 1;

#[derive(Serialize, Deserialize, ampi::Structure)]
pub struct Progress {
    version: u32,
    /// The shape parameters of the last design.
    pub parameters: Vec<f64>,
    /// The forces on each design, from the initial one on.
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

    /// Replaces `file`, so that it holds the old design or the new one whenever the machine goes down.
    pub fn save(&self, file: &Path) -> Result<()> {
        let replace = || {
            let draft_path = file.with_extension("draft");
            let mut draft = File::create(&draft_path)?;
            draft.write_all(&serde_json::to_vec_pretty(self)?)?;
            draft.sync_all()?;
            std::fs::rename(draft_path, file)?;
            // The new name is on the disk only once the folder is. Some network file systems cannot sync a folder.
            match File::open(file.with_file_name("."))?.sync_all() {
                Err(error) if matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::Unsupported) => Ok(()),
                synced => synced,
            }
        };
        replace().with_context(|| format!("cannot save the design in {}", file.display()))
    }

    /// How many designs followed the initial one.
    pub fn designs(&self) -> usize {
        self.history.len() - 1
    }
}
