//! Named requests. Each works on a copy of the memory, and writes back what it received.

use ampi::{Pending, Request, Scalar, Status};

use super::Result;
use super::machine::Machine;
use crate::case::{Control, How, Transfer};

type Fill<T, B> = dyn Fn(&mut B, &[T]);
type WriteBack<T, B> = dyn Fn(&B, Status, &mut [T]);

/// How a buffer `B` is filled from the memory, and what of it goes back there.
pub(super) struct Binding<T, B> {
    pub fill: Box<Fill<T, B>>,
    pub write_back: Box<WriteBack<T, B>>,
}

pub(super) type AnyRequest<T> = Box<dyn BoundRequest<T>>;

/// A request with its binding.
pub(super) trait BoundRequest<T> {
    fn pending(&mut self) -> &mut dyn Pending;
    fn is_open(&self) -> bool;
    fn start(&mut self, memory: &[T]) -> ampi::Result<()>;
    fn wait(&mut self) -> ampi::Result<Status>;
    fn test(&mut self) -> ampi::Result<Option<Status>>;
    fn cancel(&mut self) -> ampi::Result<()>;
    fn write_back(&self, memory: &mut [T]) -> ampi::Result<()>;
}

impl<T, B> BoundRequest<T> for (Request<B>, Binding<T, B>) {
    fn pending(&mut self) -> &mut dyn Pending {
        &mut self.0
    }

    fn is_open(&self) -> bool {
        self.0.is_open()
    }

    fn start(&mut self, memory: &[T]) -> ampi::Result<()> {
        (self.1.fill)(self.0.data_mut()?, memory);
        self.0.start()
    }

    fn wait(&mut self) -> ampi::Result<Status> {
        self.0.wait()
    }

    fn test(&mut self) -> ampi::Result<Option<Status>> {
        self.0.test()
    }

    fn cancel(&mut self) -> ampi::Result<()> {
        self.0.cancel()
    }

    fn write_back(&self, memory: &mut [T]) -> ampi::Result<()> {
        self.0.data().map(|buffer| (self.1.write_back)(buffer, self.0.status(), memory))
    }
}

/// What a call on a buffer `B` returns: its result if it is blocking, and else its request.
pub(super) enum Issued<B: 'static> {
    Done(B, Status),
    Request(Request<B>),
}

impl<T: Scalar> Machine<T> {
    /// Writes back what a blocking call received, or keeps a request under its name.
    pub fn keep<B>(&mut self, step: &Transfer, issued: Issued<B>, binding: Binding<T, B>) {
        match issued {
            Issued::Done(buffer, status) => (binding.write_back)(&buffer, status, &mut self.memory),
            Issued::Request(request) => {
                self.requests.insert(step.request.clone().unwrap_or_default(), Box::new((request, binding)));
            }
        }
    }

    fn take(&mut self, name: &str) -> Result<AnyRequest<T>> {
        Ok(self.requests.remove(name).ok_or_else(|| format!("there is no request {name}"))?)
    }

    pub fn control(&mut self, control: &Control) -> Result<()> {
        match control {
            Control::Start { requests } => {
                self.with(requests, |all, memory| all.iter_mut().try_for_each(|it| it.start(memory)))
            }
            Control::Cancel { request } => self.with(std::slice::from_ref(request), |all, _| all[0].cancel()),
            Control::Wait { requests, how } => self.with(requests, |all, memory| {
                let were_open: Vec<bool> = all.iter().map(|request| request.is_open()).collect();
                while all.iter().any(|request| request.is_open()) {
                    complete_some(all, *how)?;
                }
                all.iter()
                    .zip(were_open)
                    .filter(|(_, was_open)| *was_open)
                    .try_for_each(|(it, _)| it.write_back(memory))
            }),
            Control::Free { request: Some(name), .. } => self.take(name).map(drop),
            Control::Free { comm, .. } => Ok(comm
                .as_ref()
                .and_then(|name| self.comms.remove(name))
                .map(drop)
                .ok_or("there is nothing to free")?),
        }
    }

    fn with(
        &mut self,
        names: &[String],
        action: impl FnOnce(&mut [AnyRequest<T>], &mut [T]) -> ampi::Result<()>,
    ) -> Result<()> {
        let distinct =
            || names.iter().enumerate().filter(|&(k, name)| !names[..k].contains(name)).map(|(_, name)| name);
        let mut requests = distinct().map(|name| self.take(name)).collect::<Result<Vec<_>>>()?;
        action(&mut requests, &mut self.memory)?;
        self.requests.extend(distinct().cloned().zip(requests));
        Ok(())
    }
}

fn complete_some<T>(requests: &mut [AnyRequest<T>], how: How) -> ampi::Result<()> {
    let mut list: Vec<_> = requests.iter_mut().map(|request| request.pending()).collect();
    match how {
        How::Wait => requests.iter_mut().try_for_each(|request| request.wait().map(drop)),
        How::Test => requests.iter_mut().try_for_each(|request| request.test().map(drop)),
        How::WaitAll => ampi::wait_all(&mut list),
        How::WaitAny => ampi::wait_any(&mut list).map(drop),
        How::WaitSome => ampi::wait_some(&mut list).map(drop),
        How::TestAll => ampi::test_all(&mut list).map(drop),
        How::TestAny => ampi::test_any(&mut list).map(drop),
        How::TestSome => ampi::test_some(&mut list).map(drop),
    }
}
