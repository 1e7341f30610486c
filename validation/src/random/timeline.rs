//! Decides when each rank starts, completes, restarts and frees its part of an operation.

use super::Generator;
use crate::case::{Call, CommName, Control, How, Mode, Peer, Step, Transfer};

#[derive(Clone, Copy, PartialEq)]
enum State {
    Planned,
    Open,
    Done,
}

/// One rank's step in an exchange.
#[derive(Clone)]
pub(super) struct Part {
    rank: usize,
    step: Step,
    state: State,
}

impl Part {
    pub fn new(rank: usize, step: Step) -> Self {
        Self { rank, step, state: State::Planned }
    }

    fn transfer(&self) -> Option<&Transfer> {
        if let Step::Transfer(transfer) = &self.step { Some(transfer) } else { None }
    }

    fn request(&self) -> Option<String> {
        self.transfer()?.request.clone()
    }

    fn is_persistent(&self) -> bool {
        self.transfer().is_some_and(|transfer| transfer.persistent)
    }

    /// Whether it may wait for the other parts to start.
    fn blocks(&self) -> bool {
        self.transfer().is_none_or(|t| t.probe || (t.request.is_none() && t.mode != Mode::Buffered))
    }
}

/// Which other exchanges on its communicator an exchange must not overtake.
#[derive(Clone, Copy)]
pub(super) enum MatchOrder {
    Collective,
    /// Persistent collectives start in any order.
    Unordered,
    /// From one member to another, with the tag that the receiver asks for.
    Message(usize, usize, Peer),
}

impl MatchOrder {
    fn is_ordered_with(self, other: Self) -> bool {
        match (self, other) {
            (Self::Collective, Self::Collective) => true,
            (Self::Message(from, to, tag), Self::Message(other_from, other_to, other_tag)) => {
                (from, to) == (other_from, other_to) && (tag == other_tag || [tag, other_tag].contains(&Peer::Any))
            }
            _ => false,
        }
    }
}

/// A message or a collective, with the parts of all ranks.
#[derive(Clone)]
pub(super) struct Exchange {
    comm: CommName,
    order: MatchOrder,
    parts: Vec<Part>,
    pub can_restart: bool,
}

impl Generator {
    pub(super) fn steps_holding_buffers(&self, rank: usize) -> impl Iterator<Item = &Step> {
        let parts = self.exchanges.iter().flat_map(|exchange| &exchange.parts);
        parts.filter(move |part| part.rank == rank && part.state != State::Done).map(|part| &part.step)
    }

    /// Makes a step blocking (0), nonblocking (1) or persistent (2).
    pub(super) fn timed(&mut self, transfer: Transfer, timing: usize) -> Step {
        Step::Transfer(Transfer {
            request: (timing > 0).then(|| self.new_name('r')),
            persistent: timing > 1,
            ..transfer
        })
    }

    /// Adds an exchange and sets up its persistent parts. It starts later.
    pub(super) fn plan(&mut self, comm: &CommName, mut order: MatchOrder, mut parts: Vec<Part>) {
        self.enlarge(parts.iter_mut().map(|part| &mut part.step));
        let can_restart = parts.iter().any(Part::is_persistent);
        if can_restart && matches!(order, MatchOrder::Collective) {
            self.start_all_on(comm);
            order = MatchOrder::Unordered;
        }
        for part in parts.iter().filter(|part| part.is_persistent()) {
            self.steps[part.rank].push(part.step.clone());
        }
        self.exchanges.push(Exchange { comm: comm.clone(), order, parts, can_restart });
    }

    /// Adds a collective that blocks, and runs it at once.
    pub(super) fn run_blocking(&mut self, comm: &CommName, parts: Vec<Part>) {
        self.plan(comm, MatchOrder::Collective, parts);
        self.start_whole(self.exchanges.len() - 1);
    }

    /// Starts the first part of the newest exchange.
    pub(super) fn start_newest(&mut self) {
        self.start(self.exchanges.len() - 1, 0);
    }

    pub(super) fn start_all_on(&mut self, comm: &CommName) {
        for exchange in 0..self.exchanges.len() {
            if self.exchanges[exchange].comm == *comm {
                self.start_whole(exchange);
            }
        }
    }

    /// Starts all that is planned on a communicator, and forbids restarts, so that it can be freed.
    pub(super) fn prepare_to_free(&mut self, comm: &CommName) {
        self.start_all_on(comm);
        self.exchanges.iter_mut().filter(|exchange| exchange.comm == *comm).for_each(|old| old.can_restart = false);
    }

    /// The exchange and the index of each part that passes a test.
    fn parts_where(&self, test: impl Fn(&Exchange, &Part) -> bool) -> Vec<(usize, usize)> {
        let all = self.exchanges.iter().enumerate().flat_map(|(e, all)| (0..all.parts.len()).map(move |p| (e, p)));
        all.filter(|&(e, p)| test(&self.exchanges[e], &self.exchanges[e].parts[p])).collect()
    }

