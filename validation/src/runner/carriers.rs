//! Sends and receives whose numbers travel in something other than a flat buffer.

use ampi::{Communicator, Composite, Element, Pending, Request, Scalar, Source, Status, Structure, To};

use super::Result;
use super::machine::Machine;
use super::messages::{destination, source};
use super::requests::{Binding, Issued};
use crate::case::{Call, Carrier, Transfer};

/// Holds the numbers of one message.
trait Payload<T>: 'static {
    fn load(&mut self, numbers: Vec<T>);
    fn unload(&self, status: Status) -> Vec<T>;
}

/// Active and plain fields, with padding.
#[derive(Clone, Copy, Element)]
struct Numbered<T> {
    index: u32,
    number: T,
}

impl<T: Scalar> Payload<T> for Vec<Numbered<T>> {
    fn load(&mut self, numbers: Vec<T>) {
        *self = (0..).zip(numbers).map(|(index, number)| Numbered { index, number }).collect();
    }

    fn unload(&self, status: Status) -> Vec<T> {
        assert!((0..).zip(self).all(|(index, item)| item.index == index), "a plain field has changed");
        self[..status.count()].iter().map(|item| item.number).collect()
    }
}

/// A recursive structure. A link holds one number, or a run of them where the list would else grow too deep.
#[derive(Structure)]
enum List<T> {
    End(String),
    Link(T, Box<List<T>>),
    Run(Vec<T>, Box<List<T>>),
}

const MOST_LINKS: usize = 40;

impl<T: Scalar> Payload<T> for List<T> {
    fn load(&mut self, numbers: Vec<T>) {
        let link = |rest, run: &[T]| match run {
            [number] => Self::Link(*number, Box::new(rest)),
            _ => Self::Run(run.into(), Box::new(rest)),
        };
        *self = numbers.chunks(numbers.len().div_ceil(MOST_LINKS).max(1)).rfold(Self::End("end".into()), link);
    }

    fn unload(&self, _: Status) -> Vec<T> {
        let (mut numbers, mut list) = (Vec::new(), self);
        loop {
            let (run, rest) = match list {
                Self::End(_) => return numbers,
                Self::Link(number, rest) => (std::slice::from_ref(number), rest),
                Self::Run(run, rest) => (&run[..], rest),
            };
            numbers.extend_from_slice(run);
            list = rest;
        }
    }
}

/// What a receive of a structure holds.
impl<T: Scalar> Payload<T> for Option<List<T>> {
    fn load(&mut self, _: Vec<T>) {}

    fn unload(&self, status: Status) -> Vec<T> {
        self.as_ref().map_or_else(Vec::new, |list| list.unload(status))
    }
}

#[derive(Clone, Copy)]
enum Partner {
    To(To),
    From(Source),
}

/// A user's request around one of ampi's.
struct Wrapper<T: Scalar> {
    comm: Communicator,
    partner: Partner,
    numbers: Vec<T>,
    inner: Option<Request<Vec<T>>>,
}

impl<T: Scalar> Composite for Wrapper<T> {
    fn start(&mut self) -> ampi::Result<()> {
        self.inner = Some(match self.partner {
            Partner::To(to) => self.comm.immediate_send(self.numbers.clone(), to)?,
            Partner::From(from) => self.comm.immediate_receive(self.numbers.clone(), from)?,
        });
        Ok(())
    }

    fn requests(&mut self) -> Vec<&mut dyn Pending> {
        self.inner.iter_mut().map(|request| request as _).collect()
    }

    fn step(&mut self, finished: &[(usize, Status)]) -> ampi::Result<Option<Status>> {
        self.numbers = self.inner.take().expect("it has started").into_data()?;
        Ok(Some(finished[0].1))
    }
}

impl<T: Scalar> Payload<T> for Wrapper<T> {
    fn load(&mut self, numbers: Vec<T>) {
        self.numbers = numbers;
    }

    fn unload(&self, status: Status) -> Vec<T> {
        self.numbers[..status.count()].into()
    }
}

