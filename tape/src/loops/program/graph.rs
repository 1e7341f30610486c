//! The operations of a kernel, each distinct one held once.

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

use crate::scalar::function_names::{with_binary_functions, with_step_functions, with_unary_functions};
use crate::scalar::rules;
use crate::scalar::terms::Term;
use crate::scalar::{Arithmetic, Private, Value, words};

/// A node's place in its graph. Operands come before their results.
pub type NodeId = u32;

/// Where the adjoint program loads a number from, for each item.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum LoadSource {
    /// One of the kernel's inputs.
    Input(usize),
    /// The adjoint of one of its outputs.
    Seed(usize),
    /// A result of a user's own function or table.
    Logged(usize),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Node {
    Load(LoadSource),
    /// The bits of an `f64`.
    Constant(u64),
    /// An operation of fewer than three operands repeats its first in the other places.
    Apply(Operation, [NodeId; 3]),
}

/// What an instruction computes. A comparison gives a mask, which is the number 1 or 0.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Operation {
    Negate,
    Add,
    Subtract,
    Multiply,
    Divide,
    /// A product of the chain rule, in which zero times anything is zero.
    Chain,
    /// The third operand plus, or minus, the product of the others.
    AddProduct,
    SubtractProduct,
    AddChain,
    SubtractChain,
    Less,
    LessEqual,
    Equal,
    Min,
    Max,
    MinIsSecond,
    MaxIsSecond,
    /// The first operand where the third is set, and else the second.
    Select,
    /// The derivative of `abs`.
    AbsSlope,
    Term(Term),
    Unary(Unary),
    Binary(Binary),
    /// A function whose derivative is zero, such as `floor`.
    Staircase(Staircase),
    Power(i32),
}

/// An enum of functions that [`Arithmetic`] has by the same names.
macro_rules! functions {
    ($enum:ident $arguments:tt $($name:ident)*) => {
        #[derive(Clone, Copy, PartialEq, Eq, Hash)]
        #[allow(non_camel_case_types)]
        pub enum $enum {
            $($name),*
        }

        impl $enum {
            fn apply<A: Arithmetic>(self, x: [A; 2]) -> A {
                match self {
                    $(Self::$name => functions!(@call $name x $arguments)),*
                }
            }
        }
    };
    (@call $name:ident $x:ident ($($index:tt)*)) => { A::$name($($x[$index]),*) };
}
with_unary_functions!(functions, Unary, (0));
with_step_functions!(functions, Staircase, (0));
with_binary_functions!(functions, Binary, (0 1));

impl Operation {
    /// Whether a kernel's operation is one that processors have, and so rounds alike wherever it runs.
    pub fn is_basic(self) -> bool {
        match self {
            Self::Unary(function) => matches!(function, Unary::abs | Unary::recip | Unary::sqrt),
            _ => !matches!(self, Self::Term(_) | Self::Binary(_) | Self::Staircase(_) | Self::Power(_)),
        }
    }
    /// It is inlined, so that the `match` vanishes where the operation is a constant.
    #[inline(always)]
    pub fn apply<V: Value>(self, a: V, b: V, c: V) -> V {
        let mask = |is_set: bool| if is_set { V::one() } else { V::zero() };
        match self {
            Self::Negate => -a,
            Self::Add => a + b,
            Self::Subtract => a - b,
            Self::Multiply => a * b,
            Self::Divide => a / b,
            Self::Chain => chain(a, b),
            Self::AddProduct => c + a * b,
            Self::SubtractProduct => c - a * b,
            Self::AddChain => c + chain(a, b),
            Self::SubtractChain => c - chain(a, b),
            Self::Less => mask(a < b),
            Self::LessEqual => mask(a <= b),
            Self::Equal => mask(a == b),
            Self::Min => Arithmetic::min(a, b),
            Self::Max => Arithmetic::max(a, b),
            Self::MinIsSecond => mask(rules::min_is_second(a, b)),
            Self::MaxIsSecond => mask(rules::max_is_second(a, b)),
            Self::Select => V::select(c != 0.0, a, b),
            Self::AbsSlope => rules::abs(a, a),
            Self::Term(term) => term.of([a, b, c]),
            Self::Unary(Unary::abs) => Arithmetic::abs(a),
            Self::Unary(Unary::recip) => Arithmetic::recip(a),
            Self::Unary(Unary::sqrt) => Arithmetic::sqrt(a),
            Self::Unary(function) => function.apply([a, b]),
            Self::Binary(function) => function.apply([a, b]),
            Self::Staircase(function) => function.apply([a, b]),
            Self::Power(n) => Arithmetic::powi(a, n),
        }
    }
}

/// [`Operation::Chain`]. For `f64` it has no branch, so that it runs in SIMD lanes.
#[inline(always)]
fn chain<V: Value>(a: V, b: V) -> V {
    if const { words::<V>() == 1 } {
        V::select((a != 0.0) & (b != 0.0), a * b, V::zero())
    } else {
        a.chain_product(b, Private)
    }
}

#[derive(Default)]
pub struct Graph {
    pub nodes: IndexSet<Node, FxBuildHasher>,
    /// The logged values of users' own functions, and for each its arguments with their partial derivatives.
    pub elementary: Vec<(NodeId, Vec<[NodeId; 2]>)>,
    /// The numbers in an item's log.
    pub logged: usize,
}

impl Graph {
    /// Adds `node`, unless the graph has it already. An operation on constants becomes a constant.
    pub fn add(&mut self, mut node: Node) -> NodeId {
        if let Node::Apply(operation, operands) = node
            && let [Some(a), Some(b), Some(c)] = operands.map(|operand| self.constant(operand))
        {
            node = Node::Constant(operation.apply(a, b, c).to_bits());
        }
        self.nodes.insert_full(self.without_negation(node).unwrap_or(node)).0 as NodeId
    }

    /// A sum with a negated term as a difference, which has the same bits.
    fn without_negation(&self, node: Node) -> Option<Node> {
        let Node::Apply(Operation::Add, [a, b, _]) = node else { return None };
        [[a, b], [b, a]].into_iter().find_map(|[first, second]| match self.node(second) {
            Node::Apply(Operation::Negate, [negated, ..]) => {
                Some(Node::Apply(Operation::Subtract, [first, negated, first]))
            }
            _ => None,
        })
    }

    pub fn node(&self, id: NodeId) -> Node {
        self.nodes[id as usize]
    }

    pub fn constant(&self, id: NodeId) -> Option<f64> {
        if let Node::Constant(bits) = self.node(id) { Some(f64::from_bits(bits)) } else { None }
    }
}
