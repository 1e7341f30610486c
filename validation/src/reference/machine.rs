//! The state of all ranks, and the steps that concern one rank alone.

use std::collections::{BTreeMap, HashMap};

use super::Outcome;
use super::collectives::CollectiveId;
use super::graph::{Graph, Value};
use crate::case::{Boundary, Call, Case, CommName, Control, Local, Step, Table, Transfer};
use crate::group::Group;

/// A rank, and the index of one of its steps.
pub(crate) type StepId = (usize, usize);

/// One rank's part in a message or a collective, from its start on.
pub(super) struct Operation<'a> {
    pub id: StepId,
    pub step: &'a Step,
    pub group: usize,
    /// How many marks and rewinds the rank had passed at the start.
    pub boundaries_passed: usize,
    /// The rank's memory at the start, as the other ranks get it.
    pub memory: Vec<Value>,
    /// What it writes, known once it can complete.
    pub result: Option<Vec<(usize, Value)>>,
}

impl<'a> Operation<'a> {
    pub fn read(&self, positions: &[usize]) -> Vec<Value> {
        positions.iter().map(|&position| self.memory[position]).collect()
    }

    /// Checks what two parts of one message or collective must have in common, whatever its kind.
    pub fn expect_fit(&self, partner: &Self) -> Result<(), String> {
        let differs = if self.boundaries_passed != partner.boundaries_passed {
            "lies on the other side of a mark or rewind"
        } else if self.step.copies() != partner.step.copies() {
            "has another number of copies"
        } else {
            return Ok(());
        };
        Err(format!("it meets {} of rank {}, which {differs}", partner.step.to_text(), partner.id.0))
    }

    pub fn transfer(&self) -> &'a Transfer {
        let Step::Transfer(transfer) = self.step else { unreachable!("only transfers are paired as such") };
        transfer
    }
}

struct Request {
    made_by: StepId,
    group: usize,
    /// For a persistent collective, its next start.
    collective: Option<CollectiveId>,
    open: Option<usize>,
}

#[derive(Default)]
pub(super) struct Rank<'a> {
    memory: Vec<Value>,
    memory_at_mark: Vec<Value>,
    /// The marks and rewinds that it has passed.
    boundaries: Vec<(Boundary, StepId)>,
    next: usize,
    paused_at: Option<StepId>,
    /// Each communicator's group, and the step that made it.
    pub comms: HashMap<CommName, (usize, Option<StepId>)>,
    /// How many collectives it has joined, by group.
    joined: HashMap<usize, usize>,
    requests: BTreeMap<&'a str, Request>,
    waits_for: Vec<usize>,
}

#[derive(Default)]
pub(super) struct Machine<'a> {
    programs: &'a [Vec<Step>],
    seeds: &'a [Vec<f64>],
    pub graph: Graph,
    /// Disturbs the last bits of reductions, as another order of combining would.
    pub rounding: Option<fastrand::Rng>,
    pub ranks: Vec<Rank<'a>>,
    pub groups: Vec<Group>,
    pub operations: Vec<Operation<'a>>,
    pub unmatched_sends: Vec<usize>,
    pub unmatched_receives: Vec<usize>,
    /// The members that have arrived at each collective that still lacks some.
    pub arrivals: HashMap<CollectiveId, Vec<usize>>,
    /// Groups that are making an intercommunicator, and wait for the remote group.
    pub waiting_groups: Vec<Vec<usize>>,
    pub partners: Vec<(StepId, StepId)>,
}

impl<'a> Machine<'a> {
    pub fn new(case: &'a Case, memory: &Table, rounding: Option<fastrand::Rng>) -> Self {
        let mut machine = Self { programs: &case.steps, seeds: &case.seeds, rounding, ..Self::default() };
        machine.groups.push(Group::flat((0..case.ranks()).collect()));
        for (rank, row) in memory.iter().enumerate() {
            let input = |(position, &number)| match machine.ranks.first() {
                Some(first) if position < case.replicated => first.memory[position],
                _ => machine.graph.input(number, case.direction(0, rank, position)),
            };
            let memory: Vec<_> = row.iter().enumerate().map(input).collect();
            let comms = [(CommName::default(), (0, None))].into();
            machine.ranks.push(Rank { memory_at_mark: memory.clone(), memory, comms, ..Rank::default() });
        }
        machine
    }

