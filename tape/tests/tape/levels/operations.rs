//! What fields do without a kernel, against the same on arrays.

use std::array::from_fn;

use ampi_tape::{Dual, ErrorKind, Field, Float, Grid, Real, Scalar, Tape, Value, pause};

use super::{assert_close, noise};

const LEN: usize = 30 * 31;
/// The rows of the grid's interior.
fn inside() -> impl Iterator<Item = usize> {
    (1..29).flat_map(|j| (1..30).map(move |i| 31 * j + i))
}

fn on_fields<T: Scalar>(a: &[[T; 2]], b: &[[T; 2]], factor: T) -> ampi_tape::Result<[T; 2]> {
    let (mut a, b, inside) = (Field::new(a), Field::new(b), Grid::new([30, 31]).interior(1));
    let picked = a.get(&[40, 7, 40])?;
    a.add(&[33, 33, 900], &[[factor; 2], picked[1], picked[2]])?;
    a.set(64..66, &[picked[0], [factor * factor; 2]])?;
    a.add_scaled(factor, &b)?;
    let (halved, squares) = (a.scaled(factor * 0.5)?, a.dot(&inside, &a)?);
    let ([first, second], [largest, _], [_, smallest]) = (halved.sum(&inside)?, a.max(&inside)?, a.min(..)?);
    Ok([first * second + squares * largest, smallest * halved.dot(.., &b)?])
}

fn on_arrays<T: Scalar>(a: &[[T; 2]], b: &[[T; 2]], factor: T) -> [T; 2] {
    let (mut a, picked) = (a.to_vec(), [a[40], a[7]]);
    for (row, terms) in [(33, [factor; 2]), (33, picked[1]), (900, picked[0])] {
        a[row] = from_fn(|k| a[row][k] + terms[k]);
    }
    (a[64], a[65]) = (picked[0], [factor * factor; 2]);
    let a: Vec<[T; 2]> = a.iter().zip(b).map(|(a, b)| from_fn(|k| a[k] + factor * b[k])).collect();
    let halved: Vec<_> = a.iter().map(|row| row.map(|x| factor * 0.5 * x)).collect();
    let [first, second] = [0, 1].map(|k| inside().map(|row| halved[row][k]).sum::<T>());
    let squares: T = inside().flat_map(|row| a[row]).map(|x| x * x).sum();
    let largest = inside().map(|row| a[row][0]).fold(T::neg_infinity(), Float::max);
    let smallest = a.iter().map(|row| row[1]).fold(T::infinity(), Float::min);
    let product: T = halved.concat().iter().zip(b.concat()).map(|(&x, y)| x * y).sum();
    [first * second + squares * largest, smallest * product]
}

/// The values, and both gradients from one sweep in two directions.
fn differentiated<V: Value>(uses_fields: bool, number: impl Fn(usize) -> V) -> Vec<V> {
    let tape = Tape::<V>::new();
    let rows =
        |first: usize| (0..LEN).map(|row| [number(first + 2 * row), number(first + 2 * row + 1)]).collect::<Vec<_>>();
    let inputs = tape.input(&(rows(0), rows(2 * LEN), number(4 * LEN)));
    let (a, b, factor) = &inputs;
    let results: [Real<V>; 2] = if uses_fields { on_fields(a, b, *factor).unwrap() } else { on_arrays(a, b, *factor) };
    tape.set_directions(2);
    (0..2).for_each(|k| tape.seed_direction(k, &results[k], &V::one()).unwrap());
    tape.sweep().unwrap();
    let gradients = (0..2).map(|k| tape.adjoint_direction(k, &inputs).unwrap());
    gradients
        .flat_map(|(a, b, factor)| [a.concat(), b.concat(), vec![factor]].concat())
        .chain(results.map(Real::primal))
        .collect()
}

