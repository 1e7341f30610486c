//! The Jacobian of a preaccumulation, from a sweep of its tape for several outputs at once, one in each SIMD lane.
//!
//! [`lanes`] interprets any tape. But a mesh loop writes the same entries again and again, with other partials. Such a
//! [`pattern`] gets native code, which is three times as fast. Both do the same arithmetic in the same order, so the
//! bits of a gradient do not depend on which of them ran.
//!
//! Both let zero times infinity be NaN. If a NaN comes out, the caller sweeps again in the usual way.

mod lanes;
#[cfg_attr(not(all(target_arch = "x86_64", unix)), allow(dead_code, reason = "only the generator reads terms"))]
mod pattern;

#[cfg(not(all(target_arch = "x86_64", unix)))]
mod absent;
#[cfg(all(target_arch = "x86_64", unix))]
mod native;

#[cfg(not(all(target_arch = "x86_64", unix)))]
use self::absent::Compiled;
use self::lanes::LaneAdjoints;
pub use self::lanes::lanes_for;
#[cfg(all(target_arch = "x86_64", unix))]
use self::native::Compiled;
pub use self::pattern::LocalTape;
use self::pattern::Pattern;
use super::Slot;

/// One in so many interpreted tapes is compiled. That finds the frequent patterns, and costs less than interpreting did.
const SWEEPS_FOR_A_COMPILATION: u32 = 1 << 10;

const MOST_PATTERNS: usize = 64;

/// Patterns of one size are told apart by reading the tape, which must not take longer than interpreting it.
const MOST_OF_ONE_SIZE: usize = 4;

/// After so many interpreted tapes all patterns are forgotten, as the program may have gone on to others.
const SWEEPS_FOR_A_FRESH_START: u32 = 1 << 20;

/// The memory that a thread's preaccumulations end in, one after another.
#[derive(Default)]
pub struct Workspace {
    pub sweeper: Sweeper,
    /// The slots of the inputs on the tape around, and of the outputs on the local one.
    pub inputs: Vec<Slot>,
    pub outputs: Vec<Slot>,
    pub jacobian: Vec<f64>,
}

#[derive(Default)]
pub struct Sweeper {
    adjoints: LaneAdjoints,
    compiled: Vec<(Pattern, Compiled)>,
    interpreted: u32,
}

impl Sweeper {
    /// Writes the derivatives of the tape's outputs by its inputs, output by output. False if one is NaN, or if memory is
    /// refused.
    #[inline]
    pub fn sweep(&mut self, tape: &LocalTape<'_>, jacobian: &mut [f64]) -> bool {
        assert!(!jacobian.is_empty() && jacobian.len() == tape.outputs.len() * tape.inputs);
        let Some(index) = self.compiled.iter().position(|(pattern, _)| pattern.matches(tape)) else {
            return self.interpret(tape, jacobian)
                && !jacobian.iter().fold(false, |any, partial| any | partial.is_nan());
        };
        let has_no_nan = self.compiled[index].1.run(tape.only_chunk().expect("it matches"), jacobian);
        if index > 0 {
            self.compiled.swap(index - 1, index);
        }
        has_no_nan
    }

    fn interpret(&mut self, tape: &LocalTape<'_>, jacobian: &mut [f64]) -> bool {
        self.interpreted = self.interpreted.wrapping_add(1);
        if self.interpreted.is_multiple_of(SWEEPS_FOR_A_FRESH_START) {
            self.compiled.clear();
        }
        if self.interpreted.is_multiple_of(SWEEPS_FOR_A_COMPILATION) {
            self.compile(tape);
        }
        self.adjoints.sweep(tape, jacobian)
    }

    #[cold]
    fn compile(&mut self, tape: &LocalTape<'_>) {
        let alike = self.compiled.iter().filter(|(pattern, _)| pattern.has_size_of(tape)).count();
        if self.compiled.len() < MOST_PATTERNS
            && alike < MOST_OF_ONE_SIZE
            && Compiled::is_available()
            && let Some((pattern, terms)) = Pattern::of(tape)
            && let Some(compiled) = Compiled::new(tape, &terms)
        {
            self.compiled.push((pattern, compiled));
        }
    }
}

/// Generated code against the interpreter, and both against tangents.
#[cfg(test)]
mod tests {
    use std::array::from_fn;

    use super::{Compiled, MOST_OF_ONE_SIZE, SWEEPS_FOR_A_COMPILATION};
    use crate::engine::stack;
    use crate::{Arithmetic, Dual, Kernel, Real, Scalar, Tape, preaccumulate, release_memory};

    const INPUTS: usize = 6;

    struct Turn;

    impl Kernel for Turn {
        type Input<A: Arithmetic> = [A; 3];
        type Output<A: Arithmetic> = [A; 2];

        fn evaluate<A: Arithmetic>(&self, [a, b, c]: [A; 3]) -> [A; 2] {
            [a * c.cos() - b, b * c.sin() + a]
        }
    }