    /// Always advances the first rank of `priorities` that can go on.
    pub fn run(mut self, priorities: &[usize]) -> Result<Outcome, String> {
        let inputs: Vec<_> = self.ranks.iter().map(|rank| rank.memory.clone()).collect();
        while let Some(&rank) = priorities.iter().find(|&&rank| self.can_advance(rank)) {
            self.advance(rank).map_err(|cause| self.at_last_step(rank, &cause))?;
        }
        for (rank, state) in self.ranks.iter().enumerate() {
            if !state.waits_for.is_empty() {
                return Err(self.at_last_step(rank, "it waits for ever"));
            }
            self.expect_no_open_request(rank).map_err(|cause| self.at_last_step(rank, &cause))?;
        }
        self.pair_boundaries()?;
        if let Some(&send) = self.unmatched_sends.first() {
            return Err(format!("nobody receives {}", self.operations[send].step.to_text()));
        }
        let outputs = self.ranks.iter().flat_map(|rank| &rank.memory).copied();
        let adjoint = self.graph.sweep(outputs.zip(self.seeds.iter().flatten().copied()));
        let table = |part: usize| inputs.iter().map(|row| row.iter().map(|x| adjoint(x)[part]).collect()).collect();
        let values = self.ranks.iter().map(|rank| rank.memory.iter().map(|value| value.number).collect()).collect();
        Ok(Outcome { values, gradient: table(0), curvature: table(1), partners: self.partners.clone() })
    }

    /// All ranks must pass the same marks and rewinds, so each is a partner of the first rank's.
    fn pair_boundaries(&mut self) -> Result<(), String> {
        let first = &self.ranks[0].boundaries;
        for (rank, state) in self.ranks.iter().enumerate() {
            if !state.boundaries.iter().map(|(kind, _)| kind).eq(first.iter().map(|(kind, _)| kind)) {
                return Err(format!("rank {rank} has other marks and rewinds than rank 0"));
            }
            self.partners.extend(first.iter().zip(&state.boundaries).map(|(one, other)| (one.1, other.1)));
        }
        Ok(())
    }

    fn at_last_step(&self, rank: usize, cause: &str) -> String {
        format!("rank {rank}, at {}: {cause}", self.programs[rank][self.ranks[rank].next - 1].to_text())
    }

    fn can_advance(&self, rank: usize) -> bool {
        match &self.ranks[rank].waits_for[..] {
            [] => self.ranks[rank].next < self.programs[rank].len(),
            operations => operations.iter().all(|&operation| self.operations[operation].result.is_some()),
        }
    }

    fn advance(&mut self, rank: usize) -> Result<(), String> {
        let state = &mut self.ranks[rank];
        if !state.waits_for.is_empty() {
            for operation in state.waits_for.drain(..) {
                for &(position, value) in self.operations[operation].result.iter().flatten() {
                    state.memory[position] =
                        if state.paused_at.is_some() { Value::constant(value.number) } else { value };
                }
            }
            return Ok(());
        }
        let id = (rank, state.next);
        state.next += 1;
        match self.step(id) {
            Step::Local(local) => self.compute(id, *local),
            Step::Control(control) => self.control(id, control),
            Step::Transfer(transfer) => self.transfer(id, transfer),
            Step::Epoch(epoch) => self.block_in_collective(id, self.group(rank, &epoch.comm)?),
            Step::Create(create) => self.block_in_collective(id, self.group(rank, &create.comm)?),
            Step::Boundary(boundary) => self.pass(id, *boundary),
        }
    }

    fn pass(&mut self, id: StepId, boundary: Boundary) -> Result<(), String> {
        let state = &mut self.ranks[id.0];
        state.boundaries.push((boundary, id));
        match boundary {
            Boundary::Mark => state.memory_at_mark.clone_from(&state.memory),
            Boundary::Rewind => state.memory.clone_from(&state.memory_at_mark),
        }
        self.expect_no_open_request(id.0)
    }

