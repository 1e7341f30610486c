//! Turns a graph into instructions: drops what no result needs, fuses products into sums, and shares out registers.

use super::graph::{Graph, Name, Node, Operation, Source};

pub type Register = u32;

#[derive(Clone, Copy)]
pub struct Instruction {
    pub operation: Operation,
    pub operands: [Register; 3],
    pub result: Register,
}

/// Constants keep their registers. All loads come before the first instruction, and all results stay until the end.
#[derive(Default)]
pub struct Program {
    pub registers: usize,
    pub constants: Vec<(f64, Register)>,
    pub loads: Vec<(Source, Register)>,
    pub instructions: Vec<Instruction>,
    /// The positions of inputs, and where their adjoints end up.
    pub results: Vec<(usize, Register)>,
    /// The numbers in an item's log.
    pub logged: usize,
}

impl Program {
    pub(super) fn new(graph: &Graph, results: &[(usize, Name)]) -> Self {
        let mut nodes: Vec<Node> = graph.nodes.iter().copied().collect();
        fuse(&mut nodes, results);
        let mut uses = count_uses(&nodes, results);
        let needed: Vec<usize> = (0..nodes.len()).filter(|&name| uses[name] > 0).collect();

        let mut program = Self { logged: graph.logged, ..Self::default() };
        let mut homes = vec![0; nodes.len()];
        for &name in &needed {
            homes[name] = program.registers as Register;
            match nodes[name] {
                Node::Load(source) => program.loads.push((source, homes[name])),
                Node::Constant(bits) => program.constants.push((f64::from_bits(bits), homes[name])),
                Node::Apply(..) => continue,
            }
            program.registers += 1;
        }
        let mut free = Vec::new();
        for &name in &needed {
            let Node::Apply(operation, operands) = nodes[name] else { continue };
            for operand in operands.map(|operand| operand as usize) {
                uses[operand] -= 1;
                if uses[operand] == 0 && !matches!(nodes[operand], Node::Constant(_)) {
                    free.push(homes[operand]);
                }
            }
            homes[name] = free.pop().unwrap_or_else(|| {
                program.registers += 1;
                program.registers as Register - 1
            });
            let operands = operands.map(|operand| homes[operand as usize]);
            program.instructions.push(Instruction { operation, operands, result: homes[name] });
        }
        program.results = results.iter().map(|&(position, name)| (position, homes[name as usize])).collect();
        program.instructions.shrink_to_fit();
        program
    }
}

/// How often each node is an operand of a needed node, or a result.
fn count_uses(nodes: &[Node], results: &[(usize, Name)]) -> Vec<usize> {
    let mut uses = vec![0; nodes.len()];
    results.iter().for_each(|&(_, name)| uses[name as usize] += 1);
    for (name, node) in nodes.iter().enumerate().rev() {
        if let Node::Apply(_, operands) = node
            && uses[name] > 0
        {
            operands.iter().for_each(|&operand| uses[operand as usize] += 1);
        }
    }
    uses
}

/// Moves each product that only one sum needs into that sum. It is still rounded by itself.
fn fuse(nodes: &mut [Node], results: &[(usize, Name)]) {
    use Operation::{Add, AddChain, AddProduct, Chain, Multiply, Subtract, SubtractChain, SubtractProduct};
    let uses = count_uses(nodes, results);
    for name in 0..nodes.len() {
        let Node::Apply(sum @ (Add | Subtract), operands @ [first, second, _]) = nodes[name] else { continue };
        let fused = |product: Name, term: Name| {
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
            nodes[name] = node;
        }
    }
}
