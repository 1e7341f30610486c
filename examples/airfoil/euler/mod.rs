//! The discrete steady Euler equations, written once for every scalar.
//!
//! Finite volumes on the median dual, with the unknowns at the mesh's points.

pub mod boundary;
mod edges;
pub mod gas;
mod jst;
mod metrics;
pub mod roe;

use std::array::from_fn;

use ampi::{Element, Field, Kernel, Result, Scalar, Sum};
use serde::{Deserialize, Serialize};

use crate::domain::Domain;
use edges::Edges;
use gas::{GAMMA, Gas, State, dot};
use metrics::Normals;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Scheme {
    /// Roe's upwind flux, first order
    Roe,
    /// Jameson, Schmidt and Turkel's central flux, second order
    Jst,
}

/// The free stream, whose density and pressure are 1.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stream<T> {
    pub mach: T,
    /// The angle of attack, in degrees.
    pub aoa: T,
}

impl<T: Scalar> Stream<T> {
    fn direction(&self) -> [T; 2] {
        let (sin, cos) = self.aoa.to_radians().sin_cos();
        [cos, sin]
    }

    pub fn velocity(&self) -> [T; 2] {
        self.direction().map(|component| component * self.mach * GAMMA.sqrt())
    }

    pub fn pressure_coefficient(&self, state: State<T>) -> T {
        (Gas::of(state).pressure - 1.0) / (self.mach * self.mach * (GAMMA / 2.0))
    }
}

/// The coefficients of lift and drag, for a reference length of 1.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, Element)]
pub struct Forces<T> {
    pub cl: T,
    pub cd: T,
}

/// All that determines a flow: the mesh, the scheme and the free stream.
#[derive(Clone)]
pub struct Case<'a> {
    pub domain: &'a Domain<'a>,
    pub scheme: Scheme,
    pub stream: Stream<f64>,
    /// The coordinates of the own points.
    pub points: Vec<[f64; 2]>,
}

impl<'a> Case<'a> {
    /// The equations, with the free stream and the coordinates as constants.
    pub fn equations<T: Scalar>(&self) -> Result<Euler<'a, T>> {
        let points: Vec<_> = self.points.iter().map(|point| point.map(T::constant)).collect();
        let stream = Stream { mach: T::constant(self.stream.mach), aoa: T::constant(self.stream.aoa) };
        Euler::new(self.domain, self.scheme, stream, &points)
    }
}

pub struct Euler<'a, T: Scalar> {
    pub domain: &'a Domain<'a>,
    pub scheme: Scheme,
    pub stream: Stream<T>,
    pub normals: Normals<T>,
    edges: Edges<'a, T>,
    /// `None` with Roe's scheme.
    jst: Option<jst::Weights<T>>,
}

impl<'a, T: Scalar> Euler<'a, T> {
    pub fn new(domain: &'a Domain, scheme: Scheme, stream: Stream<T>, points: &[[T; 2]]) -> Result<Self> {
        let normals = Normals::new(domain, points)?;
        let jst = (scheme == Scheme::Jst).then(|| jst::Weights::new(domain, &normals));
        Ok(Self { domain, scheme, stream, edges: Edges::new(domain, &normals), normals, jst })
    }

    /// The net flux out of each own point's volume, which is zero in a steady flow.
    pub fn residual(&self, state: &[State<T>]) -> Result<Vec<State<T>>> {
        let [mut field, mut balance] = [(); 2].map(|()| Field::zeros(self.domain.mesh.points.len()));
        field.set(0..state.len(), state)?;
        match &self.jst {
            Some(weights) => jst::add_fluxes(&self.edges, weights, &field, &mut balance)?,
            None => self.edges.visit(&mut field, |_, edges, state| {
                roe::Flux.for_each((state.read(&edges.ends), edges.normals.read(..)), balance.increment(&edges.ends))
            })?,
        }
        let mut residual = balance.get(0..state.len())?;
        let stream = self.stream.velocity();
        for (&point, &normal) in self.domain.farfield.iter().zip(&self.normals.farfield) {
            let flux = boundary::farfield(Gas::of(state[point]), stream, normal);
            residual[point] = from_fn(|k| residual[point][k] + flux[k]);
        }
        for (&point, &normal) in self.domain.wall.iter().zip(&self.normals.wall) {
            residual[point] = boundary::wall(state[point], residual[point], normal);
        }

        Ok(residual)
    }

    /// Lift and drag of the whole wall. Every rank gets them.
    pub fn forces(&self, state: &[State<T>]) -> Result<Forces<T>> {
        let mut share = [T::zero(); 2];
        for (&point, normal) in self.domain.wall.iter().zip(&self.normals.wall) {
            let coefficient = self.stream.pressure_coefficient(state[point]);
            share = from_fn(|axis| share[axis] + coefficient * normal[axis]);
        }
        let force = self.domain.world.all_reduce(share, Sum)?;
        let [cos, sin] = self.stream.direction();
        Ok(Forces { cl: dot(force, [-sin, cos]), cd: dot(force, [cos, sin]) })
    }
}
