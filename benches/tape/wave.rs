//! A 3-D acoustic wave of fourth order, and the gradient of its misfit at a plane of receivers by the velocity.

use ampi::checkpoint::{Checkpointed, Simulation};
use ampi::{Arithmetic, Communicator, Field, Grid, Kernel, Layout, Result, Scalar, Stencil};

use crate::workload::{Level, Outcome, Workload, call};

const SIDE: usize = 64;
const HALO: usize = 2;
const PADDED: usize = SIDE + 2 * HALO;
const STEPS: usize = 100;
const SNAPSHOTS: usize = 20;
const COURANT: f64 = 0.2;

/// The centre, the six nearest points and the six next ones.
#[rustfmt::skip]
const STAR: [[isize; 3]; 13] = [
    [0, 0, 0],
    [0, 0, -1], [0, 0, 1], [0, -1, 0], [0, 1, 0], [-1, 0, 0], [1, 0, 0],
    [0, 0, -2], [0, 0, 2], [0, -2, 0], [0, 2, 0], [-2, 0, 0], [2, 0, 0],
];

/// The next pressure at a point.
struct Leap;

impl Kernel for Leap {
    /// The star of pressures, the velocity and the damping, and then the pressure a step before.
    type Input<A: Arithmetic> = (([[A; 1]; 13], [A; 1], [A; 1]), [A; 1]);
    type Output<A: Arithmetic> = [A; 1];

    #[inline(always)]
    fn evaluate<A: Arithmetic>(&self, ((u, [velocity], [damping]), [before]): Self::Input<A>) -> [A; 1] {
        let near = u[1][0] + u[2][0] + u[3][0] + u[4][0] + u[5][0] + u[6][0];
        let far = u[7][0] + u[8][0] + u[9][0] + u[10][0] + u[11][0] + u[12][0];
        let laplacian = near * (4.0 / 3.0) - far * (1.0 / 12.0) - u[0][0] * 7.5;
        let push = velocity * velocity * (COURANT * COURANT) * laplacian;
        [u[0][0] + (u[0][0] - before) * (-damping + 1.0) + push]
    }
}

fn ricker(step: usize) -> f64 {
    let t = (step as f64 - 25.0) / 10.0;
    (1.0 - 2.0 * t * t) * (-t * t).exp()
}

pub struct Wave {
    inside: Grid<3>,
    star: Stencil<13>,
    damping: Vec<[f64; 1]>,
    source: usize,
    receivers: Layout,
}

/// The last two pressures, and the misfit so far.
type State<T> = (Field<T, 1>, Field<T, 1>, T);

impl Wave {
    pub fn new() -> Result<Self> {
        let inside = Grid::new([PADDED; 3]).interior(HALO);
        let depth = |i: usize| (3.0 - (i - HALO).min(SIDE + HALO - 1 - i) as f64).max(0.0);
        let damping = inside.points().map(|point| [0.01 * point.map(depth).iter().map(|d| d * d).sum::<f64>()]);
        let is_receiver = |&[i, j, k]: &[usize; 3]| i % 3 == 0 && j % 3 == 0 && k == 20;
        Ok(Self {
            star: inside.stencil(STAR)?,
            damping: damping.collect(),
            source: inside.row([30, 32, 5]).expect("it is inside"),
            receivers: Layout::indexed(inside.points().filter(is_receiver).filter_map(|point| inside.row(point))),
            inside,
        })
    }

    fn at_rest<T: Scalar>() -> State<T> {
        (Field::zeros(PADDED.pow(3)), Field::zeros(PADDED.pow(3)), T::zero())
    }

    /// The velocity, and the damping.
    fn medium<T: Scalar>(&self, velocity: Field<T, 1>) -> [Field<T, 1>; 2] {
        [velocity, Field::constant(&self.damping)]
    }

    fn advance<T: Scalar>(
        &self,
        step: usize,
        (mut next, now, misfit): State<T>,
        medium: &[Field<T, 1>; 2],
    ) -> Result<State<T>> {
        let arguments = (now.read(&self.star), medium[0].read(..), medium[1].read(..));
        Leap.for_each_in_place(arguments, next.write(&self.inside))?;
        next.add(self.source, &[[T::constant(ricker(step))]])?;
        let heard = next.get(&self.receivers)?;
        Ok((now, next, misfit + energy(heard.into_iter())))
    }
}