impl<T: Scalar> Machine<T> {
    /// A blocking step is its request, waited for at once.
    pub fn carried_message(&mut self, step: &Transfer) -> Result<()> {
        let (comm, is_send) = (self.comm(&step.comm)?, step.call == Call::Send);
        if !(is_send || step.call == Call::Receive) || step.probe {
            return Err("only a send, or a receive without a probe, has a carrier".into());
        }
        macro_rules! carry {
            ($immediate:ident / $persistent:ident ($empty:expr, $partner:expr)) => {
                carry!($empty, |payload| (comm.$immediate(payload, $partner), comm.$persistent(payload, $partner)))
            };
            ($empty:expr, |$payload:pat_param| ($immediate:expr, $persistent:expr)) => {
                self.carry(step, $empty, |$payload| Ok(if step.persistent { $persistent? } else { $immediate? }))
            };
        }
        let (elements, list) = (Vec::<Numbered<T>>::new(), List::<T>::End(String::new()));
        match (step.carrier, is_send) {
            (Carrier::Flat, _) => unreachable!("it needs no carrier"),
            (Carrier::Elements, true) => carry!(immediate_send / persistent_send(elements, destination(step)?)),
            (Carrier::Elements, false) => carry!(immediate_receive / persistent_receive(elements, source(step)?)),
            (Carrier::Content, true) => {
                carry!(immediate_send_content / persistent_send_content(list, destination(step)?))
            }
            (Carrier::Content, false) => {
                carry!(immediate_receive_content / persistent_receive_content(list, source(step)?))
            }
            (Carrier::Structure, true) => {
                carry!(immediate_send_structure / persistent_send_structure(list, destination(step)?))
            }
            (Carrier::Structure, false) => carry!(None::<List<T>>, |_| (
                comm.immediate_receive_structure(source(step)?),
                comm.persistent_receive_structure(source(step)?)
            )),
            (Carrier::Composite, _) => {
                let partner = if is_send { Partner::To(destination(step)?) } else { Partner::From(source(step)?) };
                carry!(Wrapper { comm: comm.clone(), partner, numbers: Vec::new(), inner: None }, |wrapper| (
                    comm.immediate_composite(wrapper),
                    comm.persistent_composite(wrapper)
                ))
            }
            (Carrier::Partitions, _) => self.in_partitions(step, &comm),
        }
    }

    fn carry<C: Payload<T>>(
        &mut self,
        step: &Transfer,
        mut payload: C,
        request: impl FnOnce(C) -> Result<Request<C>>,
    ) -> Result<()> {
        let (read, room) = ([step.send.positions(), step.receive.positions()].concat(), step.receive.positions());
        let binding = Binding::<T, C> {
            fill: Box::new(move |payload, memory| {
                payload.load(read.iter().map(|&position| memory[position]).collect())
            }),
            write_back: Box::new(move |payload, status, memory| {
                if !room.is_empty() {
                    room.iter().zip(payload.unload(status)).for_each(|(&position, number)| memory[position] = number);
                }
            }),
        };
        (binding.fill)(&mut payload, &self.memory);
        let mut request = request(payload)?;
        let issued = if step.request.is_some() {
            Issued::Request(request)
        } else {
            let status = request.wait()?;
            Issued::Done(request.into_data()?, status)
        };
        self.keep(step, issued, binding);
        Ok(())
    }

    /// Each number, with its copies, leaves by itself, the last one first, and all arrive as one partition.
    fn in_partitions(&mut self, step: &Transfer, comm: &Communicator) -> Result<()> {
        let (sent, room) = (step.send.positions(), step.receive.positions());
        if step.request.is_some() {
            return Err("a message in partitions is blocking".into());
        } else if step.call == Call::Send {
            let numbers = sent.iter().map(|&position| self.memory[position]).collect();
            let partitions = sent.len() / step.copies.map_or(1, usize::from);
            let mut send = comm.partitioned_send(numbers, partitions, destination(step)?)?;
            send.start()?;
            (0..partitions).rev().try_for_each(|partition| send.ready(partition))?;
            send.wait()?;
        } else {
            let mut receive = comm.partitioned_receive(vec![T::zero(); room.len()], 1, source(step)?)?;
            receive.start()?;
            room.into_iter().zip(receive.into_data()?).for_each(|(position, number)| self.memory[position] = number);
        }
        Ok(())
    }
}
