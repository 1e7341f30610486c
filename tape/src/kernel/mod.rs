//! Functions of a fixed size that are recorded as a whole.

mod jacobian;
mod simd_dual;

use crate::engine::Result;
use crate::loops::{self, Apart, FitsInput, FitsOutput, InPlace, LoopBody, Pair};
use crate::scalar::{Arithmetic, Numbers, Private, Scalar};

/// A branch-free function of a fixed size, such as a flux, which the tape records as a whole.
///
/// [`at`](Self::at) records one call as one entry, and [`for_each`](Self::for_each) a whole [loop](loops) of calls.
/// For speed, mark `evaluate` and what it calls `#[inline(always)]`.
///
/// ```
/// use ampi_tape::{Arithmetic, Kernel, Tape};
///
/// struct Spring {
///     stiffness: f64,
/// }
///
/// impl Kernel for Spring {
///     type Input<A: Arithmetic> = ([A; 2], A);
///     type Output<A: Arithmetic> = A;
///
///     #[inline(always)]
///     fn evaluate<A: Arithmetic>(&self, ([x, y], rest): Self::Input<A>) -> A {
///         (x.hypot(y) - rest).powi(2) * (0.5 * self.stiffness)
///     }
/// }
///
/// let tape = Tape::new();
/// let input = tape.input(&([3.0, 4.0], 4.0));
/// let energy = Spring { stiffness: 5.0 }.at(input);
/// assert_eq!(tape.gradient(energy)?.of(&input)?, ([3.0, 4.0], -5.0));
/// # Ok::<(), ampi_tape::Error>(())
/// ```
///
/// A number that has a derivative can only come in through the input:
///
/// ```compile_fail,E0277
/// use ampi_tape::{Arithmetic, Kernel, Real};
///
/// struct Scale(Real);
///
/// impl Kernel for Scale {
///     type Input<A: Arithmetic> = A;
///     type Output<A: Arithmetic> = A;
///
///     fn evaluate<A: Arithmetic>(&self, x: A) -> A {
///         x * self.0
///     }
/// }
/// ```
pub trait Kernel {
    /// What the function takes: an `A`, or arrays and tuples of them, nested at will.
    type Input<A: Arithmetic>: Numbers<A>;

    /// What the function gives, likewise.
    type Output<A: Arithmetic>: Numbers<A>;

    /// The function. It must do the same each time it is called.
    fn evaluate<A: Arithmetic>(&self, input: Self::Input<A>) -> Self::Output<A>;

    /// Applies the function. On [`Real`](crate::Real)s, the tape gets one entry with its Jacobian.
    #[inline(always)]
    fn at<T: Scalar>(&self, input: Self::Input<T>) -> Self::Output<T> {
        if T::mode(Private).is_taped { jacobian::record(self, input) } else { self.evaluate(input) }
    }

    /// Applies the function to each item of a [loop](loops), in order. The tape gets one entry.
    ///
    /// The [arguments](loops::Arguments) must give each item the shape of the input, and the [targets](loops::Targets) take
    /// that of the output. Otherwise it does not compile:
    ///
    /// ```compile_fail,E0277
    /// use ampi_tape::{Arithmetic, Field, Kernel, Map};
    ///
    /// struct Difference;
    ///
    /// impl Kernel for Difference {
    ///     type Input<A: Arithmetic> = [[A; 1]; 2];
    ///     type Output<A: Arithmetic> = [A; 1];
    ///
    ///     fn evaluate<A: Arithmetic>(&self, [[a], [b]]: [[A; 1]; 2]) -> [A; 1] {
    ///         [b - a]
    ///     }
    /// }
    ///
    /// let (u, triangles) = (Field::<f64, 1>::zeros(3), Map::new([[0, 1, 2]]));
    /// Difference.for_each(u.read(&triangles), Field::zeros(1).write(..));
    /// ```
    ///
    /// # Errors
    /// If the places disagree on the number of items, name a row that their field lacks, or would
    /// [`write`](crate::Field::write) a row twice. No field changes then.
    fn for_each<T: Scalar>(
        &self,
        arguments: impl FitsInput<T, Self::Input<T::Untaped>>,
        targets: impl FitsOutput<T, Self::Output<T::Untaped>>,
    ) -> Result<()> {
        loops::run(self, arguments, targets, Apart)
    }

    /// As [`for_each`](Self::for_each), on the threads of rayon's current pool, and so is the sweep.
    ///
    /// Values and derivatives have the same bits as those of `for_each`, for any number of threads. One thread stores all
    /// results, so a light kernel on a grid or a regular map runs on that one alone.
    fn par_for_each<T: Scalar>(
        &self,
        arguments: impl FitsInput<T, Self::Input<T::Untaped>>,
        targets: impl FitsOutput<T, Self::Output<T::Untaped>>,
    ) -> Result<()>
    where
        Self: Sync,
    {
        loops::run_in_parallel(self, arguments, targets, Apart)
    }

    /// As [`for_each`](Self::for_each), for a kernel that also needs what its targets hold. Its input is a pair: the
    /// arguments, which may be `()`, and the targets' rows.
    ///
    /// A field that no clone and no tape shares is changed where it is, and so are its adjoints.
    ///
    /// ```
    /// use ampi_tape::{Arithmetic, Field, Kernel};
    ///
    /// struct Leapfrog;
    ///
    /// impl Kernel for Leapfrog {
    ///     type Input<A: Arithmetic> = ([A; 1], [A; 1]);
    ///     type Output<A: Arithmetic> = [A; 1];
    ///
    ///     fn evaluate<A: Arithmetic>(&self, ([now], [before]): Self::Input<A>) -> [A; 1] {
    ///         [now * 2.0 - before]
    ///     }
    /// }
    ///
    /// let (mut older, newer) = (Field::<f64, 1>::constant(&[[1.0]]), Field::constant(&[[3.0]]));
    /// Leapfrog.for_each_in_place(newer.read(..), older.write(..))?;
    /// assert_eq!(older.as_slice(), [[5.0]]);
    /// # Ok::<(), ampi_tape::Error>(())
    /// ```
    ///
    /// # Errors
    /// As `for_each`, and if two items would change the same row.
    fn for_each_in_place<T: Scalar>(
        &self,
        arguments: impl FitsInput<T, <Self::Input<T::Untaped> as Pair<Self::Output<T::Untaped>>>::Read>,
        targets: impl FitsOutput<T, Self::Output<T::Untaped>>,
    ) -> Result<()>
    where
        Self::Input<T::Untaped>: Pair<Self::Output<T::Untaped>>,
    {
        loops::run(self, arguments, targets, InPlace)
    }

    /// As [`for_each_in_place`](Self::for_each_in_place), on threads as [`par_for_each`](Self::par_for_each) is.
    fn par_for_each_in_place<T: Scalar>(
        &self,
        arguments: impl FitsInput<T, <Self::Input<T::Untaped> as Pair<Self::Output<T::Untaped>>>::Read>,
        targets: impl FitsOutput<T, Self::Output<T::Untaped>>,
    ) -> Result<()>
    where
        Self: Sync,
        Self::Input<T::Untaped>: Pair<Self::Output<T::Untaped>>,
    {
        loops::run_in_parallel(self, arguments, targets, InPlace)
    }
}

impl<K: Kernel + ?Sized> LoopBody for K {
    type Input<A: Arithmetic> = K::Input<A>;
    type Output<A: Arithmetic> = K::Output<A>;

    #[inline(always)]
    fn compute<A: Arithmetic>(&self, input: K::Input<A>) -> K::Output<A> {
        self.evaluate(input)
    }
}
