//! The faces of the median dual mesh.

use ampi::{Result, Scalar};

use crate::domain::Domain;
use crate::mesh::sides;

/// A normal, as long as its face, for each entry of the domain's list of the same name.
pub struct Normals<T> {
    pub interior: Vec<[T; 2]>,
    pub cut: Vec<[T; 2]>,
    pub wall: Vec<[T; 2]>,
    pub farfield: Vec<[T; 2]>,
}

impl<T: Scalar> Normals<T> {
    /// The ends and the normal of each interior and each cut edge.
    pub fn with_edges(&self, domain: &Domain) -> impl Iterator<Item = ([usize; 2], [T; 2])> {
        domain.interior.iter().chain(&domain.cut).copied().zip(self.interior.iter().chain(&self.cut).copied())
    }

    /// `points` are the coordinates of the own points.
    pub fn new(domain: &Domain, points: &[[T; 2]]) -> Result<Self> {
        let points = domain.with_ghosts(points)?;
        let zeros = |count| vec![[T::zero(); 2]; count];
        let add_face = |normal: &mut [T; 2], from: [T; 2], to: [T; 2]| {
            *normal = [normal[0] + (to[1] - from[1]), normal[1] - (to[0] - from[0])];
        };
        let centre = |corners: &[usize]| {
            [0, 1].map(|axis| {
                corners.iter().fold(T::zero(), |sum, &point| sum + points[point][axis]) / corners.len() as f64
            })
        };

        let (mut interior, mut cut) = (zeros(domain.interior.len()), zeros(domain.cut.len()));
        for cell in &domain.mesh.cells {
            let middle = centre(cell);
            for [a, b] in sides(cell) {
                let edge = [a.min(b), a.max(b)];
                let (edges, normals) =
                    if edge[1] < domain.owned() { (&domain.interior, &mut interior) } else { (&domain.cut, &mut cut) };
                if let Ok(index) = edges.binary_search(&edge) {
                    let (from, to) = if a < b { (centre(&edge), middle) } else { (middle, centre(&edge)) };
                    add_face(&mut normals[index], from, to);
                }
            }
        }

        let boundary = |own: &[usize], segments: &[[usize; 2]]| {
            let mut normals = zeros(own.len());
            for ends in segments {
                let [from, to] = ends.map(|point| points[point].map(|coordinate| coordinate * 0.5));
                for index in ends.iter().filter_map(|point| own.binary_search(point).ok()) {
                    add_face(&mut normals[index], from, to);
                }
            }
            normals
        };
        let (wall, farfield) =
            (boundary(&domain.wall, &domain.mesh.wall), boundary(&domain.farfield, &domain.mesh.farfield));
        Ok(Self { interior, cut, wall, farfield })
    }
}