impl<T: Scalar> Simulation<T> for Wave {
    type State = State<T>;
    type Parameters = [Field<T, 1>; 2];

    fn step(&self, _: &Communicator, step: usize, state: State<T>, medium: &[Field<T, 1>; 2]) -> Result<State<T>> {
        self.advance(step, state, medium)
    }
}

/// The receivers should have heard nothing.
#[inline(always)]
fn energy<T: Scalar>(heard: impl Iterator<Item = [T; 1]>) -> T {
    heard.map(|[u]| u * u).sum::<T>() * 0.5
}

impl Workload<1, 1> for Wave {
    const LEVELS: &[Level] = &[Level::Loop, Level::Checkpointed];

    fn start(&self) -> [Vec<[f64; 1]>; 1] {
        let ball = |point: [usize; 3]| point.map(|i| (i as f64 / PADDED as f64 - 0.5).powi(2)).iter().sum::<f64>();
        [self.inside.points().map(|point| [1.5 + 0.3 * (-30.0 * ball(point)).exp()]).collect()]
    }

    /// Two arrays take turns, and each step overwrites the older one.
    #[inline(always)]
    fn objective<T: Scalar, const KERNELS: bool>(&self, [velocity]: [Vec<[T; 1]>; 1]) -> T {
        let [mut before, mut now] = [(); 2].map(|()| vec![[T::zero()]; PADDED.pow(3)]);
        let mut misfit = T::zero();
        for step in 0..STEPS {
            let lines = velocity.as_chunks::<SIDE>().0.iter().zip(self.damping.as_chunks::<SIDE>().0);
            for (line, (velocity, damping)) in lines.enumerate() {
                let first = ((line / SIDE + HALO) * PADDED + line % SIDE + HALO) * PADDED + HALO;
                let around = &now[first - HALO * PADDED * PADDED..][..2 * HALO * PADDED * PADDED + SIDE];
                leap_along::<T, KERNELS>(&mut before[first..][..SIDE], around, velocity, damping);
            }
            before[self.source][0] += ricker(step);
            misfit += energy(self.receivers.positions().iter().map(|&row| before[row]));
            std::mem::swap(&mut before, &mut now);
        }
        misfit
    }

    /// Its tape is that of the whole recording, in which the loop is one entry with its snapshots.
    fn checkpointed(&self, world: &Communicator, [velocity]: &[Vec<[f64; 1]>; 1]) -> Result<Outcome<1>> {
        world.scope(|world| {
            let recording = world.record()?;
            let medium = self.medium(recording.input(&Field::constant(velocity)));
            let (.., misfit) = Checkpointed::new(self, SNAPSHOTS).run(world, STEPS, Self::at_rest(), &medium)?;
            let tape_bytes = recording.statistics().bytes;
            let gradient = vec![recording.gradient_of_sum(misfit)?.of(&medium[0])?.to_vec()];
            Ok(Outcome { objective: misfit.value(), gradient, tape_bytes })
        })
    }

    fn objective_by_loops<T: Scalar>(&self, [velocity]: [Field<T, 1>; 1]) -> Result<T> {
        let medium = self.medium(velocity);
        Ok((0..STEPS).try_fold(Self::at_rest(), |state, step| self.advance(step, state, &medium))?.2)
    }
}

/// All lengths and offsets are constants, so the loop has no bounds checks and runs in SIMD lanes.
#[inline(always)]
fn leap_along<T: Scalar, const KERNELS: bool>(
    line: &mut [[T; 1]],
    around: &[[T; 1]],
    velocity: &[[T; 1]; SIDE],
    damping: &[[f64; 1]; SIDE],
) {
    const ROW: isize = PADDED as isize;
    for k in 0..SIDE {
        let mut star = [[T::zero()]; 13];
        for (u, [x, y, z]) in star.iter_mut().zip(STAR) {
            *u = around[k + (((x + HALO as isize) * ROW + y) * ROW + z) as usize];
        }
        line[k] = call::<_, T, KERNELS>(&Leap, ((star, velocity[k], [T::constant(damping[k][0])]), line[k]));
    }
}