    /// A random program with every kind of entry, and with results that repeat or are inputs.
    fn program<T: Scalar>(seed: u64, x: [T; INPUTS]) -> Vec<T> {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut pool = [&x[..], &[T::constant(0.7)]].concat();
        for _ in 0..random.usize(8..400) {
            let reach = [1, 3, 30, usize::MAX][random.usize(..4)].min(pool.len());
            let [a, b, c] = from_fn(|_| pool[pool.len() - 1 - random.usize(..reach)]);
            match random.u8(..8) {
                0 => pool.push((a + b) * 0.5),
                1 => pool.push(a * 0.3 - b * 0.6),
                2 => pool.push((a * b).sin()),
                3 => pool.push(a / (b * b + 1.5)),
                4 => pool.push(-(a - b).cos()),
                5 => pool.extend(Turn.at([a, b, c]).map(|y| y * 0.5)),
                6 => pool.push(preaccumulate(|| a * b.cos())),
                _ => pool.push(c * 0.9 + a * 0.1),
            }
        }
        (0..random.usize(1..12)).map(|_| pool[random.usize(..pool.len())]).chain(pool.last().copied()).collect()
    }

    fn jacobian(x: [f64; INPUTS], function: impl Fn([Real; INPUTS]) -> Vec<Real>) -> Vec<[f64; INPUTS]> {
        let tape = Tape::new();
        let x = tape.input(&x);
        let y = preaccumulate(|| function(x));
        y.into_iter().map(|y| tape.gradient(y).unwrap().of(&x).unwrap()).collect()
    }

    /// Makes the last of the next `sweeps` interpreted tapes the one that is compiled.
    fn compile_in(sweeps: u32) {
        stack::with(|stack| {
            stack.workspace.get_or_insert_default().sweeper.interpreted = SWEEPS_FOR_A_COMPILATION - sweeps
        });
    }

    /// How many tapes have been interpreted, and how many patterns compiled.
    fn counts() -> (u32, usize) {
        stack::with(|stack| stack.workspace.as_ref().map(|it| (it.sweeper.interpreted, it.sweeper.compiled.len())))
            .unwrap()
    }

    #[test]
    fn generated_code_gives_the_bits_of_the_interpreter() {
        let mut compiled = 0;
        for seed in 0..150 {
            let [first, second]: [[f64; INPUTS]; 2] = [1.0, 2.0].map(|step| from_fn(|k| (step * k as f64 + 0.3).sin()));
            let at = |x| jacobian(x, |x| program(seed, x));
            release_memory();
            let interpreted = at(second);
            let tangents =
                program(seed, from_fn(|k| Dual::<f64, INPUTS>::new(second[k], from_fn(|i| f64::from(i == k)))));
            for (row, expected) in interpreted.iter().zip(tangents) {
                assert!(row.iter().zip(expected.tangents()).all(|(a, b)| (a - b).abs() < 1e-12), "seed {seed}");
            }
            // The last sweep is the outermost.
            let (sweeps, _) = counts();
            compile_in(sweeps);
            at(first);
            let (before, patterns) = counts();
            assert_eq!(at(second), interpreted, "seed {seed}");
            assert_eq!(counts().0 - before < sweeps, patterns > 0, "seed {seed}");
            compiled += patterns;
        }
        assert!(compiled > 100 || !Compiled::is_available(), "{compiled}");
    }

    #[test]
    fn tapes_of_one_size_are_told_apart() {
        // The operands differ in one entry, wherever that lies, or else only the result does.
        let variant = |changed: usize, x: [Real; INPUTS]| {
            let start = x.into_iter().sum::<Real>();
            let steps = (0..20).scan(start, |y, step| {
                *y *= x[usize::from(step == changed)];
                Some(*y)
            });
            let steps: Vec<Real> = steps.collect();
            vec![steps[if changed == 20 { 18 } else { 19 }]]
        };
        let x = [1.1, 0.9, 0.1, 0.2, 0.3, 0.4];
        let expected: Vec<_> = (0..22).map(|changed| jacobian(x, |x| variant(changed, x))).collect();
        for changed in (0..22).rev() {
            compile_in(1);
            for other in (0..22).cycle().skip(changed).take(22) {
                assert_eq!(jacobian(x, |x| variant(other, x)), expected[other], "{other} after {changed}");
            }
        }
        assert_eq!(counts().1, if Compiled::is_available() { MOST_OF_ONE_SIZE } else { 0 });
    }

    #[test]
    fn generated_code_keeps_zero_times_infinity_zero() {
        let function = |[a, b, c, ..]: [Real; INPUTS]| vec![a.sqrt() * b, c * c, a * c];
        compile_in(1);
        jacobian([4.0; INPUTS], function);
        let before = counts();
        for (b, by_a) in [(0.0, 0.0), (2.0, f64::INFINITY)] {
            let rows = jacobian([0.0, b, 3.0, 0.0, 0.0, 0.0], function);
            assert_eq!(
                rows.iter().map(|row| &row[..3]).collect::<Vec<_>>(),
                [[by_a, 0.0, 0.0], [0.0, 0.0, 6.0], [3.0, 0.0, 0.0]]
            );
        }
        assert!(counts() == before || !Compiled::is_available());
    }
}
