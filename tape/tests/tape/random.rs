//! Random programs that mix all features, against tangents.

use ampi_tape::{Dual, Real, Scalar, Tape, parallel, pause, preaccumulate};

const INPUTS: usize = 3;
type Tangents = Dual<f64, INPUTS>;

/// A linear congruential generator.
struct Random(u64);

impl Random {
    fn below(&mut self, limit: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) as usize % limit
    }
}

/// Operations whose results and derivatives stay moderate.
fn operate<T: Scalar>(operation: usize, a: T, b: T) -> T {
    match operation {
        0 => (a + b) * 0.5,
        1 => (a - b) * 0.6,
        2 => (a * b).sin(),
        3 => a / (b * b + 1.0),
        4 => -a.max(b),
        _ => a.mul_add(T::constant(0.3), b.cos()),
    }
}

fn run(seed: u64) {
    let mut random = Random(seed);
    let tape = Tape::new();
    tape.set_finite_check(seed.is_multiple_of(4));
    let inputs = tape.input(&[0.3, -0.7, 1.1]);
    let unit = |i: usize| Tangents::new(inputs[i].value(), std::array::from_fn(|k| f64::from(i == k)));
    let mut values: Vec<(Real, Tangents)> = (0..INPUTS).map(|i| (inputs[i], unit(i))).collect();
    let mut positions = vec![(tape.position(), values.len())];
    for _ in 0..random.below(1500) {
        let recent = values.len() - 1 - random.below(2);
        let range = if random.below(2) == 0 { INPUTS } else { values.len() };
        let (operation, (a, a_dot), (b, b_dot)) = (random.below(6), values[recent], values[random.below(range)]);
        let expected = operate(operation, a_dot, b_dot);
        match random.below(40) {
            0..4 => values.push((preaccumulate(|| operate(operation, a, b)), expected)),
            4 => values.push((parallel::map(2, |_| operate(operation, a, b))[1], expected)),
            5 => {
                let _paused = pause();
                values.push((operate(operation, a, b), Dual::constant(expected.value())));
            }
            6..9 => positions.push((tape.position(), values.len())),
            9 => {
                positions.truncate(positions.len().saturating_sub(random.below(3)).max(1));
                let &(position, kept) = positions.last().unwrap();
                tape.rewind(position).unwrap();
                values[kept..].iter_mut().for_each(|(_, stale)| *stale = Dual::constant(stale.value()));
            }
            10 => drop(tape.gradient(a).unwrap()),
            _ => values.push((operate(operation, a, b), expected)),
        }
    }
    let (y, expected) =
        values.iter().fold((Real::constant(0.0), Dual::constant(0.0)), |sum, it| (sum.0 + it.0, sum.1 + it.1));
    let directions = 1 + random.below(3);
    tape.set_directions(directions);
    tape.seed_direction(directions - 1, &y, &1.0).unwrap();
    positions.push((tape.position(), 0));
    positions.windows(2).rev().for_each(|range| tape.sweep_between(range[0].0, range[1].0).unwrap());
    assert_eq!(y.value(), expected.value(), "seed {seed}");
    for (found, expected) in
        tape.adjoint_direction(directions - 1, &inputs).unwrap().into_iter().zip(expected.tangents())
    {
        assert!((found - expected).abs() <= 1e-11 * (1.0 + expected.abs()), "seed {seed}: {found} != {expected}");
    }
}

#[test]
fn adjoints_agree_with_tangents() {
    (0..200).for_each(run);
}