    pub(super) fn start_something(&mut self) -> Option<()> {
        let (exchange, part) = self.random.choice(self.parts_where(|_, part| part.state == State::Planned))?;
        if self.one_in(3) {
            self.start_whole(exchange)
        } else {
            self.start(exchange, part)
        }
        Some(())
    }

    fn start(&mut self, exchange: usize, part: usize) {
        if self.exchanges[exchange].parts[part].blocks() {
            self.start_whole(exchange)
        } else {
            self.write(exchange, part)
        }
    }

    fn start_whole(&mut self, exchange: usize) {
        let parts = self.exchanges[exchange].parts.clone();
        // Older exchanges start first: a rank that blocks in this one could not start them any more.
        for (index, _) in parts.iter().enumerate().filter(|(_, part)| part.state == State::Planned) {
            self.start_older(exchange, index);
        }
        for blocks in [false, true] {
            (0..parts.len()).filter(|&part| parts[part].blocks() == blocks).for_each(|part| self.write(exchange, part));
        }
    }

    /// Starts what MPI's matching order puts before this part.
    fn start_older(&mut self, exchange: usize, part: usize) {
        for older in 0..exchange {
            let (old, new) = (&self.exchanges[older], &self.exchanges[exchange]);
            let is_ordered = old.comm == new.comm && old.order.is_ordered_with(new.order);
            // Exchanges that are ordered with each other list the same ranks in the same order.
            if is_ordered && old.parts[part].state == State::Planned {
                self.start(older, part);
            }
        }
    }

    fn write(&mut self, exchange: usize, index: usize) {
        if self.exchanges[exchange].parts[index].state != State::Planned {
            return;
        }
        self.start_older(exchange, index);
        let part = &mut self.exchanges[exchange].parts[index];
        part.state = if part.request().is_some() { State::Open } else { State::Done };
        let steps = &mut self.steps[part.rank];
        match steps.last_mut() {
            _ if !part.is_persistent() => steps.push(part.step.clone()),
            Some(Step::Control(Control::Start { requests })) => requests.extend(part.request()),
            _ => steps.push(Step::Control(Control::Start { requests: Vec::from_iter(part.request()) })),
        }
    }

    /// Waits for some of a rank's requests whose partners have all started, or drops an open send.
    pub(super) fn complete_something(&mut self, rank: usize) -> Option<()> {
        let mut ready = self.parts_where(|exchange, part| {
            let have_started = exchange.parts.iter().all(|part| part.state != State::Planned);
            part.rank == rank && part.state == State::Open && have_started
        });
        self.random.shuffle(&mut ready);
        let &(exchange, index) = ready.first()?;
        let is_send = self.exchanges[exchange].parts[index].transfer()?.call == Call::Send;
        if is_send && self.one_in(5) {
            self.free(exchange, index);
            return Some(());
        }
        ready.truncate(self.random.usize(1..=ready.len()));
        let mut requests = Vec::new();
        for (exchange, index) in ready {
            self.exchanges[exchange].parts[index].state = State::Done;
            requests.extend(self.exchanges[exchange].parts[index].request());
        }
        self.wait(rank, requests);
        Some(())
    }

    pub(super) fn wait(&mut self, rank: usize, requests: Vec<String>) {
        use How::{Test, TestAll, TestAny, TestSome, Wait, WaitAll, WaitAny, WaitSome};
        let how = self.pick(&[Wait, WaitAll, WaitAny, WaitSome, Test, TestAll, TestAny, TestSome]);
        self.steps[rank].push(Step::Control(Control::Wait { requests, how }));
    }

    fn free(&mut self, exchange: usize, index: usize) {
        self.exchanges[exchange].can_restart = false;
        let part = &mut self.exchanges[exchange].parts[index];
        part.state = State::Done;
        self.steps[part.rank].push(Step::Control(Control::Free { request: part.request(), comm: None }));
    }

    pub(super) fn complete_all(&mut self, rank: usize) {
        for (exchange, _) in self.parts_where(|_, part| part.rank == rank && part.state != State::Done) {
            self.start_whole(exchange);
        }
        while self.complete_something(rank).is_some() {}
    }

    /// Runs an exchange with persistent parts once more, or frees one of its requests.
    pub(super) fn restart_something(&mut self) -> Option<()> {
        let (old, index) = self.random.choice(self.parts_where(|old, part| old.can_restart && part.is_persistent()))?;
        let mut again = self.exchanges[old].clone();
        for part in again.parts.iter().filter(|part| part.state != State::Done) {
            self.complete_all(part.rank);
        }
        let clashes = |part: &Part| self.steps_holding_buffers(part.rank).any(|open| part.step.clashes_with(open));
        if !self.exchanges[old].can_restart || again.parts.iter().any(clashes) {
            return None;
        }
        if self.one_in(8) {
            self.free(old, index);
            return Some(());
        }
        again.parts.iter_mut().for_each(|part| part.state = State::Planned);
        self.exchanges[old].can_restart = false;
        self.exchanges.push(again);
        Some(())
    }
}
