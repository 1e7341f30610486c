//! What collectives, epochs and the constructors of communicators give, once all members have arrived.

use std::mem::discriminant;

use super::graph::Value;
use super::machine::Machine;
use crate::case::{AccessKind, Constructor, Create, Epoch, Op, Peer, Step, Transfer};
use crate::group::Group;

/// Which collective of a group this is, and which start if it is persistent.
#[derive(Clone, Copy, Eq, Hash, PartialEq)]
pub(super) struct CollectiveId {
    pub group: usize,
    pub number: usize,
    pub start: usize,
}

type Writes = Vec<(usize, Value)>;

fn are_alike(one: &Step, other: &Step) -> bool {
    let kind = |t: &Transfer| (t.call, t.op, t.form, t.request.is_some(), t.persistent);
    match (one, other) {
        (Step::Transfer(one), Step::Transfer(other)) => kind(one) == kind(other),
        (Step::Create(one), Step::Create(other)) => discriminant(&one.constructor) == discriminant(&other.constructor),
        _ => discriminant(one) == discriminant(other),
    }
}

impl<'a> Machine<'a> {
    pub fn join(&mut self, collective: CollectiveId, operation: usize) -> Result<(), String> {
        let group = self.groups[collective.group].clone();
        let arrived = self.arrivals.entry(collective).or_default();
        arrived.push(operation);
        let (first, this) = (&self.operations[arrived[0]], &self.operations[operation]);
        if !are_alike(first.step, this.step) {
            return Err(format!("it meets {} of rank {}", first.step.to_text(), first.id.0));
        }
        this.expect_fit(first)?;
        self.partners.push((first.id, this.id));
        if arrived.len() < group.size() {
            return Ok(());
        }
        let mut parts = std::mem::take(arrived);
        parts.sort_by_key(|&part| group.member(self.operations[part].id.0));
        let results = match this.step {
            Step::Transfer(_) => {
                (0..parts.len()).map(|m| self.received(&group, &parts, m)).collect::<Result<_, _>>()?
            }
            Step::Epoch(_) => self.epoch(&parts).ok_or("an access lies outside its window")?,
            Step::Create(_) => return self.create(&group, parts),
            _ => vec![Vec::new(); parts.len()],
        };
        for (part, result) in parts.into_iter().zip(results) {
            self.operations[part].result = Some(result);
        }
        Ok(())
    }

    fn received(&mut self, group: &Group, parts: &[usize], member: usize) -> Result<Writes, String> {
        let transfer = self.operations[parts[member]].transfer();
        let root = match transfer.root {
            Some(Peer::Number(rank)) => group.peers(member).start + rank,
            Some(Peer::None) => return Ok(Vec::new()),
            _ => member,
        };
        let block_from = |(from, block): (usize, usize)| {
            let sender = &self.operations[parts[from]];
            sender.read(sender.transfer().send.blocks().get(block).map_or(&[], Vec::as_slice))
        };
        let origins = group.origins(transfer.call, root, member);
        let mut blocks: Vec<_> = origins.into_iter().map(|origin| origin.map(block_from)).collect();
        if let Some(op) = transfer.op {
            blocks = vec![self.reduce(op, blocks.into_iter().flatten().collect())?];
        }
        let mut writes = Vec::new();
        for (index, block) in blocks.into_iter().enumerate() {
            let room = transfer.receive.blocks().get(index).cloned().unwrap_or_default();
            match block {
                Some(block) if block.len() != room.len() => return Err("the counts do not match".into()),
                block => writes.extend(room.into_iter().zip(block.unwrap_or_default())),
            }
        }
        Ok(writes)
    }

    fn reduce(&mut self, op: Op, operands: Vec<Vec<Value>>) -> Result<Option<Vec<Value>>, String> {
        if operands.iter().any(|operand| operand.len() != operands[0].len()) {
            return Err("the counts do not match".into());
        }
        let rounds = operands.len() > 1 && matches!(op, Op::Sum | Op::Product | Op::Hypot | Op::Affine);
        let mut result = operands.into_iter().reduce(|lower, higher| self.graph.combine(op, &lower, &higher));
        if let Some(random) = self.rounding.as_mut().filter(|_| rounds) {
            for value in result.iter_mut().flatten() {
                value.number *= 1.0 + 4.0 * f64::EPSILON * (2.0 * random.f64() - 1.0);
            }
        }
        Ok(result)
    }

    fn epoch(&mut self, parts: &[usize]) -> Option<Vec<Writes>> {
        let epoch_of = |member: usize| -> Option<&'a Epoch> {
            if let Step::Epoch(epoch) = self.operations[*parts.get(member)?].step { Some(epoch) } else { None }
        };
        let mut writes = vec![Writes::new(); parts.len()];
        for (member, &part) in parts.iter().enumerate() {
            for call in &epoch_of(member)?.calls {
                let run = epoch_of(call.rank)?.buffer.get(call.at..call.at + call.send.len() + call.receive.len())?;
                let target = &self.operations[parts[call.rank]];
                writes[member].extend(call.receive.iter().copied().zip(target.read(run)));
                for (&position, mut value) in run.iter().zip(self.operations[part].read(&call.send)) {
                    if call.kind == AccessKind::Accumulate {
                        let latest = writes[call.rank].iter().rfind(|write| write.0 == position);
                        value = self.graph.add(latest.map_or(target.memory[position], |write| write.1), value);
                    }
                    writes[call.rank].push((position, value));
                }
            }
        }
        Some(writes)
    }

    fn creation(&self, operation: usize) -> &'a Create {
        let Step::Create(create) = self.operations[operation].step else { unreachable!("all members do the same") };
        create
    }

    fn create(&mut self, group: &Group, mut parts: Vec<usize>) -> Result<(), String> {
        let made = if let Constructor::Intercommunicator { remote_leader } = self.creation(parts[0]).constructor {
            let answers = |side: &Vec<usize>| {
                let names_us = matches!(self.creation(side[0]).constructor,
                    Constructor::Intercommunicator { remote_leader } if remote_leader == group.world_ranks[0]);
                names_us && self.operations[side[0]].id.0 == remote_leader
            };
            let Some(index) = self.waiting_groups.iter().position(answers) else {
                self.waiting_groups.push(parts);
                return Ok(());
            };
            parts.extend(self.waiting_groups.remove(index));
            let remote = &self.operations[parts[group.size()]];
            self.partners.push((self.operations[parts[0]].id, remote.id));
            vec![Group::inter(group, &self.groups[remote.group])]
        } else {
            group.derive(&parts.iter().map(|&part| &self.creation(part).constructor).collect::<Vec<_>>())?
        };
        for part in parts {
            let (id, name) = (self.operations[part].id, self.creation(part).name.clone());
            if let Some(index) = made.iter().position(|group| group.world_ranks.contains(&id.0)) {
                self.ranks[id.0].comms.insert(name, (self.groups.len() + index, Some(id)));
            }
            self.operations[part].result = Some(Vec::new());
        }
        self.groups.extend(made);
        Ok(())
    }
}
