//! The perfect gas.

use ampi::Arithmetic;

pub const GAMMA: f64 = 1.4;

/// Density, two components of momentum, and total energy, all per volume.
pub type State<T> = [T; 4];

#[derive(Clone, Copy)]
pub struct Gas<T> {
    pub density: T,
    pub velocity: [T; 2],
    pub pressure: T,
    /// Total enthalpy per mass.
    pub enthalpy: T,
}

#[inline(always)]
pub fn dot<T: Arithmetic>(a: [T; 2], b: [T; 2]) -> T {
    a[0] * b[0] + a[1] * b[1]
}

/// The length of a vector, and its direction.
#[inline(always)]
pub fn polar<T: Arithmetic>(vector: [T; 2]) -> (T, [T; 2]) {
    let length = dot(vector, vector).sqrt();
    let scale = length.recip();
    (length, [vector[0] * scale, vector[1] * scale])
}

impl<T: Arithmetic> Gas<T> {
    #[inline(always)]
    pub fn new(density: T, velocity: [T; 2], pressure: T) -> Self {
        let enthalpy = pressure / density * (GAMMA / (GAMMA - 1.0)) + dot(velocity, velocity) * 0.5;
        Self { density, velocity, pressure, enthalpy }
    }

    #[inline(always)]
    pub fn of([density, along_x, along_y, energy]: State<T>) -> Self {
        let volume = density.recip();
        let velocity = [along_x * volume, along_y * volume];
        let pressure = (energy - dot([along_x, along_y], velocity) * 0.5) * (GAMMA - 1.0);
        Self { density, velocity, pressure, enthalpy: (energy + pressure) * volume }
    }

    pub fn state(&self) -> State<T> {
        let Self { density, velocity: [u, v], pressure, enthalpy } = *self;
        [density, density * u, density * v, density * enthalpy - pressure]
    }

    #[inline(always)]
    pub fn sound_speed(&self) -> T {
        (self.pressure / self.density * GAMMA).sqrt()
    }

    /// The fastest wave's speed across a face, times the face's size.
    #[inline(always)]
    pub fn spectral_radius(&self, normal: [T; 2]) -> T {
        dot(self.velocity, normal).abs() + self.sound_speed() * dot(normal, normal).sqrt()
    }

    /// Mass, momentum and energy that cross a face in unit time.
    #[inline(always)]
    pub fn flux(&self, normal: [T; 2]) -> State<T> {
        let Self { density, velocity: [u, v], pressure, enthalpy } = *self;
        let mass = density * dot(self.velocity, normal);
        [mass, mass * u + pressure * normal[0], mass * v + pressure * normal[1], mass * enthalpy]
    }
}
