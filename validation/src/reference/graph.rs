//! The interpreter's own differentiation: a list of operations with their partials. It shares no code with ampi.
//!
//! Every value and partial also carries its slope along one direction, so that a sweep gives a Hessian-vector product
//! beside the gradient.

use crate::case::Op;

#[derive(Clone, Copy, Debug)]
pub(super) struct Value {
    pub number: f64,
    slope: f64,
    node: Option<usize>,
}

impl Value {
    pub fn constant(number: f64) -> Self {
        Self { number, slope: 0.0, node: None }
    }
}

/// An operand, the partial derivative by it, and the slope of that.
type Partial = (Value, f64, f64);

#[derive(Default)]
pub(super) struct Graph {
    nodes: Vec<Vec<Partial>>,
}

impl Graph {
    fn node(&mut self, number: f64, partials: &[Partial]) -> Value {
        self.nodes.push(partials.to_vec());
        let slope = partials.iter().map(|(operand, partial, _)| partial * operand.slope).sum();
        Value { number, slope, node: Some(self.nodes.len() - 1) }
    }

    pub fn input(&mut self, number: f64, slope: f64) -> Value {
        Value { slope, ..self.node(number, &[]) }
    }

    pub fn add(&mut self, a: Value, b: Value) -> Value {
        self.node(a.number + b.number, &[(a, 1.0, 0.0), (b, 1.0, 0.0)])
    }

    pub fn mul(&mut self, a: Value, b: Value) -> Value {
        self.node(a.number * b.number, &[(a, b.number, b.slope), (b, a.number, a.slope)])
    }

    pub fn sin(&mut self, a: Value) -> Value {
        let (sine, cosine) = a.number.sin_cos();
        self.node(sine, &[(a, cosine, -sine * a.slope)])
    }

    fn hypot(&mut self, a: Value, b: Value) -> Value {
        let length = a.number.hypot(b.number);
        if length == 0.0 {
            return Value::constant(0.0);
        }
        let slope = (a.number * a.slope + b.number * b.slope) / length;
        self.node(length, &[a, b].map(|x| (x, x.number / length, (x.slope - x.number / length * slope) / length)))
    }

    /// Combines what lower ranks gave with what a higher one gives.
    pub fn combine(&mut self, op: Op, lower: &[Value], higher: &[Value]) -> Vec<Value> {
        let element = |index: usize| {
            let (a, b) = (lower[index], higher[index]);
            match op {
                Op::Sum => self.add(a, b),
                Op::Min | Op::Minloc if b.number < a.number => b,
                Op::Max | Op::Maxloc if b.number > a.number => b,
                Op::Min | Op::Minloc | Op::Max | Op::Maxloc => a,
                Op::Hypot => self.hypot(a, b),
                Op::Affine if index % 2 == 1 => {
                    let scaled = self.mul(lower[index - 1], b);
                    self.add(scaled, a)
                }
                Op::Product | Op::Affine => self.mul(a, b),
            }
        };
        (0..lower.len()).map(element).collect()
    }

    /// The derivative of the weighted sum of `outputs` by any value, and the slope of that derivative.
    pub fn sweep(&self, outputs: impl Iterator<Item = (Value, f64)>) -> impl Fn(&Value) -> [f64; 2] {
        let mut adjoints = vec![[0.0; 2]; self.nodes.len()];
        for (node, weight) in outputs.filter_map(|(output, weight)| Some((output.node?, weight))) {
            adjoints[node][0] += weight;
        }
        for (node, partials) in self.nodes.iter().enumerate().rev() {
            let [adjoint, adjoint_slope] = adjoints[node];
            for &(operand, partial, partial_slope) in partials {
                let Some(operand) = operand.node else { continue };
                adjoints[operand][0] += partial * adjoint;
                adjoints[operand][1] += partial * adjoint_slope + partial_slope * adjoint;
            }
        }
        move |value| value.node.map_or([0.0; 2], |node| adjoints[node])
    }
}
