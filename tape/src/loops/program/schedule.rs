//! Turns a graph into instructions: drops what no result needs, fuses products into sums, and shares out registers.

use super::graph::{Graph, LoadSource, Node, NodeId, Operation};

pub type Register = u32;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Instruction {
    pub operation: Operation,
    pub operands: [Register; 3],
    pub result: Register,
}

/// Straight-line code on registers. The caller fills in the constants once, and the loads before each run. The
/// instructions overwrite neither the constants nor the results.
#[derive(Default)]
pub struct Program {
    pub registers: usize,
    pub constants: Vec<(f64, Register)>,
    pub loads: Vec<(LoadSource, Register)>,
    pub instructions: Vec<Instruction>,
    /// Where the results end up, each with the position of its output, or of the input whose adjoint it is.
    pub results: Vec<(usize, Register)>,
    /// The numbers in an item's log.
    pub logged: usize,
}

impl Program {
    pub(super) fn new(graph: &Graph, results: &[(usize, NodeId)]) -> Self {
        let mut nodes: Vec<Node> = graph.nodes.iter().copied().collect();
        fuse(&mut nodes, results);
        let mut uses = count_uses(&nodes, results);
        let needed: Vec<usize> = (0..nodes.len()).filter(|&id| uses[id] > 0).collect();

        let mut program = Self { logged: graph.logged, ..Self::default() };
        let mut register_of = vec![0; nodes.len()];
        for &id in &needed {
            register_of[id] = program.registers as Register;
            match nodes[id] {
                Node::Load(source) => program.loads.push((source, register_of[id])),
                Node::Constant(bits) => program.constants.push((f64::from_bits(bits), register_of[id])),
                Node::Apply(..) => continue,
            }
            program.registers += 1;
        }
        let mut free = Vec::new();
        for &id in &needed {
            let Node::Apply(operation, operands) = nodes[id] else { continue };
            for operand in operands.map(|operand| operand as usize) {
                uses[operand] -= 1;
                if uses[operand] == 0 && !matches!(nodes[operand], Node::Constant(_)) {
                    free.push(register_of[operand]);
                }
            }
            register_of[id] = free.pop().unwrap_or_else(|| {
                program.registers += 1;
                program.registers as Register - 1
            });
            let operands = operands.map(|operand| register_of[operand as usize]);
            program.instructions.push(Instruction { operation, operands, result: register_of[id] });
        }
        program.results = results.iter().map(|&(position, id)| (position, register_of[id as usize])).collect();
        program.instructions.shrink_to_fit();
        program
    }
}

/// How often each node is an operand of a needed node, or a result.
fn count_uses(nodes: &[Node], results: &[(usize, NodeId)]) -> Vec<usize> {
    let mut uses = vec![0; nodes.len()];
    results.iter().for_each(|&(_, id)| uses[id as usize] += 1);
    for (id, node) in nodes.iter().enumerate().rev() {
        if let Node::Apply(_, operands) = node
            && uses[id] > 0
        {
            operands.iter().for_each(|&operand| uses[operand as usize] += 1);
        }
    }
    uses
}

/// Makes one instruction of a sum and a product that nothing else uses. The product is still rounded before it is added,
/// so the bits do not change.
fn fuse(nodes: &mut [Node], results: &[(usize, NodeId)]) {
    use Operation::{Add, AddChain, AddProduct, Chain, Multiply, Subtract, SubtractChain, SubtractProduct};
    let uses = count_uses(nodes, results);
    for id in 0..nodes.len() {
        let Node::Apply(sum @ (Add | Subtract), operands @ [first, second, _]) = nodes[id] else { continue };
        let fused = |product: NodeId, term: NodeId| {
            let Node::Apply(kind, [a, b, _]) = nodes[product as usize] else { return None };
            let operation = match (sum, kind) {
                (Add, Multiply) => AddProduct,
                (Add, Chain) => AddChain,
                (Subtract, Multiply) => SubtractProduct,
                (Subtract, Chain) => SubtractChain,
                _ => return None,
            };
            let is_only_use = uses[product as usize] == operands.iter().filter(|&&operand| operand == product).count();
            (is_only_use && product != term).then_some(Node::Apply(operation, [a, b, term]))
        };
        if let Some(node) = fused(second, first).or_else(|| fused(first, second).filter(|_| sum == Add)) {
            nodes[id] = node;
        }
    }
}
