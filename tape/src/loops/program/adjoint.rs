//! Extends a kernel's graph by its adjoint.

use std::ops::Neg;

use super::graph::{Binary, Graph, LoadSource, Node, NodeId, Operation, Unary};
use super::schedule::Program;
use super::traced::{KernelGraph, Mask, Traced, extend, with_graph};
use crate::scalar::Arithmetic;
use crate::scalar::function_names::{with_binary_functions, with_unary_functions};
use crate::scalar::rules;

impl KernelGraph {
    /// The program that gives the outputs, unless it would need users' own functions.
    pub fn primal(&self) -> Option<Program> {
        let results: Vec<_> = self.outputs.iter().map(|output| output.0).enumerate().collect();
        (self.graph.logged == 0).then(|| Program::new(&self.graph, &results))
    }
    /// The program that gives the adjoints of the inputs for which `is_active` is set. It leaves out those that are always
    /// zero, except of the inputs that are `required`.
    pub fn adjoint(self, is_active: &[bool], required: impl Iterator<Item = usize>) -> Program {
        let is_varying = varying(&self.graph, is_active);
        let mut builder = AdjointBuilder { adjoints: vec![None; is_varying.len()], is_varying };
        let (graph, results) = extend(self.graph, || {
            for (position, &output) in self.outputs.iter().enumerate() {
                builder.add(output, || SignedAdjoint::plus(Traced::load(LoadSource::Seed(position))));
            }
            let mut results: Vec<_> =
                (0..builder.is_varying.len() as NodeId).rev().filter_map(|id| builder.reverse(id)).collect();
            let missing: Vec<_> = required.filter(|&input| results.iter().all(|&(other, _)| other != input)).collect();
            results.extend(missing.into_iter().map(|input| (input, Traced::constant(0.0).0)));
            results
        });
        Program::new(&graph, &results)
    }
}

/// Which nodes have a derivative with respect to the active inputs.
fn varying(graph: &Graph, is_active: &[bool]) -> Vec<bool> {
    let mut is_varying = Vec::with_capacity(graph.nodes.len());
    for (&node, id) in graph.nodes.iter().zip(0..) {
        let of = |operand: NodeId| is_varying[operand as usize];
        is_varying.push(match node {
            Node::Load(LoadSource::Input(position)) => is_active[position],
            Node::Load(_) => arguments(graph, id).iter().any(|&[argument, _]| of(argument)),
            Node::Constant(_)
            | Node::Apply(Operation::Less | Operation::LessEqual | Operation::Equal | Operation::Staircase(_), _) => {
                false
            }
            Node::Apply(_, [a, b, _]) => of(a) || of(b),
        });
    }
    is_varying
}

/// If the node is the value of a user's own function: its arguments, with their partial derivatives.
fn arguments(graph: &Graph, id: NodeId) -> &[[NodeId; 2]] {
    graph.elementary.binary_search_by_key(&id, |(value, _)| *value).map_or(&[], |found| &graph.elementary[found].1)
}

/// An adjoint with a separate sign. Negating it costs no instruction, since a later sum becomes a difference.
#[derive(Clone, Copy)]
struct SignedAdjoint {
    number: Traced,
    is_negated: bool,
}

impl SignedAdjoint {
    fn plus(number: Traced) -> Self {
        Self { number, is_negated: false }
    }

    fn map(self, f: impl FnOnce(Traced) -> Traced) -> Self {
        Self { number: f(self.number), ..self }
    }

    fn times(self, partial: Traced) -> Self {
        match with_graph(|graph| graph.node(partial.0)) {
            Node::Apply(Operation::Negate, [negated, ..]) => -self.times(Traced(negated)),
            Node::Constant(bits) if f64::from_bits(bits) == 1.0 => self,
            Node::Constant(bits) if f64::from_bits(bits).is_normal() => {
                Self::plus(self.number * if self.is_negated { -partial } else { partial })
            }
            _ => self.map(|number| number.binary(Operation::Chain, partial)),
        }
    }

