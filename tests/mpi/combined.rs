//! Drivers inside each other, on groups of ranks, and on fields that are empty, shared or have ghost rows.

use ampi::checkpoint::{Checkpointed, Simulation};
use ampi::fixed_point::FixedPoint;
use ampi::function::{self, Function};
use ampi::sparse::Pattern;
use ampi::testing::on_ranks;
use ampi::{
    Arithmetic, Communicator, Dimension, Distributed, Dual, Equations, Error, Field, Grid, Halo, Kernel, Result,
    Scalar, Sum,
};
use approx::assert_relative_eq;

type Column<T> = Field<T, 1>;

struct Growth;

impl<T: Scalar> Simulation<T> for Growth {
    type State = T;
    type Parameters = T;

    fn step(&self, group: &Communicator, _: usize, u: T, rate: &T) -> Result<T> {
        Ok(group.all_reduce(u, Sum)? / group.size() as f64 * *rate)
    }
}

#[test]
fn each_group_runs_until_its_own_condition_holds_on_any_scalar() {
    fn grown<T: Scalar>(group: &Communicator, limit: f64, rate: T) -> Result<T> {
        Checkpointed::new(Box::new(Growth), 2).run_until(group, |_, &u: &f64| Ok(u > limit), T::one(), &rate)
    }

    on_ranks(4, |world| {
        // The groups take 3 and 6 steps, so the objective is 2 r³ + 2 r⁶.
        let (group, limit) = (world.split(Some(world.rank() / 2), 0)?.unwrap(), [7.0, 60.0][world.rank() / 2]);
        assert_eq!(grown(&group, limit, Dual::variable(2.0))?.tangent(), [12.0, 192.0][world.rank() / 2]);
        let recording = world.record_with::<Dual>()?;
        let rate = recording.replicated_input(&Dual::variable(2.0));
        let slope = recording.gradient_of_sum(grown(&group, limit, rate)?)?.of(&rate)?;
        assert_eq!((slope.value(), slope.tangent()), (408.0, 984.0));
        Ok(())
    });
}

/// Its new state has a field twice, a parameter itself, and a constant.
#[derive(Clone, Copy)]
struct Shuffling {
    inner_steps: usize,
    has_inner_checkpoints: bool,
}

impl<T: Scalar> Simulation<T> for Shuffling {
    type State = [Column<T>; 4];
    type Parameters = [Column<T>; 2];

    fn step(
        &self,
        world: &Communicator,
        index: usize,
        state: Self::State,
        p: &Self::Parameters,
    ) -> Result<Self::State> {
        let [mut a, b, c, d] = state;
        a.add_scaled(world.all_reduce(b.dot(.., &c)? + d.dot(.., &p[1])?, Sum)?.sin(), &p[0])?;
        let state = [a.clone(), a, p[index % 2].clone(), Field::constant(&vec![[0.5]; b.len()])];
        let inner = Self { inner_steps: 0, ..*self };
        match self.has_inner_checkpoints && self.inner_steps > 0 {
            true => Checkpointed::new(inner, 2).run(world, self.inner_steps, state, p),
            false => (0..self.inner_steps).try_fold(state, |state, index| inner.step(world, index, state, p)),
        }
    }
}

fn wave(len: usize) -> Column<f64> {
    Field::constant(&(0..len).map(|row| [0.3 * (row as f64 + 1.0).cos()]).collect::<Vec<_>>())
}

#[test]
fn fields_may_be_empty_or_occur_twice_in_nested_loops() {
    on_ranks(3, |world| {
        let recording = world.record()?;
        let x = recording.input(&wave(2 * world.rank()));
        let (first, p) = ([(); 4].map(|()| x.clone()), [x.clone(), x.clone()]);
        let plain = Shuffling { inner_steps: 3, has_inner_checkpoints: false };
        let taped = (0..4).try_fold(first.clone(), |state, index| plain.step(world, index, state, &p))?;
        let last = Checkpointed::new(Shuffling { has_inner_checkpoints: true, ..plain }, 2).run(world, 4, first, &p)?;
        let objective = |[a, b, c, d]: [Column<_>; 4]| Ok::<_, Error>(a.dot(.., &b)? + c.dot(.., &d)?);
        let gradient = recording.gradients_of_sums(&[objective(last)?, objective(taped)?])?;
        let [found, expected] = [0, 1].map(|direction| gradient.of_direction(direction, &x).unwrap().to_vec().concat());
        assert_relative_eq!(found[..], expected, max_relative = 1e-10);
        assert!(expected.len() == 2 * world.rank() && expected.iter().all(|&slope| slope != 0.0));
        Ok(())
    });
}

