//! Acoustic waves of fourth order, on a grid that is cut up among the ranks.

use std::array::from_fn;
use std::rc::Rc;

use ampi::checkpoint::Simulation;
use ampi::{Arithmetic, Cartesian, Communicator, Dimension, Field, Grid, Halo, Kernel, Result, Scalar, Stencil};

use crate::plain::observe;
use crate::survey::{Point, SPACING, Survey, TIME_STEP, pulse};

/// The centre, the four nearest points, and the four next ones.
const STAR: [[isize; 2]; 9] = [[0, 0], [0, -1], [0, 1], [-1, 0], [1, 0], [0, -2], [0, 2], [-2, 0], [2, 0]];
const LAYERS: usize = 2;

/// The next pressure at a point.
struct Leap;

impl Kernel for Leap {
    /// The star of pressures, the speed and the damping, and then the pressure a step before.
    type Input<A: Arithmetic> = (([[A; 1]; 9], [A; 1], [A; 1]), [A; 1]);
    type Output<A: Arithmetic> = [A; 1];

    #[inline(always)]
    fn evaluate<A: Arithmetic>(&self, ((star, [speed], [damping]), [before]): Self::Input<A>) -> [A; 1] {
        let u = star.as_flattened();
        let laplacian =
            (u[1] + u[2] + u[3] + u[4]) * (4.0 / 3.0) - (u[5] + u[6] + u[7] + u[8]) * (1.0 / 12.0) - u[0] * 5.0;
        [u[0] + (u[0] - before) * (-damping + 1.0) + (speed * (TIME_STEP / SPACING)).powi(2) * laplacian]
    }
}

/// This rank's box of the grid.
pub struct Block {
    /// Its points in the whole grid, on which the medium is given.
    global: Grid<2>,
    /// The same points inside their halo, where the pressures are.
    own: Grid<2>,
    star: Stencil<9>,
    halo: Halo,
}

impl Block {
    pub fn new(world: &Communicator, side: usize) -> Result<Self> {
        let counts = Cartesian::balanced_sizes(world.size(), 2)?;
        let ranks = world.cartesian(&[0, 1].map(|axis| Dimension::bounded(counts[axis])))?.expect("it has all ranks");
        let at = ranks.coordinates();
        let ranges = from_fn(|axis| at[axis] * side / counts[axis]..(at[axis] + 1) * side / counts[axis]);
        let own = Grid::new(ranges.clone().map(|range| range.len() + 2 * LAYERS)).interior(LAYERS);
        let (global, halo) = (Grid::new([side; 2]).within(ranges)?, Halo::across_faces(&ranks, &own, LAYERS)?);
        Ok(Self { global, star: own.stencil(STAR)?, own, halo })
    }

    /// The row of the pressures at a point of the whole grid, if this rank has it.
    fn row(&self, point: Point) -> Option<usize> {
        let corner = self.global.ranges().map(|range| range.start);
        self.own.row(from_fn(|axis| (point[axis] + LAYERS).wrapping_sub(corner[axis])))
    }
}

/// The waves from one source.
pub struct Shot {
    block: Rc<Block>,
    source: Option<usize>,
    receivers: Vec<usize>,
    /// What this rank's receivers have recorded after each step.
    observed: Vec<Vec<f64>>,
}

impl Shot {
    pub fn new(block: &Rc<Block>, survey: &Survey, source: Point) -> Self {
        let own = survey.receivers().enumerate().filter_map(|(number, at)| Some((number, block.row(at)?)));
        let (numbers, receivers): (Vec<_>, _) = own.unzip();
        let observed =
            observe(survey, source).iter().map(|all| numbers.iter().map(|&number| all[number]).collect()).collect();
        Self { block: block.clone(), source: block.row(source), receivers, observed }
    }

    pub fn at_rest<T: Scalar>(&self) -> <Self as Simulation<T>>::State {
        let points = self.block.own.sizes().iter().product();
        (Field::zeros(points), Field::zeros(points), T::zero())
    }
}

impl<T: Scalar> Simulation<T> for Shot {
    /// The last two pressures, and this rank's share of the misfit so far.
    type State = (Field<T, 1>, Field<T, 1>, T);
    /// The speed and the damping.
    type Parameters = [Field<T, 1>; 2];

    fn step(
        &self,
        _: &Communicator,
        step: usize,
        state: Self::State,
        medium: &Self::Parameters,
    ) -> Result<Self::State> {
        let ((mut next, now, misfit), Block { global, own, star, halo }) = (state, &*self.block);
        Leap.for_each_in_place((now.read(star), medium[0].read(global), medium[1].read(global)), next.write(own))?;
        if let Some(source) = self.source {
            next.add(source, &[[Scalar::constant(pulse(step))]])?;
        }
        halo.exchange(&mut next)?;
        let errors = next.get(&self.receivers)?.into_iter().zip(&self.observed[step]).map(|([u], &seen)| u - seen);
        Ok((now, next, misfit + errors.map(|error| error * error).sum::<T>()))
    }
}