#[test]
fn fields_do_what_arrays_do() {
    assert_close(&differentiated(true, noise), &differentiated(false, noise), 1e-12);
    let second = |uses_fields| differentiated(uses_fields, |k| Dual::new(noise(k), [noise(k + 1)]));
    let [found, expected] = [true, false].map(|way| second(way).iter().map(|x| x.tangent()).collect::<Vec<_>>());
    assert_close(&found, &expected, 1e-12);
}

#[test]
fn each_operation_is_a_small_entry() {
    let tape = Tape::<f64>::new();
    let mut field = tape.input(&Field::constant(&vec![[1.0]; 100_000]));
    let other = Field::constant(&vec![[2.0]; 100_000]);
    let start = tape.statistics();
    field.add(5, &[[Real::passive(1.0)]]).unwrap();
    field.set(&[7, 9], &field.get(&[1, 2]).unwrap()).unwrap();
    field.add_scaled(Real::passive(2.0), &other).unwrap();
    _ = (field.sum(..), field.max(..), field.scaled(Real::passive(2.0)));
    assert_eq!(tape.statistics().entries - start.entries, 7);
    assert!(tape.statistics().bytes - start.bytes < 4000);
    _ = (field.dot(.., &other), field.dot(0..10, &other));
    assert_eq!((tape.statistics().bytes - start.bytes) / 800_000, 1, "only the other factor is kept, and once");
}

#[test]
fn an_extremum_goes_to_the_first_of_a_tie_and_not_to_a_nan() {
    let tape = Tape::<f64>::new();
    let field = tape.input(&Field::constant(&[[f64::NAN], [3.0], [1.0], [3.0], [1.0]]));
    let ([largest], [smallest]) = (field.max(..).unwrap(), field.min(..).unwrap());
    let gradient = tape.gradient(largest + smallest * 2.0).unwrap().of(&field).unwrap();
    assert_eq!(gradient.as_slice().concat(), [0.0, 1.0, 2.0, 0.0, 0.0]);
    assert_eq!(field.max(1..1).unwrap(), [f64::NEG_INFINITY]);
}

#[test]
fn what_a_pause_changes_or_takes_out_is_constant() {
    let tape = Tape::<f64>::new();
    let x = tape.input(&Field::constant(&[[2.0], [3.0]]));
    let (mut changed, paused) = (x.clone(), pause());
    changed.add(0, &[[Real::passive(1.0)]]).unwrap();
    let constant = x.sum(..).unwrap()[0] + x.dot(.., &x).unwrap() + x.get(0).unwrap()[0][0];
    drop(paused);
    let objective = x.dot(.., &changed).unwrap() + constant;
    assert_eq!(tape.gradient(objective).unwrap().of(&x).unwrap().as_slice(), [[3.0], [3.0]]);
}

#[test]
fn operations_that_do_not_fit_are_refused() {
    let (mut field, longer) = (Field::<f64, 1>::constant(&[[1.0], [2.0]]), Field::zeros(3));
    let outcomes = [
        (field.get(&[0, 2]).map(drop), "`Field::get` names row 2 of a field with 2 rows"),
        (field.sum(0..3).map(drop), "`Field::sum` names row 2"),
        (field.max(5).map(drop), "`Field::max` names row 5"),
        (field.add(.., &[[1.0]]), "`Field::add` got 1 rows for a place of 2"),
        (field.set(&[1, 1], &[[5.0], [6.0]]), "`Field::set` would write row 1 twice"),
        (field.dot(.., &longer).map(drop), "`Field::dot` got fields of 2 and of 3 rows"),
        (field.add_scaled(2.0, &longer), "`Field::add_scaled` got fields of 2 and of 3 rows"),
    ];
    for (outcome, cause) in outcomes {
        let error = outcome.unwrap_err();
        assert!(error.kind() == ErrorKind::InvalidArgument && error.to_string().contains(cause), "{error}");
    }
    assert_eq!(field.as_slice(), [[1.0], [2.0]]);
}
