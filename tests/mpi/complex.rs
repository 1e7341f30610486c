//! Complex numbers in messages and reductions.

use ampi::complex::Complex;
use ampi::testing::on_ranks;
use ampi::{Communicator, Dual, Element, Product, Real, Scalar, Structure, Sum, values};

use crate::ring;

type C = Complex<f64>;

/// One number for each rank, and one of them is zero. All sums and products of them are exact.
const Z: [C; 3] = [C::new(1.0, 2.0), C::new(0.0, 0.0), C::new(-3.0, 0.5)];

/// (z₀ + z₁ + z₂) z₀ z₁ z₂, of numbers that have first gone one step round the ring.
fn polynomial<T: Scalar>(world: &Communicator, own: Complex<T>) -> ampi::Result<Complex<T>> {
    let ((left, right), mut passed) = (ring(world), Complex::<T>::default());
    world.send_receive_into(&own, right, &mut passed, left)?;
    Ok(world.all_reduce(passed, Sum)? * world.all_reduce(passed, Product)?)
}

/// The polynomial's derivative by one number.
fn slope(z: [C; 3], by: usize) -> C {
    let others = z[(by + 1) % 3] * z[(by + 2) % 3];
    others * (z[by] + z.iter().sum::<C>())
}

#[test]
fn sums_and_products_have_derivatives_in_every_mode() {
    on_ranks(3, |world| {
        let rank = world.rank();
        for z in [Z, Z.map(|z| z + C::new(0.5, -1.0))] {
            let value = z.iter().sum::<C>() * z.iter().product::<C>();
            assert_eq!(polynomial(world, z[rank])?, value);

            let recording = world.record()?;
            let own = recording.input(&z[rank]);
            let result = polynomial(world, own)?;
            assert_eq!(values(&result), value);
            assert_eq!(recording.gradient(result.re)?.of(&own)?, slope(z, rank).conj());
            assert_eq!(recording.gradient(result.im)?.of(&own)?, slope(z, rank).conj() * C::I);
            drop(recording);

            // Rank 1 moves its number along the imaginary axis.
            let moving = Complex::new(Dual::constant(z[rank].re), Dual::new(z[rank].im, [f64::from(rank == 1)]));
            let tangent = |z: Complex<Dual>| C::new(z.re.tangent(), z.im.tangent());
            assert_eq!(tangent(polynomial(world, moving)?), slope(z, 1) * C::I);

            // The slopes are quadratic in each number, so a central difference is exact.
            let moved = |step: C| slope([z[0], z[1] + step, z[2]], rank);
            let recording = world.record_with::<Dual>()?;
            let own = recording.input(&moving);
            let gradient = recording.gradient(polynomial(world, own)?.re)?.of(&own)?;
            assert_eq!(tangent(gradient), ((moved(C::I) - moved(-C::I)) / 2.0).conj());
        }
        Ok(())
    });
}

#[test]
fn long_buffers_and_arrays_are_multiplied_as_complex_numbers() {
    on_ranks(3, |world| {
        let of_rank = |rank: usize| (0..20_000).map(move |k| Z[rank] + f64::from(k % 7));
        let expected: Vec<C> = of_rank(0).zip(of_rank(1)).zip(of_rank(2)).map(|((a, b), c)| a * b * c).collect();
        let own: Vec<C> = of_rank(world.rank()).collect();
        assert_eq!(world.all_reduce(own.clone(), Product)?, expected);
        assert_eq!(world.all_reduce([[own[1], own[2]]], Product)?, [[expected[1], expected[2]]]);
        assert_eq!(world.all_reduce(Complex::new(1.0_f32, 1.0), Product)?, Complex::new(-2.0, 2.0));

        let recording = world.record()?;
        let own = recording.input(&own);
        let total: Real = world.all_reduce(own.clone(), Sum)?.iter().map(|z| z.re * 2.0 - z.im).sum();
        assert_eq!(recording.gradient(total)?.of(&own)?, vec![C::new(2.0, -1.0); own.len()]);
        Ok(())
    });
}

#[test]
fn complex_fields_travel_in_elements_and_structures() {
    #[derive(Element, Clone, Copy, Debug, PartialEq)]
    struct Mode<T> {
        number: u8,
        amplitude: Complex<T>,
    }

    #[derive(Structure, Debug, PartialEq)]
    struct Wave<T> {
        modes: Vec<Mode<T>>,
        shift: Option<Complex<T>>,
    }

    on_ranks(3, |world| {
        let wave = |amplitude, shift| Wave { modes: vec![Mode { number: 7, amplitude }], shift: Some(shift) };
        let recording = world.record()?;
        let shared = recording.replicated_input(&C::new(2.0, 0.0));
        let own = recording.input(&wave(Z[world.rank()], Z[2]));
        let mut total = Complex::<Real>::default();
        for arrived in world.gather_structures(&own, 1)? {
            total += arrived.modes[0].amplitude * arrived.shift.unwrap() * shared;
        }
        let gradient = recording.gradient_of_sum(total.re)?;
        assert_eq!(gradient.of(&own)?, wave((Z[2] * 2.0).conj(), (Z[world.rank()] * 2.0).conj()));
        assert_eq!(gradient.of(&shared)?, (Z.iter().sum::<C>() * Z[2]).conj());
        Ok(())
    });
}

#[test]
fn the_hint_locates_a_tie_inside_num_complex() {
    on_ranks(3, |world| {
        let recording = world.record()?.with_hints(&[("ampi_locate_ties", "requested")]);
        let z = recording.input(&C::new(4.0, world.rank() as f64));
        let (_root, line) = (z.sqrt(), line!());
        let places: Vec<_> = recording.statistics().tie_places.iter().map(ToString::to_string).collect();
        let is_named = |place: &String| place.contains("num-complex") && place.contains(&format!("complex.rs:{line}:"));
        assert!(places.len() == usize::from(world.rank() == 0) && places.iter().all(is_named), "{places:?}");
        Ok(())
    });
}
