//! Markers are the named parts of a mesh's boundary. The user says which are wall and which far field.

use anyhow::{Result, bail, ensure};

use super::excerpt;

pub const DEFAULT_WALL: &str = "airfoil";
pub const DEFAULT_FARFIELD: &str = "farfield";
/// A message lists no more markers than this.
const MOST_LISTED: usize = 50;

/// The name of a run of segments in a mesh's wall or far field, kept so that a written mesh has the user's names.
#[derive(Clone, Debug, PartialEq, ampi::Structure)]
pub struct Marker {
    pub name: String,
    pub segments: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Boundary {
    Wall,
    Farfield,
}

/// The markers of each boundary condition.
#[derive(clap::Args, Debug)]
pub struct MarkerNames {
    /// The mesh's markers that are solid wall, separated by commas. Lift and drag are summed over them
    #[arg(long, value_name = "NAMES", default_value = DEFAULT_WALL, requires = "mesh")]
    #[arg(num_args = 1.., value_delimiter = ',')]
    pub wall: Vec<String>,

    /// The mesh's markers that are open to the free stream, separated by commas
    #[arg(long, value_name = "NAMES", default_value = DEFAULT_FARFIELD, requires = "mesh")]
    #[arg(num_args = 1.., value_delimiter = ',')]
    pub farfield: Vec<String>,
}

impl Default for MarkerNames {
    fn default() -> Self {
        Self { wall: vec![DEFAULT_WALL.into()], farfield: vec![DEFAULT_FARFIELD.into()] }
    }
}

impl MarkerNames {
    /// The boundary condition of `marker`, which is one of those `in_file`.
    pub fn boundary_of(&self, marker: &str, in_file: &[&str]) -> Result<Boundary> {
        let is_among = |names: &[String]| names.iter().any(|name| means(name, marker, in_file));
        match (is_among(&self.wall), is_among(&self.farfield)) {
            (true, false) => Ok(Boundary::Wall),
            (false, true) => Ok(Boundary::Farfield),
            (true, true) => bail!("the marker `{}` is both wall and far field. {}", excerpt(marker), advice(in_file)),
            (false, false) => bail!("unknown marker `{}`. {}", excerpt(marker), advice(in_file)),
        }
    }

    /// Refuses a name that is no marker of the file.
    pub fn check_all_in(&self, in_file: &[&str]) -> Result<()> {
        for (option, names) in [("--wall", &self.wall), ("--farfield", &self.farfield)] {
            for name in names.iter().filter(|name| !bare(name).is_empty()) {
                let is_found = in_file.iter().any(|marker| means(name, marker, in_file));
                ensure!(is_found, "there is no marker `{}` for {option}. {}", excerpt(name), advice(in_file));
            }
        }
        Ok(())
    }
}

/// Whether the user's `name` stands for `marker`. Case matters only if the file has a marker of that very spelling.
fn means(name: &str, marker: &str, in_file: &[&str]) -> bool {
    let (name, marker) = (bare(name), bare(marker));
    name == marker || (name.eq_ignore_ascii_case(marker) && in_file.iter().all(|other| bare(other) != name))
}

/// A name without the spaces and brackets of a list from SU2's configuration, such as `( upper, lower )`.
fn bare(name: &str) -> &str {
    name.trim_matches([' ', '\t', '(', ')'])
}

fn advice(in_file: &[&str]) -> String {
    let mut list = Vec::from_iter(in_file.iter().take(MOST_LISTED).map(|marker| format!("`{}`", excerpt(marker))));
    list.extend((in_file.len() > MOST_LISTED).then(|| format!("and {} more", in_file.len() - MOST_LISTED)));
    format!(
        "The file's markers are {}: give each to either --wall NAMES or --farfield NAMES, separated by commas",
        list.join(", ")
    )
}
