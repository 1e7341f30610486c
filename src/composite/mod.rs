//! Requests that users build out of other requests, or out of work of their own.

use std::cell::RefCell;
use std::rc::{Rc, Weak};

use crate::communicator::Communicator;
use crate::context::{Caller, PauseState};
use crate::error::{At, Result};
use crate::ffi::{Call, Outcome};
use crate::request::background::{self, Background};
use crate::request::{Pending, Request, Role, Task, each, take_finished};
use crate::support::status::Status;
use crate::wire::RecordingId;

/// A nonblocking operation of one's own, made of ampi's requests. Its adjoint follows from theirs.
///
/// It becomes an ordinary [`Request`], which holds the object and so gives back any result that it keeps. It advances
/// on the calling thread, inside every wait, test and blocking send or receive, but not inside a blocking collective or
/// a sweep. Dropping the request drops the object, and with it its requests.
///
/// ```
/// use ampi::{Communicator, Composite, Pending, Request, Result, Status};
///
/// /// Sends a question to a rank, and then receives the answer.
/// struct Ask {
///     world: Communicator,
///     current: Option<Request<u32>>,
///     has_asked: bool,
/// }
///
/// impl Composite for Ask {
///     fn start(&mut self) -> Result<()> {
///         (self.current, self.has_asked) = (Some(self.world.immediate_send(6, 1)?), false);
///         Ok(())
///     }
///
///     fn requests(&mut self) -> Vec<&mut dyn Pending> {
///         self.current.iter_mut().map(|request| request as _).collect()
///     }
///
///     fn step(&mut self, finished: &[(usize, Status)]) -> Result<Option<Status>> {
///         if std::mem::replace(&mut self.has_asked, true) {
///             return Ok(Some(finished[0].1));
///         }
///         self.current = Some(self.world.immediate_receive(0, 1)?);
///         Ok(None)
///     }
/// }
///
/// # ampi::testing::on_ranks(2, |world| {
/// if world.rank() == 0 {
///     let ask = world.immediate_composite(Ask { world: world.clone(), current: None, has_asked: false })?;
///     assert_eq!(ask.into_data()?.current.unwrap().into_data()?, 42);
/// } else {
///     world.send(&(7 * world.receive::<u32>(0)?.0), 0)?;
/// }
/// # Ok(()) });
/// ```
#[doc(alias = "MPI_Grequest_start")]
pub trait Composite: 'static {
    /// Starts the first requests. A persistent request calls it at each start.
    fn start(&mut self) -> Result<()>;

    /// The requests that it has now. Those that are not open are passed over.
    fn requests(&mut self) -> Vec<&mut dyn Pending>;

    /// Goes on, and returns the status once the whole has completed. It must not block.
    ///
    /// `finished` has the index in [`requests`](Self::requests) and the status of each that has just completed. It is
    /// empty only while none is open.
    fn step(&mut self, finished: &[(usize, Status)]) -> Result<Option<Status>>;

    /// Is told that the request was cancelled in time. Its receives are then cancelled, and no step follows.
    fn cancel(&mut self) -> Result<()> {
        Ok(())
    }
}

impl Communicator {
    /// Starts an operation of one's own.
    #[track_caller]
    pub fn immediate_composite<C: Composite>(&self, operation: C) -> Result<Request<C>> {
        idle(self.caller("immediate_composite"), operation).started()
    }

    /// Sets up an operation of one's own, which can be [started](Request::start) many times.
    #[track_caller]
    pub fn persistent_composite<C: Composite>(&self, operation: C) -> Result<Request<C>> {
        let caller = self.caller("persistent_composite");
        self.context.raw.raw().at(caller.site).map(|_| idle(caller, operation))
    }

    /// A request for work outside MPI. `poll` is called again and again, as a [`Composite`]'s step is, until it gives
    /// a result. The request then holds that, and nothing if it was cancelled.
    ///
    /// ```
    /// # ampi::testing::on_ranks(1, |world| {
    /// let (sender, results) = std::sync::mpsc::channel();
    /// std::thread::spawn(move || sender.send(42));
    /// let request = world.immediate_poll(move || Ok(results.try_recv().ok()))?;
    /// assert_eq!(request.into_data()?, Some(42));
    /// # Ok(()) });
    /// ```
    #[track_caller]
    pub fn immediate_poll<T: 'static>(
        &self,
        poll: impl FnMut() -> Result<Option<T>> + 'static,
    ) -> Result<Request<Option<T>>> {
        idle(self.caller("immediate_poll"), Polled { poll, result: None }).started()
    }
}

struct Polled<F, T> {
    poll: F,
    result: Option<T>,
}

impl<T: 'static, F: FnMut() -> Result<Option<T>> + 'static> Composite for Polled<F, T> {
    fn start(&mut self) -> Result<()> {
        Ok(())
    }

    fn requests(&mut self) -> Vec<&mut dyn Pending> {
        Vec::new()
    }

    fn step(&mut self, _: &[(usize, Status)]) -> Result<Option<Status>> {
        self.result = (self.poll)()?;
        Ok(self.result.is_some().then(Status::default))
    }
}

/// An operation from its start to its end.
struct Running<C> {
    caller: Caller,
    /// The recording that it started in, and whether that was paused.
    recording: Option<(RecordingId, PauseState)>,
    state: RefCell<State<C>>,
}