    fn step(&self, (rank, index): StepId) -> &'a Step {
        &self.programs[rank][index]
    }

    fn group(&self, rank: usize, name: &CommName) -> Result<usize, String> {
        Ok(self.ranks[rank].comms.get(name).ok_or("there is no such communicator")?.0)
    }

    fn compute(&mut self, id: StepId, local: Local) -> Result<(), String> {
        self.expect_free_buffers(id)?;
        let (state, graph) = (&mut self.ranks[id.0], &mut self.graph);
        let memory = &state.memory;
        let (to, value) = match local {
            Local::Add { to, from: [a, b] } => (to, graph.add(memory[a], memory[b])),
            Local::Mul { to, from: [a, b] } => (to, graph.mul(memory[a], memory[b])),
            Local::Sin { to, from: [a] } => (to, graph.sin(memory[a])),
            Local::Copy { to, from: [a] } => (to, memory[a]),
            Local::Const { to, value } => (to, Value::constant(value)),
            Local::Delay { .. } => return Ok(()),
            Local::Pause | Local::Resume => {
                self.partners.extend(state.paused_at.map(|pause| (pause, id)));
                state.paused_at = matches!(local, Local::Pause).then_some(id);
                return self.expect_no_open_request(id.0);
            }
        };
        let is_constant = state.paused_at.is_some() && !matches!(local, Local::Copy { .. });
        state.memory[to] = if is_constant { Value::constant(value.number) } else { value };
        Ok(())
    }

    fn transfer(&mut self, id: StepId, transfer: &'a Transfer) -> Result<(), String> {
        let group = self.group(id.0, &transfer.comm)?;
        let collective = (!transfer.call.is_message()).then(|| self.next_collective(id.0, group));
        let Some(name) = &transfer.request else {
            self.ranks[id.0].waits_for = self.start(id, group, collective)?;
            return Ok(());
        };
        let open = if transfer.persistent { None } else { Some(self.start(id, group, collective)?[0]) };
        if transfer.probe {
            self.ranks[id.0].waits_for.extend(open);
        }
        match self.ranks[id.0].requests.insert(name, Request { made_by: id, group, collective, open }) {
            Some(Request { open: Some(_), .. }) => Err("an open request has this name".into()),
            _ => Ok(()),
        }
    }

    fn control(&mut self, id: StepId, control: &'a Control) -> Result<(), String> {
        let rank = id.0;
        match control {
            Control::Start { requests } => {
                for name in requests {
                    let request = self.request(rank, name)?;
                    let (made_by, group, collective) = (request.made_by, request.group, request.collective);
                    if request.open.is_some() {
                        return Err("the request is open".into());
                    }
                    request.collective =
                        collective.map(|collective| CollectiveId { start: collective.start + 1, ..collective });
                    self.partners.push((made_by, id));
                    self.request(rank, name)?.open = Some(self.start(made_by, group, collective)?[0]);
                }
            }
            Control::Wait { requests, .. } => {
                for name in requests {
                    let open = self.request(rank, name)?.open.take();
                    self.ranks[rank].waits_for.extend(open);
                }
            }
            Control::Cancel { request } => {
                let &mut Request { open, made_by, .. } = self.request(rank, request)?;
                self.partners.push((made_by, id));
                self.cancel(open.ok_or("the request is not open")?)?;
            }
            Control::Free { request: Some(name), .. } => {
                let request = self.ranks[rank].requests.remove(name.as_str()).ok_or("there is no such request")?;
                self.partners.push((request.made_by, id));
                if request.open.is_some_and(|open| self.operations[open].transfer().call != Call::Send) {
                    return Err("only a send is freed while open".into());
                }
            }
            Control::Free { comm, .. } => {
                let freed = comm.as_ref().and_then(|name| self.ranks[rank].comms.remove(name));
                let (group, made_by) = freed.ok_or("there is no such communicator")?;
                self.partners.extend(made_by.map(|made_by| (made_by, id)));
                self.block_in_collective(id, group)?;
            }
        }
        Ok(())
    }

    fn request(&mut self, rank: usize, name: &str) -> Result<&mut Request, String> {
        self.ranks[rank].requests.get_mut(name).ok_or_else(|| format!("there is no request {name}"))
    }

    fn next_collective(&mut self, rank: usize, group: usize) -> CollectiveId {
        let number = self.ranks[rank].joined.entry(group).or_default();
        *number += 1;
        CollectiveId { group, number: *number, start: 0 }
    }

    fn block_in_collective(&mut self, id: StepId, group: usize) -> Result<(), String> {
        let collective = self.next_collective(id.0, group);
        self.ranks[id.0].waits_for = self.start(id, group, Some(collective))?;
        Ok(())
    }

    /// Starts a step: as a part of `collective` if that is given, and else as a send, a receive or both.
    fn start(&mut self, id: StepId, group: usize, collective: Option<CollectiveId>) -> Result<Vec<usize>, String> {
        self.expect_free_buffers(id)?;
        let first = self.operations.len();
        let state = &self.ranks[id.0];
        let as_sent = |&value: &Value| if state.paused_at.is_some() { Value::constant(value.number) } else { value };
        let memory = state.memory.iter().map(as_sent).collect();
        let (step, boundaries_passed) = (self.step(id), state.boundaries.len());
        let operation = |memory| Operation { id, step, group, boundaries_passed, memory, result: None };
        self.operations.push(operation(memory));
        match collective {
            Some(collective) => self.join(collective, first)?,
            None if self.operations[first].transfer().call == Call::Send => self.post_send(first)?,
            None if self.operations[first].transfer().call == Call::Receive => self.post_receive(first)?,
            None => {
                self.operations.push(operation(Vec::new()));
                self.post_receive(first + 1)?;
                self.post_send(first)?;
            }
        }
        Ok((first..self.operations.len()).collect())
    }

    fn open_steps(&self, rank: usize) -> impl Iterator<Item = &'a Step> {
        let open = self.ranks[rank].requests.values().filter(|request| request.open.is_some());
        open.map(|request| self.step(request.made_by))
    }

    fn expect_no_open_request(&self, rank: usize) -> Result<(), String> {
        self.open_steps(rank).next().map_or(Ok(()), |open| Err(format!("{} is still open", open.to_text())))
    }

    fn expect_free_buffers(&self, id: StepId) -> Result<(), String> {
        let clash = self.open_steps(id.0).find(|open| self.step(id).clashes_with(open));
        clash.map_or(Ok(()), |open| Err(format!("it touches a buffer of {}", open.to_text())))
    }
}
