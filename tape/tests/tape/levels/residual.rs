//! A limited second-order residual on an irregular mesh: gradients at the points, then reconstructed fluxes.

use ampi_tape::{Arithmetic, Dual, Field, Kernel, Map, Real, Scalar, Tape};

use super::{assert_close, noise};

/// What an edge adds to the gradients, by x and y, of both unknowns at its ends.
struct Slopes;

impl Kernel for Slopes {
    type Input<A: Arithmetic> = ([[A; 2]; 2], [A; 2]);
    type Output<A: Arithmetic> = [[A; 4]; 2];

    fn evaluate<A: Arithmetic>(&self, ([left, right], [dx, dy]): Self::Input<A>) -> Self::Output<A> {
        let [a, b] = [0, 1].map(|k| (right[k] - left[k]) / (dx * dx + dy * dy) * 0.25);
        [[a * dx, a * dy, b * dx, b * dy]; 2]
    }
}

/// A Rusanov flux between states reconstructed with van Albada's limiter and minmod.
struct Flux;

impl Kernel for Flux {
    type Input<A: Arithmetic> = ([[A; 2]; 2], [[A; 4]; 2], [A; 2], [A; 1]);
    type Output<A: Arithmetic> = ([[A; 2]; 2], [A; 1]);

    fn evaluate<A: Arithmetic>(&self, (states, slopes, [dx, dy], [gravity]): Self::Input<A>) -> Self::Output<A> {
        let zero = A::constant(0.0);
        let albada = |a: A, b: A| A::select((a * b).greater(zero), a * b * (a + b) / (a * a + b * b), zero);
        let minmod = |a: A, b: A| a.min(b).max(zero) + a.max(b).min(zero);
        let [[h0, m0], [h1, m1]] = [(0, 0.5), (1, -0.5)].map(|(side, reach)| {
            let ([h, m], [hx, hy, mx, my]): ([A; 2], [A; 4]) = (states[side], slopes[side]);
            let h = h + albada(hx * dx + hy * dy, states[1][0] - states[0][0]) * reach;
            [h, m + minmod(mx * dx + my * dy, states[1][1] - states[0][1]) * reach]
        });
        let speed = ((m0 / h0).abs() + (gravity * h0).sqrt()).max((m1 / h1).abs() + (gravity * h1).sqrt());
        let momentum = |h: A, m: A| m * m / h + gravity * h.powi(2) * 0.5;
        let flux = [m0 + m1 - speed * (h1 - h0), momentum(h0, m0) + momentum(h1, m1) - speed * (m1 - m0)];
        ([flux, [-flux[0], -flux[1]]], [speed * dx.hypot(dy)])
    }
}

/// Its first edges form a chain, whose rows follow each other, and the others join random points.
struct Mesh {
    points: usize,
    edges: Vec<[usize; 2]>,
}

#[derive(Clone, Copy)]
enum Level {
    Operators,
    Kernel,
    Loop,
    ParallelLoop,
}

impl Mesh {
    fn new(points: usize) -> Self {
        let chain = (1..points).map(|point| [point - 1, point]);
        let others = (0..points).map(|point| [point, (point + 1 + (noise(point) * 50.0) as usize) % points]);
        Self { points, edges: chain.chain(others).collect() }
    }

    /// The states, the edges' vectors and gravity, in a row.
    fn unknowns(&self) -> Vec<f64> {
        let states = (0..self.points).flat_map(|point| [1.0 + noise(2 * point), noise(2 * point + 1) - 0.5]);
        states.chain((0..2 * self.edges.len()).map(|k| 0.2 + noise(7 * k))).chain([9.8]).collect()
    }

    /// The residual of each point, and the total of the wave speeds.
    fn residual<T: Scalar>(&self, level: Level, unknowns: &[T]) -> Vec<T> {
        let (rows, &[gravity]) = unknowns.as_chunks::<2>() else { unreachable!() };
        let (states, vectors) = rows.split_at(self.points);
        let (residual, total) = match level {
            Level::Operators | Level::Kernel => self.by_edges(level, states, vectors, gravity),
            _ => self.by_loops(level, &Field::new(states), &Field::new(vectors), &Field::new(&[[gravity]])),
        };
        residual.into_iter().flatten().chain([total]).collect()
    }

    fn by_edges<T: Scalar>(&self, level: Level, q: &[[T; 2]], vectors: &[[T; 2]], gravity: T) -> (Vec<[T; 2]>, T) {
        fn call<K: Kernel, T: Scalar>(kernel: K, level: Level, input: K::Input<T>) -> K::Output<T> {
            if let Level::Kernel = level { kernel.at(input) } else { kernel.evaluate(input) }
        }
        fn add<T: Scalar, const W: usize>(rows: &mut [[T; W]], ends: [usize; 2], terms: [[T; W]; 2]) {
            (0..2).for_each(|side| (0..W).for_each(|k| rows[ends[side]][k] += terms[side][k]));
        }
        let (mut slopes, mut residual) = (vec![[T::zero(); 4]; self.points], vec![[T::zero(); 2]; self.points]);
        let mut total = T::zero();
        for (&ends, &vector) in self.edges.iter().zip(vectors) {
            add(&mut slopes, ends, call::<_, T>(Slopes, level, (ends.map(|end| q[end]), vector)));
        }
        for (&ends, &vector) in self.edges.iter().zip(vectors) {
            let input = (ends.map(|end| q[end]), ends.map(|end| slopes[end]), vector, [gravity]);
            let (fluxes, [speed]) = call::<_, T>(Flux, level, input);
            add(&mut residual, ends, fluxes);
            total += speed;
        }
        (residual, total)
    }

