//! SU2's text format for meshes.

use std::fmt::Write;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use rustc_hash::FxHashMap;

use super::markers::{Boundary, Marker, MarkerNames};
use super::{Item, Mesh, excerpt};

/// About seven million points.
const MOST_BYTES: u64 = 1_000_000_000;

/// The format's codes for elements, each with its number of corners.
const SEGMENT: (usize, usize) = (3, 2);
const TRIANGLE: (usize, usize) = (5, 3);
const QUADRILATERAL: (usize, usize) = (9, 4);

pub fn read(path: &Path, names: &MarkerNames) -> Result<Mesh> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| {
        let is_small = file.metadata()?.len() <= MOST_BYTES;
        Ok(is_small && file.take(MOST_BYTES + 1).read_to_end(&mut bytes)? as u64 <= MOST_BYTES)
    });
    let is_small = read.with_context(|| format!("cannot read the mesh {}", path.display()))?;
    ensure!(is_small, "the mesh {} is larger than {} MB", path.display(), MOST_BYTES / 1_000_000);
    parse(&encoding_rs::UTF_8.decode(&bytes).0, &path.display().to_string(), names)
}

/// Errors start with `name` and the line.
pub fn parse(text: &str, name: &str, names: &MarkerNames) -> Result<Mesh> {
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let mut parser = Parser { lines: text.lines(), line: 0, mesh: Mesh::default(), line_of: FxHashMap::default() };
    parser.sections(names).map_err(|cause| anyhow!("{name}:{}: {cause}", parser.line.max(1)))?;
    parser.mesh.orient().map_err(|(item, cause)| anyhow!("{name}:{}: {cause}", parser.line_of[&item]))?;
    Ok(parser.mesh)
}

/// The text of a file that reads back as the same mesh, bit for bit.
pub fn format(mesh: &Mesh) -> Result<String> {
    let mut text = String::from("NDIME= 2\n");
    if mesh.aoa_offset != 0.0 {
        writeln!(text, "AOA_OFFSET= {}", mesh.aoa_offset)?;
    }
    writeln!(text, "NELEM= {}", mesh.cells.len())?;
    for cell in &mesh.cells {
        let code = if cell.len() == TRIANGLE.1 { TRIANGLE.0 } else { QUADRILATERAL.0 };
        writeln!(text, "{code} {}", cell.iter().map(usize::to_string).collect::<Vec<_>>().join(" "))?;
    }
    writeln!(text, "NPOIN= {}", mesh.points.len())?;
    mesh.points.iter().try_for_each(|[x, y]| writeln!(text, "{x:e} {y:e}"))?;
    writeln!(text, "NMARK= {}", mesh.wall_markers.len() + mesh.farfield_markers.len())?;
    let mut all_segments = mesh.wall.iter().chain(&mesh.farfield);
    for Marker { name, segments } in mesh.wall_markers.iter().chain(&mesh.farfield_markers) {
        writeln!(text, "MARKER_TAG= {name}\nMARKER_ELEMS= {segments}")?;
        all_segments.by_ref().take(*segments).try_for_each(|[a, b]| writeln!(text, "{} {a} {b}", SEGMENT.0))?;
    }
    Ok(text)
}

/// A marker as the file has it, before it is known to be wall or far field.
struct MarkerSection<'a> {
    name: &'a str,
    line: usize,
    /// Each with its line.
    segments: Vec<([usize; 2], usize)>,
}

struct Parser<'a> {
    lines: std::str::Lines<'a>,
    /// The line that an error is reported at.
    line: usize,
    mesh: Mesh,
    line_of: FxHashMap<Item, usize>,
}

impl<'a> Parser<'a> {
    fn sections(&mut self, names: &MarkerNames) -> Result<()> {
        let (mut seen, mut markers) = (Vec::new(), Vec::new());
        // Periodic transformations and free-form deformation (FFD) boxes follow the mesh and do not change it. All
        // their rows and keywords are passed over, up to the next keyword of the mesh itself.
        let mut in_trailer = false;
        while let Some(line) = self.next_line() {
            let Some((keyword, value)) = split_keyword(line) else {
                ensure!(in_trailer, "expected a keyword such as NPOIN=, found `{}`", excerpt(line));
                continue;
            };
            ensure!(!seen.contains(&keyword), "a second {keyword}=: the file must hold one mesh");
            match keyword.as_str() {
                "NDIME" => ensure!(count(value)? == 2, "the mesh is {value}-D, and this solver is 2-D"),
                "NZONE" | "IZONE" => ensure!(count(value)? == 1, "the file has several zones: save one by itself"),
                "AOA_OFFSET" => self.mesh.aoa_offset = number(value)?,
                "AOS_OFFSET" => ensure!(number(value)? == 0.0, "a 2-D flow cannot have a sideslip offset"),
                "NPOIN" => self.rows(count(value)?, "points", Self::point)?,
                "NELEM" => self.rows(count(value)?, "cells", Self::cell)?,
                "NMARK" => markers = (0..count(value)?).map(|_| self.marker()).collect::<Result<_>>()?,
                "MARKER_TAG" => bail!("there are more markers than NMARK= announces"),
                _ => {
                    in_trailer |= keyword.starts_with("FFD_") || keyword.contains("PERIODIC");
                    ensure!(in_trailer, "unknown keyword `{}`", excerpt(&keyword));
                    continue;
                }
            }
            in_trailer = false;
            seen.push(keyword);
        }
        for keyword in ["NDIME", "NELEM", "NPOIN", "NMARK"] {
            ensure!(seen.iter().any(|seen| seen == keyword), "the file ends without {keyword}=: is it cut off?");
        }
        self.assign(&markers, names)
    }

