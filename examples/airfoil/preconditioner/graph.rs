//! Merging a mesh's points into those of a coarser one.

/// Points, and the faces between them.
pub struct Graph {
    pub size: usize,
    /// The two ends, of which the lower is first, and the face's length. They are sorted.
    pub faces: Vec<([usize; 2], f64)>,
}

impl Graph {
    pub fn edges(&self) -> Vec<[usize; 2]> {
        self.faces.iter().map(|&(ends, _)| ends).collect()
    }

    /// The graph of groups of up to four points, and each point's group.
    pub fn coarsened(&self) -> (Self, Vec<usize>) {
        let (pairs, pair_of) = self.paired();
        let (groups, group_of) = pairs.paired();
        (groups, pair_of.into_iter().map(|pair| group_of[pair]).collect())
    }

    /// Merges across the longest faces, which makes stretched cells rounder.
    fn paired(&self) -> (Self, Vec<usize>) {
        const FREE: usize = usize::MAX;
        let (mut pair_of, mut size) = (vec![FREE; self.size], 0);
        let mut stars = self.faces.chunk_by(|(a, _), (b, _)| a[0] == b[0]).peekable();
        for point in 0..self.size {
            let star = stars.next_if(|star| star[0].0[0] == point).unwrap_or_default();
            if pair_of[point] == FREE {
                let free = star.iter().filter(|([_, other], _)| pair_of[*other] == FREE);
                let partner = free.max_by(|a, b| a.1.total_cmp(&b.1)).map_or(point, |([_, other], _)| *other);
                (pair_of[point], pair_of[partner]) = (size, size);
                size += 1;
            }
        }
        let parts = self.faces.iter().map(|&(ends, length)| (ends.map(|end| pair_of[end]), length));
        let mut parts: Vec<_> =
            parts.filter(|([a, b], _)| a != b).map(|([a, b], length)| ([a.min(b), a.max(b)], length)).collect();
        parts.sort_by_key(|&(ends, _)| ends);
        let faces = parts.chunk_by(|a, b| a.0 == b.0).map(|face| (face[0].0, face.iter().map(|part| part.1).sum()));
        (Self { size, faces: faces.collect() }, pair_of)
    }
}
