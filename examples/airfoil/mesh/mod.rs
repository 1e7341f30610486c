//! The whole mesh, which only the first rank holds.

pub mod markers;
pub mod naca;
pub mod partition;
pub mod su2;

use markers::Marker;
use rustc_hash::{FxHashMap, FxHashSet};

/// Triangles and quadrilaterals around an airfoil. Cells and boundary segments have the fluid on their left.
#[derive(Clone, Debug, Default, PartialEq, ampi::Structure)]
pub struct Mesh {
    pub points: Vec<[f64; 2]>,
    pub cells: Vec<Vec<usize>>,
    pub wall: Vec<[usize; 2]>,
    pub farfield: Vec<[usize; 2]>,
    /// The markers that `wall` consists of, in its order. A rank's piece of the mesh has none.
    pub wall_markers: Vec<Marker>,
    /// The same for `farfield`.
    pub farfield_markers: Vec<Marker>,
    /// Degrees that the mesh file adds to the angle of attack.
    pub aoa_offset: f64,
}

/// A place in one of the mesh's lists.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Item {
    Point(usize),
    Cell(usize),
    Wall(usize),
    Farfield(usize),
}

/// Why a mesh is unfit for the solver, and where.
pub type Flaw = (Item, String);

/// The sides of a cell, in its direction.
pub fn sides(cell: &[usize]) -> impl Iterator<Item = [usize; 2]> {
    (0..cell.len()).map(|k| [cell[k], cell[(k + 1) % cell.len()]])
}

/// Positive if the cell runs counter-clockwise.
pub fn signed_area(cell: &[usize], points: &[[f64; 2]]) -> f64 {
    let from_first = |point: usize| [0, 1].map(|axis| points[point][axis] - points[cell[0]][axis]);
    sides(cell).map(|side| side.map(from_first)).map(|[a, b]| (a[0] * b[1] - a[1] * b[0]) / 2.0).sum()
}

/// The ends of the segments, each once, in ascending order.
pub fn points_of(segments: &[[usize; 2]]) -> Vec<usize> {
    let mut points = segments.concat();
    points.sort_unstable();
    points.dedup();
    points
}

/// The least and the greatest value.
pub fn range(values: impl IntoIterator<Item = f64>) -> (f64, f64) {
    values.into_iter().fold((f64::INFINITY, f64::NEG_INFINITY), |(low, high), value| (low.min(value), high.max(value)))
}

/// Keeps a message short and printable, whatever the file holds.
fn excerpt(text: &str) -> String {
    text.chars().take(60).flat_map(char::escape_debug).collect()
}

impl Mesh {
    /// Turns all cells and segments the right way, and checks that the cells tile a region which the markers enclose.
    pub fn orient(&mut self) -> Result<(), Flaw> {
        self.check_indices()?;
        let mut cell_of_side = FxHashMap::default();
        for (index, cell) in self.cells.iter_mut().enumerate() {
            let area = signed_area(cell, &self.points);
            if area == 0.0 || sides(cell).any(|[a, b]| self.points[a] == self.points[b]) {
                return Err((Item::Cell(index), "this cell has no area, or two corners in one place".into()));
            }
            if area < 0.0 {
                cell.reverse();
            }
            if let Some([a, b]) = sides(cell).find(|&side| cell_of_side.insert(side, index).is_some()) {
                return Err((Item::Cell(index), format!("this cell overlaps another along its side {a}-{b}")));
            }
        }

        let on_boundary = |&(&[a, b], _): &(&[usize; 2], &usize)| !cell_of_side.contains_key(&[b, a]);
        let mut unmarked: FxHashMap<_, _> = cell_of_side.iter().filter(on_boundary).collect();
        let wall = self.wall.iter_mut().enumerate().map(|(k, segment)| (Item::Wall(k), segment));
        let farfield = self.farfield.iter_mut().enumerate().map(|(k, segment)| (Item::Farfield(k), segment));
        for (item, segment) in wall.chain(farfield) {
            let [a, b] = *segment;
            if unmarked.remove(&[b, a]).is_some() {
                segment.reverse();
            } else if unmarked.remove(&[a, b]).is_none() {
                return Err((item, format!("the segment {a}-{b} is not on the mesh's boundary, or is listed twice")));
            }
        }
        match unmarked.into_iter().min() {
            Some(([a, b], &cell)) => Err((Item::Cell(cell), format!("the boundary side {a}-{b} is in no marker"))),
            None => Ok(()),
        }
    }

    /// The wall as chains of points. A closed chain ends where it began.
    pub fn wall_chains(&self) -> Vec<Vec<usize>> {
        let mut next: FxHashMap<_, _> = self.wall.iter().map(|&[a, b]| (a, b)).collect();
        let reached: FxHashSet<_> = next.values().copied().collect();
        let mut starts = points_of(&self.wall);
        starts.sort_by_key(|point| reached.contains(point));
        let chain = |start| std::iter::successors(Some(start), |point| next.remove(point)).collect::<Vec<_>>();
        starts.into_iter().map(chain).filter(|chain| chain.len() > 1).collect()
    }

    fn check_indices(&self) -> Result<(), Flaw> {
        let count = self.points.len();
        let cells = self.cells.iter().enumerate().map(|(k, cell)| (Item::Cell(k), &cell[..]));
        let wall = self.wall.iter().enumerate().map(|(k, segment)| (Item::Wall(k), &segment[..]));
        let farfield = self.farfield.iter().enumerate().map(|(k, segment)| (Item::Farfield(k), &segment[..]));
        for (item, points) in cells.chain(wall).chain(farfield) {
            if let Some(point) = points.iter().find(|&&point| point >= count) {
                return Err((item, format!("index {point} is out of range: there are {count} points, counted from 0")));
            }
        }
        let mut used = vec![false; count];
        self.cells.iter().flatten().for_each(|&point| used[point] = true);
        match used.iter().position(|used| !used) {
            Some(point) => Err((Item::Point(point), format!("point {point} is a corner of no cell"))),
            None => Ok(()),
        }
    }
}