struct State<C> {
    operation: C,
    /// `Some` after a cancel: the indices of the cancelled requests, which must still complete.
    cancelled: Option<Vec<usize>>,
    result: Option<Result<Status>>,
}

impl<C: Composite> State<C> {
    fn step(&mut self, caller: &Caller) -> Result<Option<Status>> {
        let mut requests = self.operation.requests();
        let finished = take_finished(&mut requests, caller.site)?;
        let open: Vec<bool> = each(&mut requests).map(|request| request.is_open()).collect();
        match &self.cancelled {
            Some(cancelled) => Ok(cancelled.iter().all(|&index| !open[index]).then_some(Status::CANCELLED)),
            None if finished.is_empty() && open.contains(&true) => Ok(None),
            None => self.operation.step(&finished),
        }
    }
}

impl<C: Composite> Running<C> {
    /// Makes a step, unless it has its result or is being called from inside its own step.
    fn step(&self) {
        if let Ok(mut state) = self.state.try_borrow_mut()
            && state.result.is_none()
        {
            state.result = state.step(&self.caller).transpose();
        }
    }

    /// Makes a step with the recording paused or not as it was at the start, so that what is recorded does not depend
    /// on which wait advances the operation. While a nested tape is open it makes none, and returns `false`.
    fn advance_as_started(&self) -> bool {
        match self.recording.and_then(|(id, at_start)| Some((self.caller.recorder().find(id)?, at_start))) {
            Some((record, _)) if !record.is_innermost() => return false,
            Some((_, at_start)) => at_start.restore_for(|| self.step()),
            None => self.step(),
        }
        true
    }
}

impl<C: Composite> Background for Running<C> {
    fn advance(&self) {
        self.advance_as_started();
    }
}

/// The part `B` of an operation that its request's `data` gives to the user.
trait HasBuffer<B>: Composite {
    fn buffer(&self) -> &B;
    fn buffer_mut(&mut self) -> &mut B;
    fn into_buffer(self) -> B;
}

impl<C: Composite> HasBuffer<C> for C {
    fn buffer(&self) -> &C {
        self
    }

    fn buffer_mut(&mut self) -> &mut C {
        self
    }

    fn into_buffer(self) -> C {
        self
    }
}

impl<T: 'static, F: FnMut() -> Result<Option<T>> + 'static> HasBuffer<Option<T>> for Polled<F, T> {
    fn buffer(&self) -> &Option<T> {
        &self.result
    }

    fn buffer_mut(&mut self) -> &mut Option<T> {
        &mut self.result
    }

    fn into_buffer(self) -> Option<T> {
        self.result
    }
}

/// A composite operation as the task of a request. Exactly one of `idle` and `running` is `Some`.
struct CompositeTask<C> {
    caller: Caller,
    idle: Option<C>,
    running: Option<Rc<Running<C>>>,
}

const IDLE: &str = "the request is not open";

fn idle<C: HasBuffer<B>, B>(caller: Caller, operation: C) -> Request<B> {
    Request::new(Box::new(CompositeTask { caller, idle: Some(operation), running: None }), Role::Composite, false)
}

impl<C: HasBuffer<B>, B> Task<B> for CompositeTask<C> {
    fn caller(&self) -> &Caller {
        &self.caller
    }

    fn caller_mut(&mut self) -> &mut Caller {
        &mut self.caller
    }

    fn begin(&mut self) -> Result<Call<'_>> {
        self.idle.as_mut().expect(IDLE).start()?;
        let state = RefCell::new(State { operation: self.idle.take().expect(IDLE), cancelled: None, result: None });
        let recording = self.caller.recorder().current().map(|record| (record.id, PauseState::now()));
        let running = self.running.insert(Rc::new(Running { caller: self.caller.clone(), recording, state }));
        background::register(Rc::downgrade(running) as Weak<dyn Background>);
        Ok(Call::Nothing)
    }

    fn poll(&mut self) -> bool {
        self.running.as_ref().is_some_and(|running| {
            if !running.advance_as_started() {
                running.step();
            }
            running.state.try_borrow().is_ok_and(|state| state.result.is_some())
        })
    }

    fn cancel(&mut self) -> Result<()> {
        let state = self.running.as_ref().and_then(|running| running.state.try_borrow_mut().ok());
        let Some(mut state) = state.filter(|state| state.result.is_none() && state.cancelled.is_none()) else {
            return Ok(());
        };
        state.operation.cancel()?;
        let mut cancelled = Vec::new();
        for (index, request) in each(&mut state.operation.requests()).enumerate() {
            cancelled.extend(request.cancel_if_possible()?.then_some(index));
        }
        state.cancelled = Some(cancelled);
        Ok(())
    }

    fn end(&mut self, _: Outcome) -> Result<Status> {
        let running = self.running.take().and_then(Rc::into_inner).expect("no step is under way once it is ready");
        let State { operation, result, .. } = running.state.into_inner();
        self.idle = Some(operation);
        result.expect("it is ready")
    }

    fn discard(&mut self, _: Outcome) {
        self.idle = self.running.take().and_then(Rc::into_inner).map(|running| running.state.into_inner().operation);
    }

    fn buffers(&self) -> &B {
        self.idle.as_ref().expect(IDLE).buffer()
    }

    fn buffers_mut(&mut self) -> &mut B {
        self.idle.as_mut().expect(IDLE).buffer_mut()
    }

    fn release(self: Box<Self>) -> Option<B> {
        self.idle.map(C::into_buffer)
    }
}