    /// Adds each marker's segments to the wall or to the far field.
    fn assign(&mut self, markers: &[MarkerSection], names: &MarkerNames) -> Result<()> {
        ensure!(!markers.is_empty(), "the mesh has no markers, so its wall and its far field are unknown");
        let in_file = Vec::from_iter(markers.iter().map(|marker| marker.name));
        for marker in markers {
            self.line = marker.line;
            let mesh = &mut self.mesh;
            let (segments, kept, item): (_, _, fn(usize) -> Item) = match names.boundary_of(marker.name, &in_file)? {
                Boundary::Wall => (&mut mesh.wall, &mut mesh.wall_markers, Item::Wall),
                Boundary::Farfield => (&mut mesh.farfield, &mut mesh.farfield_markers, Item::Farfield),
            };
            kept.push(Marker { name: marker.name.into(), segments: marker.segments.len() });
            for &(ends, line) in &marker.segments {
                self.line_of.insert(item(segments.len()), line);
                segments.push(ends);
            }
        }
        names.check_all_in(&in_file)?;
        for (option, segments) in [("--wall", &self.mesh.wall), ("--farfield", &self.mesh.farfield)] {
            ensure!(!segments.is_empty(), "the markers of {option} have no segments");
        }
        Ok(())
    }

    /// The next line that says anything, without its comment.
    fn next_line(&mut self) -> Option<&'a str> {
        self.lines.find_map(|line| {
            self.line += 1;
            line.split('%').next().map(str::trim).filter(|line| !line.is_empty())
        })
    }

    fn rows(&mut self, count: usize, what: &str, mut read: impl FnMut(&mut Self, &str) -> Result<()>) -> Result<()> {
        for done in 0..count {
            let Some(row) = self.next_line() else { bail!("the file is cut off after {done} of {count} {what}") };
            ensure!(!row.contains('='), "the section ends after {done} of its {count} {what}");
            read(self, row)?;
        }
        Ok(())
    }

    fn point(&mut self, row: &str) -> Result<()> {
        let mut words = row.split_whitespace();
        let mut coordinate = || number(words.next().context("a point needs two coordinates: is the file cut off?")?);
        self.line_of.insert(Item::Point(self.mesh.points.len()), self.line);
        self.mesh.points.push([coordinate()?, coordinate()?]);
        Ok(())
    }

    fn cell(&mut self, row: &str) -> Result<()> {
        self.line_of.insert(Item::Cell(self.mesh.cells.len()), self.line);
        self.mesh.cells.push(element(row, &[TRIANGLE, QUADRILATERAL], "a triangle (5) or a quadrilateral (9)")?);
        Ok(())
    }

    fn marker(&mut self) -> Result<MarkerSection<'a>> {
        let name = self.value_of("MARKER_TAG", |keyword| keyword == "MARKER_TAG")?;
        let mut marker = MarkerSection { name, line: self.line, segments: Vec::new() };
        // SU2 does not read the keyword before the count, so files spell it in several ways, such as MARKER_ELEM=.
        let segments = count(self.value_of("MARKER_ELEMS", |keyword| keyword != "MARKER_TAG")?)?;
        self.rows(segments, "segments", |parser, row| {
            let ends = element(row, &[SEGMENT], "a line (3)")?;
            marker.segments.push(([ends[0], ends[1]], parser.line));
            Ok(())
        })?;
        Ok(marker)
    }

    /// The value on the next line, whose keyword must be one that `accepts` takes for the `expected` one.
    fn value_of(&mut self, expected: &str, accepts: fn(&str) -> bool) -> Result<&'a str> {
        let Some(line) = self.next_line() else { bail!("the file is cut off before a marker's {expected}=") };
        match split_keyword(line) {
            Some((keyword, value)) if accepts(&keyword) => Ok(value),
            _ => bail!("expected {expected}=, found `{}`", excerpt(line)),
        }
    }
}

fn split_keyword(line: &str) -> Option<(String, &str)> {
    line.split_once('=').map(|(keyword, value)| (keyword.trim().to_ascii_uppercase(), value.trim()))
}

/// The corners of an element of one of the `kinds`. Its own index may follow them, and is ignored.
fn element(row: &str, kinds: &[(usize, usize)], expected: &str) -> Result<Vec<usize>> {
    let numbers = row.split_whitespace().map(count).collect::<Result<Vec<_>>>()?;
    let code = numbers[0];
    let Some(&(_, corners)) = kinds.iter().find(|kind| kind.0 == code) else {
        bail!("element type {code} is not {expected}");
    };
    let found = numbers.len() - 1;
    ensure!(found >= corners, "element type {code} needs {corners} points, not {found}: is the file cut off?");
    Ok(numbers[1..=corners].to_vec())
}

/// The first word of `text`: NPOIN= may carry a second.
fn count(text: &str) -> Result<usize> {
    let word = text.split_whitespace().next().unwrap_or_default();
    word.parse().map_err(|_| anyhow!("expected a whole number from 0 up, found `{}`", excerpt(word)))
}

fn number(word: &str) -> Result<f64> {
    let number = word.parse().ok().filter(|number: &f64| number.is_finite());
    number.ok_or_else(|| anyhow!("expected a finite number such as -1.5e-3, found `{}`", excerpt(word)))
}
