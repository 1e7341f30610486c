//! Cuts the mesh into one piece for each rank.

use rustc_hash::FxHashMap;

use super::{Mesh, sides};

/// The cells and segments that touch a rank's own points. Its own points come first, then the ghosts.
#[derive(Debug, ampi::Structure)]
pub struct Piece {
    pub mesh: Mesh,
    /// For each point, its index in the whole mesh.
    pub global: Vec<usize>,
    /// For each point, the rank that owns it.
    pub owner: Vec<usize>,
}

/// The pieces in rank order, made one at a time.
pub fn split(mesh: &Mesh, ranks: usize) -> impl Iterator<Item = Piece> {
    let mut order = sweep_order(mesh);
    let mut owner = vec![0; order.len()];
    bisect(&mesh.points, &mut order.clone(), 0..ranks, &mut owner);
    order.sort_by_key(|&point| owner[point]);
    (0..ranks).map(move |rank| {
        let [start, end] = [rank, rank + 1].map(|rank| order.partition_point(|&point| owner[point] < rank));
        piece(mesh, &owner, rank, &order[start..end])
    })
}

fn piece(mesh: &Mesh, owner: &[usize], rank: usize, owned: &[usize]) -> Piece {
    let touches = |points: &[usize]| points.iter().any(|&point| owner[point] == rank);
    let cells: Vec<_> = mesh.cells.iter().filter(|cell| touches(cell)).collect();
    let mut ghosts: Vec<_> = cells.iter().copied().flatten().copied().filter(|&point| owner[point] != rank).collect();
    ghosts.sort_unstable();
    ghosts.dedup();

    let global = [owned, &ghosts].concat();
    let local: FxHashMap<_, _> = global.iter().copied().zip(0..).collect();
    let segments = |all: &[[usize; 2]]| {
        all.iter().filter(|ends| touches(&ends[..])).map(|ends| ends.map(|point| local[&point])).collect()
    };
    let mesh = Mesh {
        points: global.iter().map(|&point| mesh.points[point]).collect(),
        cells: cells.iter().map(|cell| cell.iter().map(|point| local[point]).collect()).collect(),
        wall: segments(&mesh.wall),
        farfield: segments(&mesh.farfield),
        aoa_offset: mesh.aoa_offset,
        ..Mesh::default()
    };
    Piece { mesh, owner: global.iter().map(|&point| owner[point]).collect(), global }
}

/// Recursive coordinate bisection, across the axis along which the middle half of the points spreads most.
fn bisect(points: &[[f64; 2]], subset: &mut [usize], ranks: std::ops::Range<usize>, owner: &mut [usize]) {
    if ranks.len() == 1 || subset.is_empty() {
        return subset.iter().for_each(|&point| owner[point] = ranks.start);
    }
    let count = subset.len();
    let mut quantile = |axis: usize, place: usize| {
        let (_, &mut point, _) =
            subset.select_nth_unstable_by(place, |&a, &b| points[a][axis].total_cmp(&points[b][axis]));
        points[point][axis]
    };
    let [width, height] = [0, 1].map(|axis| quantile(axis, 3 * count / 4) - quantile(axis, count / 4));
    let half = ranks.len() / 2;
    let cut = count * half / ranks.len();
    quantile(usize::from(height > width), cut);
    let (low, high) = subset.split_at_mut(cut);
    bisect(points, low, ranks.start..ranks.start + half, owner);
    bisect(points, high, ranks.start + half..ranks.end, owner);
}

/// The reverse Cuthill-McKee order, which keeps neighbours close in memory and makes incomplete factors accurate.
fn sweep_order(mesh: &Mesh) -> Vec<usize> {
    let mut neighbours = vec![Vec::new(); mesh.points.len()];
    for [a, b] in mesh.cells.iter().flat_map(|cell| sides(cell)) {
        neighbours[a].push(b);
        neighbours[b].push(a);
    }
    let mut starts: Vec<_> = (0..mesh.points.len()).collect();
    starts.sort_by(|&a, &b| mesh.points[b][0].total_cmp(&mesh.points[a][0]));
    let mut reached = vec![false; starts.len()];
    let mut order = Vec::with_capacity(starts.len());
    let mut visited = 0;
    for start in starts {
        let mut next = vec![start];
        loop {
            next.sort_by_key(|&point| neighbours[point].len());
            order.extend(next.into_iter().filter(|&point| !std::mem::replace(&mut reached[point], true)));
            let Some(&point) = order.get(visited) else { break };
            visited += 1;
            next = neighbours[point].clone();
        }
    }
    order.reverse();
    order
}
