//! Lets the tape keep, for a while, a driver that borrows.

use std::cell::RefCell;
use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;
use std::rc::{Rc, Weak};

use ampi_tape::Value;
use ampi_tape::hook::shapes::{Adjoints, Held};

use crate::communicator::{Cartesian, Communicator};
use crate::error::{Result, error};
use crate::request::Private;

/// Gives the adjoints of a driver's operands, and of the variables that it holds, from those of its results.
pub(super) type Pullback<'a, V> = Box<dyn FnMut(Adjoints<V>) -> Result<(Adjoints<V>, Held<V>)> + 'a>;

/// A communicator on which drivers may borrow for `'a`, from [`Communicator::scope`].
pub struct Scope<'a> {
    communicator: Communicator,
    loans: RefCell<Vec<Weak<dyn Loan>>>,
    /// It is invariant, or `'a` could shrink to a borrow that ends inside the scope.
    borrows: PhantomData<&'a mut &'a ()>,
}

trait Loan {
    fn end(&self);
}

impl<T> Loan for RefCell<Option<T>> {
    fn end(&self) {
        drop(self.take());
    }
}

impl Communicator {
    /// Runs `body` with this communicator as a [`Scope`], whose drivers may borrow whatever outlives this call.
    ///
    /// The tape keeps a time loop or a solver for the sweep. So either that owns its data, or the sweep comes before the
    /// scope ends. A later sweep that reaches it is an error.
    ///
    /// ```
    /// use ampi::checkpoint::{Checkpointed, Simulation};
    /// use ampi::{Communicator, Result, Scalar};
    ///
    /// struct Forced<'a>(&'a [f64]);
    ///
    /// impl<T: Scalar> Simulation<T> for Forced<'_> {
    ///     type State = T;
    ///     type Parameters = T;
    ///
    ///     fn step(&self, _: &Communicator, index: usize, u: T, gain: &T) -> Result<T> {
    ///         Ok(u + *gain * self.0[index])
    ///     }
    /// }
    ///
    /// # ampi::testing::on_ranks(1, |world| {
    /// let forcing = vec![1.0, 2.0, 4.0];
    /// let recording = world.record()?;
    /// let gain = recording.input(&0.5);
    /// let gradient = world.scope(|world| {
    ///     let last = Checkpointed::new(Forced(&forcing), 2).run(world, 3, ampi::Real::ZERO, &gain)?;
    ///     recording.gradient(last)
    /// })?;
    /// assert_eq!(gradient.of(&gain)?, 7.0);
    /// # Ok(()) });
    /// ```
    ///
    /// What is made inside the scope cannot be borrowed:
    ///
    /// ```compile_fail,E0597
    /// # use ampi::checkpoint::{Checkpointed, Simulation};
    /// # fn run(world: &ampi::Communicator, make: fn() -> Box<dyn Fn()>) {
    /// # struct Idle;
    /// # impl<T: ampi::Scalar> Simulation<T> for Idle {
    /// #     type State = T;
    /// #     type Parameters = T;
    /// #     fn step(&self, _: &ampi::Communicator, _: usize, u: T, _: &T) -> ampi::Result<T> { Ok(u) }
    /// # }
    /// world.scope(|world| {
    ///     let inside = Idle;
    ///     let _ = Checkpointed::new(&inside, 2).run(world, 3, 0.0, &1.0);
    /// });
    /// # }
    /// ```
    pub fn scope<'a, R>(&self, body: impl FnOnce(&Scope<'a>) -> R) -> R {
        body(&Scope { communicator: self.clone(), loans: RefCell::default(), borrows: PhantomData })
    }
}

impl Drop for Scope<'_> {
    fn drop(&mut self) {
        /// Goes on with the other loans, even if a user's destructor panics.
        struct Ending(Rc<dyn Loan>);

        impl Drop for Ending {
            fn drop(&mut self) {
                self.0.end();
            }
        }

        drop(self.loans.get_mut().iter().filter_map(Weak::upgrade).map(Ending).collect::<Vec<_>>());
    }
}

impl Deref for Scope<'_> {
    type Target = Communicator;

    fn deref(&self) -> &Communicator {
        &self.communicator
    }
}

impl fmt::Debug for Scope<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Scope").field(&self.communicator).finish()
    }
}

/// The ranks of a driver that the tape keeps, and which borrows for `'a`.
///
/// A [`Communicator`] takes a driver that owns its data. A [`Scope`] takes one that borrows too.
#[diagnostic::on_unimplemented(
    message = "a driver takes a `Communicator`, a `Cartesian` or a `Scope`, but got `{Self}`"
)]
pub trait InScope<'a>: Sealed<'a> {}

pub trait Sealed<'a> {
    fn host(&self, _: Private) -> Host<'_, 'a>;
}

/// Without a scope, `'a` is `'static`.
#[derive(Clone, Copy)]
pub struct Host<'s, 'a> {
    pub(super) world: &'s Communicator,
    scope: Option<&'s Scope<'a>>,
}

impl InScope<'static> for Communicator {}
impl InScope<'static> for Cartesian {}
impl<'a> InScope<'a> for Scope<'a> {}
impl<'a, W: InScope<'a>> InScope<'a> for &W {}

impl Sealed<'static> for Communicator {
    fn host(&self, _: Private) -> Host<'_, 'static> {
        Host { world: self, scope: None }
    }
}

impl Sealed<'static> for Cartesian {
    fn host(&self, _: Private) -> Host<'_, 'static> {
        Host { world: self, scope: None }
    }
}

impl<'a> Sealed<'a> for Scope<'a> {
    fn host(&self, _: Private) -> Host<'_, 'a> {
        Host { world: self, scope: Some(self) }
    }
}

impl<'a, W: InScope<'a>> Sealed<'a> for &W {
    fn host(&self, _: Private) -> Host<'_, 'a> {
        W::host(self, Private)
    }
}

impl<'a> Host<'_, 'a> {
    /// `pullback` in a form that the tape can keep. Once the scope has ended, it gives an error.
    #[allow(unsafe_code)]
    pub(super) fn lend<V: Value>(self, pullback: Pullback<'a, V>) -> Pullback<'static, V> {
        // SAFETY: only the lifetime changes. Without a scope it is `'static` already. A scope lies on the stack of
        // `Communicator::scope`, which `'a` outlives, and drops the box when it ends. The box is not in use then: it was
        // lent inside the scope's body, so each call of it has returned before that body does.
        let pullback = unsafe { std::mem::transmute::<Pullback<'a, V>, Pullback<'static, V>>(pullback) };
        let Some(scope) = self.scope else { return pullback };
        let loan = Rc::new(RefCell::new(Some(pullback)));
        scope.loans.borrow_mut().push(Rc::downgrade(&loan) as Weak<dyn Loan>);
        Box::new(move |seeds| match &mut *loan.borrow_mut() {
            Some(pullback) => pullback(seeds),
            None => {
                Err(error!(InvalidState, "its scope has ended, and with it what it borrowed; sweep inside the scope"))
            }
        })
    }
}