    fn by_loops<T: Scalar>(
        &self,
        level: Level,
        q: &Field<T, 2>,
        vectors: &Field<T, 2>,
        gravity: &Field<T, 1>,
    ) -> (Vec<[T; 2]>, T) {
        let edges = Map::new(self.edges.iter().copied());
        let (mut slopes, mut residual, mut total) =
            (Field::zeros(self.points), Field::zeros(self.points), Field::zeros(1));
        macro_rules! run {
            ($method:ident) => {{
                Slopes.$method((q.read(&edges), vectors.read(..)), slopes.increment(&edges)).unwrap();
                let arguments = (q.read(&edges), slopes.read(&edges), vectors.read(..), gravity.read(0));
                Flux.$method(arguments, (residual.increment(&edges), total.increment(0))).unwrap();
            }};
        }
        if let Level::Loop = level {
            run!(for_each)
        } else {
            run!(par_for_each)
        }
        (residual.to_vec(), total.to_vec()[0][0])
    }

    /// The values, and the gradients of several weighted sums by the unknowns that are `active`, from one sweep.
    fn gradients(&self, level: Level, directions: usize, active: impl Fn(usize) -> bool) -> (Vec<f64>, Vec<f64>) {
        let tape = Tape::new();
        let input = |(k, x): (usize, &f64)| if active(k) { tape.input(x) } else { Real::constant(*x) };
        let unknowns: Vec<_> = self.unknowns().iter().enumerate().map(input).collect();
        let residual = self.residual(level, &unknowns);
        tape.set_directions(directions);
        for direction in 0..directions {
            tape.seed_direction(direction, &residual, &weights(residual.len(), direction)).unwrap();
        }
        tape.sweep().unwrap();
        let gradients = (0..directions).flat_map(|direction| tape.adjoint_direction(direction, &unknowns).unwrap());
        (residual.iter().map(|x| x.value()).collect(), gradients.collect())
    }
}

fn weights(count: usize, variant: usize) -> Vec<f64> {
    (0..count).map(|k| noise(3 * k + variant) - 0.5).collect()
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

#[test]
fn all_levels_give_the_same_values_and_gradients() {
    let mesh = Mesh::new(101);
    let plain = mesh.residual(Level::Operators, &mesh.unknowns());
    let choices: [&dyn Fn(usize) -> bool; 4] = [&|_| true, &|k| k < 202, &|k| k % 3 == 0, &|k| k == 604];
    for (active, directions) in choices.into_iter().zip([1, 3, 2, 1]) {
        let (_, expected) = mesh.gradients(Level::Operators, directions, active);
        assert!(dot(&expected, &expected) > 1.0);
        for level in [Level::Kernel, Level::Loop, Level::ParallelLoop] {
            let (values, gradients) = mesh.gradients(level, directions, active);
            assert_eq!(values, plain);
            assert_eq!(mesh.residual(level, &mesh.unknowns()), plain);
            assert_close(&gradients, &expected, 1e-12);
        }
    }
}

#[test]
fn the_gradient_agrees_with_tangents_and_differences() {
    let mesh = Mesh::new(70);
    let (unknowns, (values, gradient)) = (mesh.unknowns(), mesh.gradients(Level::Loop, 1, |_| true));
    let (weights, direction) = (weights(values.len(), 0), weights(unknowns.len(), 1));
    let duals: Vec<_> = unknowns.iter().zip(&direction).map(|(&x, &dx)| Dual::new(x, [dx])).collect();
    let tangents: Vec<_> = mesh.residual(Level::Loop, &duals).into_iter().map(Dual::tangent).collect();
    assert_close(&[dot(&gradient, &direction)], &[dot(&tangents, &weights)], 1e-12);

    let at = |step: f64| {
        let moved: Vec<_> = unknowns.iter().zip(&direction).map(|(x, dx)| x + step * dx).collect();
        dot(&mesh.residual(Level::Operators, &moved), &weights)
    };
    assert_close(&[dot(&gradient, &direction)], &[(at(1e-7) - at(-1e-7)) / 2e-7], 1e-6);
}

#[test]
fn second_order_vector_sweeps_agree_with_the_operators() {
    let mesh = Mesh::new(70);
    let products = |level| {
        let tape = Tape::new();
        let duals: Vec<_> = mesh.unknowns().into_iter().enumerate().map(|(k, x)| Dual::new(x, [noise(k)])).collect();
        let unknowns = tape.input(&duals);
        let residual = mesh.residual(level, &unknowns);
        tape.set_directions(2);
        for direction in 0..2 {
            let seeds: Vec<Dual> = weights(residual.len(), direction).into_iter().map(Dual::constant).collect();
            tape.seed_direction(direction, &residual, &seeds).unwrap();
        }
        tape.sweep().unwrap();
        let adjoints = (0..2).flat_map(|direction| tape.adjoint_direction(direction, &unknowns).unwrap());
        adjoints.flat_map(|adjoint| [adjoint.value(), adjoint.tangent()]).collect::<Vec<_>>()
    };
    for level in [Level::Kernel, Level::Loop, Level::ParallelLoop] {
        assert_close(&products(level), &products(Level::Operators), 1e-10);
    }
}

#[test]
fn threads_do_not_change_a_bit() {
    let mesh = Mesh::new(17_000);
    let expected = mesh.gradients(Level::Loop, 1, |k| k < 34_000);
    for threads in [1, 3] {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        assert!(pool.install(|| mesh.gradients(Level::ParallelLoop, 1, |k| k < 34_000)) == expected);
    }
}
