//! Random kernels in each kind of loop, against the same kernels on operators.

use std::array::from_fn;

use ampi_tape::{Arithmetic, Field, Grid, Kernel, Map, Real, Tape};

use super::{assert_close, noise};

const SIDES: [usize; 2] = [21, 33];
const OFFSETS: [[isize; 2]; 3] = [[0, 0], [0, 1], [-1, 0]];

/// Its seed chooses the operations, and how many results are alive at once. Some repeat, tie, or are never used.
struct Random(u64);

impl Kernel for Random {
    /// The arguments, and then the row that the output replaces.
    type Input<A: Arithmetic> = (([[A; 2]; 3], [A; 1], [A; 1]), [A; 2]);
    type Output<A: Arithmetic> = [A; 2];

    fn evaluate<A: Arithmetic>(&self, ((u, [fixed], [shared]), old): Self::Input<A>) -> [A; 2] {
        let mut random = fastrand::Rng::with_seed(self.0);
        let mut pool = [u.as_flattened(), &old, &[fixed, shared], &[0.0, 1.0, -1.0, 0.3].map(A::constant)].concat();
        let (length, kinds) = ([4, 30, 200][random.usize(..3)], [16, 16, 19][random.usize(..3)]);
        for _ in 0..random.usize(..length) {
            let reach = [2, 8, 40, usize::MAX][random.usize(..4)].min(pool.len());
            let [a, b, c, d] = from_fn(|_| pool[pool.len() - 1 - random.usize(..reach)]);
            // No result is larger than 1.
            pool.push(match random.u8(..kinds) {
                0 => (a + b) * 0.5,
                1 => (a - b) / 2.0,
                2 => a * b,
                3 => -a,
                4 => (a * b - c * d) * 0.5,
                5 => a / (b + 2.0),
                6 => (a + 2.0).recip(),
                7 => (a * a + 0.25).sqrt() - 0.5,
                8 => a.abs(),
                9 => a.min(b),
                10 => a.max(b),
                11 => A::select(a.less(b), c, d),
                12 => A::select(a.less_equal(b) & !c.equal(d), a, -d),
                13 => A::select(a.greater(A::constant(0.0)) | b.greater_equal(c), b * c, A::constant(0.5)),
                14 => a.powi(random.i32(0..4)),
                15 => a * [0.0, 1.0, -1.0, 0.7][random.usize(..4)] + 0.0,
                16 => (a * 3.0).sin(),
                17 => a.copysign(b),
                _ => a.tanh() * (b * 2.0).floor() * 0.5,
            });
        }
        from_fn(|_| {
            (0..random.usize(..20))
                .fold(pool[random.usize(..pool.len())], |sum, back| sum + pool[pool.len() - 1 - back % pool.len()])
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Way {
    Operators,
    Calls,
    Stencil,
    ScatteredMap,
}

fn rows<const W: usize>(len: usize, seed: usize) -> Vec<[f64; W]> {
    (0..len).map(|row| from_fn(|k| 2.0 * noise(seed + row * W + k) - 1.0)).collect()
}

/// The results, and the gradient of their weighted sum.
fn run(kernel: &Random, way: Way) -> [Vec<f64>; 2] {
    let (tape, grid) = (Tape::new(), Grid::new(SIDES));
    let (inside, fixed) = (grid.interior(1), rows::<1>(grid.len(), 1));
    let inputs = tape.input(&(rows::<2>(grid.len(), 10_000), rows::<2>(grid.len(), 20_000), [[0.4]]));
    let (u, old, shared) = &inputs;
    let mut centres: Vec<_> = inside.points().filter_map(|point| inside.row(point)).collect();
    fastrand::Rng::with_seed(0).shuffle(&mut centres);
    let around = |&centre: &usize| [centre, centre + 1, centre - SIDES[1]];
    let mut new = old.clone();
    if matches!(way, Way::Operators | Way::Calls) {
        for points @ [centre, ..] in centres.iter().map(around) {
            let input = ((points.map(|row| u[row]), fixed[centre].map(Real::passive), shared[0]), old[centre]);
            new[centre] = if way == Way::Calls { kernel.at(input) } else { kernel.evaluate(input) };
        }
    } else {
        let (u, fixed, shared, mut to) = (Field::new(u), Field::constant(&fixed), Field::new(shared), Field::new(old));
        let (stencil, map) = (inside.stencil(OFFSETS).unwrap(), Map::new(centres.iter().map(around)));
        match way {
            Way::Stencil => {
                kernel.for_each_in_place((u.read(&stencil), fixed.read(&inside), shared.read(0)), to.write(&inside))
            }
            _ => kernel.for_each_in_place((u.read(&map), fixed.read(&centres), shared.read(0)), to.write(&centres)),
        }
        .unwrap();
        new = to.to_vec();
    }
    let objective: Real = new.as_flattened().iter().zip(0..).map(|(&y, k)| y * noise(k)).sum();
    let (by_u, by_old, by_shared) = tape.gradient(objective).unwrap().of(&inputs).unwrap();
    let values = new.as_flattened().iter().map(|y| y.value()).collect();
    [values, [by_u.concat(), by_old.concat(), by_shared.concat()].concat()]
}

#[test]
fn random_kernels_agree_with_operators() {
    for seed in 0..60 {
        let [values, gradient] = run(&Random(seed), Way::Operators);
        for way in [Way::Calls, Way::Stencil, Way::ScatteredMap] {
            println!("seed {seed}, {way:?}");
            let found = run(&Random(seed), way);
            assert!(found[0] == values, "other values");
            assert_close(&found[1], &gradient, 1e-11);
        }
    }
}