struct Relaxation;

impl Kernel for Relaxation {
    type Input<A: Arithmetic> = ([[A; 1]; 3], [A; 1]);
    type Output<A: Arithmetic> = [A; 1];

    fn evaluate<A: Arithmetic>(&self, ([[left], [u], [right]], [source]): Self::Input<A>) -> [A; 1] {
        [u - (left * 0.2 + right * 0.1).sin() - source]
    }
}

const POINTS: usize = 3;

/// A chain of points with a ghost row at each end of a rank's part. The equation of a ghost row says that it is zero.
#[derive(Clone)]
struct Chain(Grid<1>, Halo);

impl<T: Scalar> Equations<T> for Chain {
    type State = Column<T>;
    type Parameters = Column<T>;

    fn evaluate(&self, _: &Communicator, u: &Column<T>, source: &Column<T>) -> Result<Column<T>> {
        let (Self(own, halo), mut residual, mut u) = (self, u.clone(), u.clone());
        halo.exchange(&mut u)?;
        Relaxation.for_each((u.read(&own.stencil([[-1], [0], [1]])?), source.read(..)), residual.write(own))?;
        Ok(residual)
    }
}

impl<T: Scalar> Function<T> for Chain {
    fn evaluate(&self, world: &Communicator, x: &Distributed<T>) -> Result<Distributed<T>> {
        let (source, mut u) = (Field::new(x.local.as_chunks().0), Field::zeros(POINTS + 2));
        for _ in 0..32 {
            u.add_scaled(-1.0, &Equations::evaluate(self, world, &u, &ampi::values(&source))?)?;
        }
        let u = FixedPoint::of_residual().solution(world, self.clone(), &u, &source)?;
        Ok(Distributed::local([u.dot(&self.0, &u)?]))
    }
}

#[test]
fn a_state_with_ghost_rows_gives_its_gradient_and_its_hessian() {
    on_ranks(3, |world| {
        let (ranks, own) = (world.cartesian(&[Dimension::bounded(3)])?.unwrap(), Grid::new([POINTS + 2]).interior(1));
        let chain = Chain(own.clone(), Halo::around(&ranks, &own, 1)?);
        let at = |shift: f64| {
            let source = |index: usize| 0.5 + 0.1 * index as f64 + if index == 2 { shift } else { 0.0 };
            Distributed::local((POINTS * world.rank()..).take(POINTS).map(source).collect::<Vec<_>>())
        };
        let (gradient, hessian) = Pattern::new(world).hessian(&chain, &at(0.0))?;
        let [above, below] = [1e-4, -1e-4].map(|shift| function::gradient(world, &chain, &at(shift)).unwrap());
        if world.rank() == 0 {
            assert_relative_eq!(gradient.local[2], (above.0 - below.0) / 2e-4, max_relative = 1e-7);
        }
        let differences = above.1.local.iter().zip(&below.1.local).map(|(above, below)| (above - below) / 2e-4);
        let column: Vec<_> = hessian.entries().filter(|entry| entry.1 == 2).map(|entry| entry.2).collect();
        assert_relative_eq!(column[..], differences.collect::<Vec<_>>(), epsilon = 1e-5);
        Ok(())
    });
}

/// With `true`, it fails when it is recorded.
struct Fragile(bool);

impl<T: Scalar> Simulation<T> for Fragile {
    type State = T;
    type Parameters = T;

    fn step(&self, group: &Communicator, index: usize, u: T, rate: &T) -> Result<T> {
        let next = Growth.step(group, index, u, rate)?;
        if self.0 && size_of::<T>() > size_of::<f64>() { Err(Error::other("the step broke")) } else { Ok(next) }
    }
}

#[test]
fn a_failure_in_one_groups_loop_fails_the_sweep_of_all() {
    on_ranks(3, |world| {
        let (group, recording) = (world.split(Some(world.rank().min(1)), 0)?.unwrap(), world.record()?);
        let rate = recording.replicated_input(&2.0);
        let mut share = world.all_reduce(rate, Sum)?;
        if world.rank() > 0 {
            share = Checkpointed::new(Fragile(world.rank() == 2), 2).run(&group, 3, share, &rate)?;
        }
        let error = recording.gradient_of_sum(share).unwrap_err();
        assert!(error.to_string().contains("the step broke"), "{error}");
        Ok(())
    });
}