    fn sum(self, other: Self) -> Self {
        match (self.is_negated, other.is_negated) {
            (false, true) => Self::plus(self.number - other.number),
            (true, false) => Self::plus(other.number - self.number),
            _ => self.map(|number| number + other.number),
        }
    }
}

impl Neg for SignedAdjoint {
    type Output = Self;

    fn neg(self) -> Self {
        Self { is_negated: !self.is_negated, ..self }
    }
}

/// Reverse mode on the graph: it visits the kernel's nodes backwards, and adds the nodes that compute their adjoints.
struct AdjointBuilder {
    is_varying: Vec<bool>,
    adjoints: Vec<Option<SignedAdjoint>>,
}

macro_rules! partials {
    ($kind:ident $function:ident $arguments:tt $($name:ident)*) => {
        match $function {
            $($kind::$name => rules::$name $arguments),*
        }
    };
}

impl AdjointBuilder {
    fn add(&mut self, to: Traced, term: impl FnOnce() -> SignedAdjoint) {
        if self.is_varying[to.0 as usize] {
            let (adjoint, term) = (&mut self.adjoints[to.0 as usize], term());
            *adjoint = Some(adjoint.map_or(term, |adjoint| adjoint.sum(term)));
        }
    }

    /// Passes a node's adjoint on to its operands. For an input, gives its position and its adjoint.
    fn reverse(&mut self, id: NodeId) -> Option<(usize, NodeId)> {
        let adjoint = self.adjoints[id as usize]?;
        match with_graph(|graph| graph.node(id)) {
            Node::Load(LoadSource::Input(position)) => {
                return Some((position, if adjoint.is_negated { -adjoint.number } else { adjoint.number }.0));
            }
            Node::Load(_) | Node::Constant(_) => {
                for [argument, partial] in with_graph(|graph| arguments(graph, id).to_vec()) {
                    self.add(Traced(argument), || adjoint.times(Traced(partial)));
                }
            }
            Node::Apply(operation, operands) => self.propagate(operation, operands.map(Traced), Traced(id), adjoint),
        }
        None
    }

    fn propagate(&mut self, operation: Operation, [a, b, c]: [Traced; 3], result: Traced, adjoint: SignedAdjoint) {
        let (zero, one) = (Traced::constant(0.0), Traced::constant(1.0));
        let by_partials = |partials: [Traced; 2]| partials.map(|partial| Some(adjoint.times(partial)));
        let by_partial = |partial: Traced| [Some(adjoint.times(partial)), None];
        let by_choice = |is_first: Traced| {
            let choose = |first, second| Traced::select(Mask(is_first), first, second);
            [Some(adjoint.map(|number| choose(number, zero))), Some(adjoint.map(|number| choose(zero, number)))]
        };
        let swapped = |[first, second]: [Option<SignedAdjoint>; 2]| [second, first];
        let terms = match operation {
            Operation::Negate => [Some(-adjoint), None],
            Operation::Add => by_partials([one, one]),
            Operation::Subtract => [Some(adjoint), Some(-adjoint)],
            Operation::Multiply => by_partials([b, a]),
            Operation::Divide => by_partials(rules::div(a, b, result)),
            Operation::Min => swapped(by_choice(a.binary(Operation::MinIsSecond, b))),
            Operation::Max => swapped(by_choice(a.binary(Operation::MaxIsSecond, b))),
            Operation::Select => by_choice(c),
            Operation::Unary(Unary::abs) => by_partial(a.unary(Operation::AbsSlope)),
            Operation::Unary(function) => by_partial(with_unary_functions!(partials, Unary, function, (a, result))),
            Operation::Binary(function) => {
                by_partials(with_binary_functions!(partials, Binary, function, (a, b, result)))
            }
            Operation::Power(n) => by_partial(rules::powi(a, n)),
            _ => unreachable!("the other operations are constant, or occur only in adjoints"),
        };
        for (operand, term) in [a, b].into_iter().zip(terms) {
            term.into_iter().for_each(|term| self.add(operand, || term));
        }
    }
}
