//! The number that writes down what a kernel does with it.

use std::array::from_fn;
use std::cell::RefCell;
use std::ops::{BitAnd, BitOr, Neg, Not};

use super::graph::{Binary, Graph, LoadSource, Node, NodeId, Operation, Staircase, Unary};
use crate::loops::body::LoopBody;
use crate::scalar::function_names::{with_binary_functions, with_step_functions, with_unary_functions};
use crate::scalar::terms::Term;
use crate::scalar::{Arithmetic, Elementary, Private, numbers, operator, sealed};

thread_local! {
    static GRAPH: RefCell<Graph> = RefCell::default();
}

/// Lends the graph that is being built.
pub fn with_graph<R>(action: impl FnOnce(&mut Graph) -> R) -> R {
    GRAPH.with_borrow_mut(action)
}

/// Builds on `graph` while `action` runs.
pub fn extend<R>(graph: Graph, action: impl FnOnce() -> R) -> (Graph, R) {
    let enclosing = GRAPH.replace(graph);
    let result = action();
    (GRAPH.replace(enclosing), result)
}

/// A kernel's graph, and which of its nodes are the outputs.
pub struct KernelGraph {
    pub(super) graph: Graph,
    pub(super) outputs: Vec<Traced>,
}

pub fn trace<K: LoopBody + ?Sized>(kernel: &K) -> KernelGraph {
    let mut outputs = Vec::new();
    let (graph, ()) = extend(Graph::default(), || {
        let output = kernel.compute(numbers::build(|position| Traced::load(LoadSource::Input(position))));
        numbers::visit(&output, |_, number| outputs.push(number));
    });
    KernelGraph { graph, outputs }
}

/// A node of the graph that this thread is building.
#[derive(Clone, Copy)]
pub struct Traced(pub NodeId);

impl Traced {
    #[inline(never)]
    pub fn load(source: LoadSource) -> Self {
        Self(with_graph(|graph| graph.add(Node::Load(source))))
    }

    fn logged() -> Self {
        Self::load(with_graph(|graph| {
            graph.logged += 1;
            LoadSource::Logged(graph.logged - 1)
        }))
    }

    #[inline(never)]
    fn ternary(operation: Operation, a: Self, b: Self, c: Self) -> Self {
        Self(with_graph(|graph| graph.add(Node::Apply(operation, [a.0, b.0, c.0]))))
    }

    pub fn binary(self, operation: Operation, other: Self) -> Self {
        Self::ternary(operation, self, other, self)
    }

    pub fn unary(self, operation: Operation) -> Self {
        self.binary(operation, self)
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident $assigning:ident $assign:ident $operation:ident),*) => {$(
        operator!(
            [] Traced, $trait $method $assigning $assign,
            |a, b| a.binary(Operation::$operation, b), a.binary(Operation::$operation, Self::constant(b))
        );
    )*};
}
operators!(
    Add add AddAssign add_assign Add, Sub sub SubAssign sub_assign Subtract,
    Mul mul MulAssign mul_assign Multiply, Div div DivAssign div_assign Divide
);

impl Neg for Traced {
    type Output = Self;

    fn neg(self) -> Self {
        self.unary(Operation::Negate)
    }
}

#[derive(Clone, Copy)]
pub struct Mask(pub Traced);

impl BitAnd for Mask {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0.binary(Operation::Multiply, other.0))
    }
}

impl BitOr for Mask {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(Traced::select(self, self.0, other.0))
    }
}

impl Not for Mask {
    type Output = Self;

    fn not(self) -> Self {
        self.0.equal(Traced::constant(0.0))
    }
}

macro_rules! functions {
    (Binary $($name:ident)*) => {$(
        fn $name(self, other: Self) -> Self {
            self.binary(Operation::Binary(Binary::$name), other)
        }
    )*};
    ($kind:ident $($name:ident)*) => {$(
        fn $name(self) -> Self {
            self.unary(Operation::$kind($kind::$name))
        }
    )*};
}

impl sealed::Arithmetic for Traced {
    fn apply_term(term: Term, [a, b, c]: [Self; 3], _: Private) -> Self {
        Self::ternary(Operation::Term(term), a, b, c)
    }
}

impl Arithmetic for Traced {
    type Mask = Mask;

    #[inline(never)]
    fn constant(value: f64) -> Self {
        Self(with_graph(|graph| graph.add(Node::Constant(value.to_bits()))))
    }

    fn less(self, other: Self) -> Mask {
        Mask(self.binary(Operation::Less, other))
    }

    fn less_equal(self, other: Self) -> Mask {
        Mask(self.binary(Operation::LessEqual, other))
    }

    fn equal(self, other: Self) -> Mask {
        Mask(self.binary(Operation::Equal, other))
    }

    fn select(mask: Mask, if_true: Self, if_false: Self) -> Self {
        Self::ternary(Operation::Select, if_true, if_false, mask.0)
    }

    fn look_up<const N: usize, const M: usize>(_: [Self; N], _: impl Fn([f64; N]) -> [f64; M]) -> [Self; M] {
        from_fn(|_| Self::logged())
    }

    fn elementary<const N: usize>(_: &impl Elementary<N>, x: [Self; N], _: Private) -> Self {
        let value = Self::logged();
        let partials = x.iter().map(|x| [x.0, Self::logged().0]).collect();
        with_graph(|graph| graph.elementary.push((value.0, partials)));
        value
    }

    fn powi(self, n: i32) -> Self {
        // The small powers that are common in kernels would otherwise cost a call for each item.
        match n {
            1 => self,
            2 => self * self,
            3 => self * self * self,
            _ => self.unary(Operation::Power(n)),
        }
    }

    fn min(self, other: Self) -> Self {
        self.binary(Operation::Min, other)
    }

    fn max(self, other: Self) -> Self {
        self.binary(Operation::Max, other)
    }

    with_unary_functions!(functions, Unary);
    with_step_functions!(functions, Staircase);
    with_binary_functions!(functions, Binary);
}
