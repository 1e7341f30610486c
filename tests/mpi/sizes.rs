//! Collectives on both sides of the sizes at which MPI changes its algorithm.
//!
//! Each collective is written down as a list of moves between blocks. A result is the sum of the blocks that move into
//! it, and a gradient is the sum of the seeds of the blocks that it moves into.

use std::ops::Range;

use ampi::testing::{Job, on_ranks};
use ampi::{Blocks, Communicator, Dimension, InPlace, Op, Real, ReceiveBuffer, Scalar, SendBuffer, Sum};

use crate::Outcome;

/// Elements of a block. MPICH changes its algorithms at 2, 12, 32, 80 and 512 KiB, and Open MPI at powers of two.
const SIZES: [usize; 7] = [1, 256, 257, 1_537, 4_200, 10_500, 66_000];
const MEGABYTES: usize = 300_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Broadcast,
    Gather,
    Scatter,
    Reduce,
    AllGather,
    AllToAll,
    AllReduce,
    ReduceScatter,
    Scan,
    ExclusiveScan,
    NeighborAllGather,
    NeighborAllToAll,
}

use Kind::*;

#[rustfmt::skip]
pub const KINDS: [Kind; 12] = [
    Broadcast, Gather, Scatter, Reduce, AllGather, AllToAll, AllReduce, ReduceScatter, Scan, ExclusiveScan,
    NeighborAllGather, NeighborAllToAll,
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Timing {
    Blocking,
    Immediate,
    Persistent,
}

/// Makes one collective call, and gives the receive buffer back.
pub fn call<T, S, R>(
    comm: &Communicator,
    (kind, timing, root): (Kind, Timing, usize),
    op: impl Op<T>,
    send: S,
    mut receive: R,
) -> ampi::Result<R>
where
    T: Scalar,
    S: SendBuffer<T> + Send + 'static,
    R: ReceiveBuffer<T> + Send + 'static,
{
    macro_rules! timed {
        ($blocking:ident, $immediate:ident, $persistent:ident $(, $argument:expr)*) => {
            match timing {
                Timing::Blocking => return comm.$blocking(send, &mut receive $(, $argument)*).map(|()| receive),
                Timing::Immediate => comm.$immediate(send, receive $(, $argument)*)?,
                Timing::Persistent => comm.$persistent(send, receive $(, $argument)*)?,
            }
        };
    }
    let mut request = match kind {
        Broadcast => unreachable!("it has one buffer"),
        Gather => timed!(gather_into, immediate_gather, persistent_gather, root),
        Scatter => timed!(scatter_into, immediate_scatter, persistent_scatter, root),
        Reduce => timed!(reduce_into, immediate_reduce, persistent_reduce, op, root),
        AllGather => timed!(all_gather_into, immediate_all_gather, persistent_all_gather),
        AllToAll => timed!(all_to_all_into, immediate_all_to_all, persistent_all_to_all),
        AllReduce => timed!(all_reduce_into, immediate_all_reduce, persistent_all_reduce, op),
        ReduceScatter => timed!(reduce_scatter_into, immediate_reduce_scatter, persistent_reduce_scatter, op),
        Scan => timed!(scan_into, immediate_scan, persistent_scan, op),
        ExclusiveScan => timed!(exclusive_scan_into, immediate_exclusive_scan, persistent_exclusive_scan, op),
        NeighborAllGather => {
            timed!(neighbor_all_gather_into, immediate_neighbor_all_gather, persistent_neighbor_all_gather)
        }
        NeighborAllToAll => {
            timed!(neighbor_all_to_all_into, immediate_neighbor_all_to_all, persistent_neighbor_all_to_all)
        }
    };
    if timing == Timing::Persistent {
        request.start()?;
    }
    Ok(request.into_data()?.1)
}

pub fn broadcast<D>(comm: &Communicator, timing: Timing, root: usize, mut data: D) -> ampi::Result<D>
where
    D: ampi::DataMut + Send + 'static,
{
    match timing {
        Timing::Blocking => comm.broadcast(&mut data, root).map(|()| data),
        Timing::Immediate => comm.immediate_broadcast(data, root)?.into_data(),
        Timing::Persistent => {
            let mut request = comm.persistent_broadcast(data, root)?;
            request.start().and_then(|()| request.into_data())
        }
    }
}

/// A sum that MPI must call back and keep in rank order, for which it has other algorithms.
#[derive(Clone, Copy)]
struct OrderedSum;

impl<T: Scalar> Op<T> for OrderedSum {
    const COMMUTATIVE: bool = false;

    fn combine(left: T, right: T) -> T {
        left + right
    }
}

#[derive(Clone, Copy, Debug)]
struct Case {
    kind: Kind,
    timing: Timing,
    root: usize,
    is_in_place: bool,
    is_varying: bool,
    has_user_op: bool,
    size: usize,
    ranks: usize,
}

/// A rank, and the index of one of its blocks.
type Block = (usize, usize);

/// The two ends of a move, as indices into `Move::ends`.
const SENT: usize = 0;
const RECEIVED: usize = 1;

struct Move {
    ends: [Block; 2],
    len: usize,
}

fn cases(ranks: usize, size: usize) -> Vec<Case> {
    let mut all = Vec::new();
    for kind in KINDS {
        let roots = if matches!(kind, Broadcast | Gather | Scatter | Reduce) { ranks } else { 1 };
        let has_op = matches!(kind, Reduce | AllReduce | ReduceScatter | Scan | ExclusiveScan);
        let has_blocks = kind == ReduceScatter || !(has_op || kind == Broadcast);
        let may_be_in_place = !matches!(kind, Broadcast | NeighborAllGather | NeighborAllToAll);
        for (root, form) in (0..roots).flat_map(|root| (0..8).map(move |form| (root, form))) {
            let [is_in_place, is_varying, has_user_op] = [1, 2, 4].map(|bit| form & bit != 0);
            if is_in_place <= may_be_in_place && is_varying <= has_blocks && has_user_op <= has_op {
                let case = |timing| Case { kind, timing, root, is_in_place, is_varying, has_user_op, size, ranks };
                all.extend([Timing::Blocking, Timing::Immediate, Timing::Persistent].map(case));
            }
        }
    }
    all
}

impl Case {
    fn moves(self) -> Vec<Move> {
        let (root, mut moves) = (self.root, Vec::new());
        for (from, to) in (0..self.ranks).flat_map(|from| (0..self.ranks).map(move |to| (from, to))) {
            let mut add = |sent, received, extra: usize| {
                let len = self.size + if self.is_varying { extra } else { 0 };
                moves.push(Move { ends: [(from, sent), (to, received)], len });
            };
            let is_neighbour = [from == (to + 1) % self.ranks, to == (from + 1) % self.ranks];
            let directions = (0..2).filter(|&up| is_neighbour[up]);
            match self.kind {
                Broadcast if from == root => add(0, 0, 0),
                Gather if to == root => add(0, from, from),
                Scatter if from == root => add(to, 0, to),
                Reduce if to == root => add(0, 0, 0),
                AllGather => add(0, from, from),
                AllToAll => add(to, from, from + to),
                AllReduce => add(0, 0, 0),
                ReduceScatter => add(to, 0, to),
                Scan if from <= to => add(0, 0, 0),
                ExclusiveScan if from < to => add(0, 0, 0),
                NeighborAllGather => directions.for_each(|up| add(0, 1 - up, from)),
                NeighborAllToAll => directions.for_each(|up| add(up, 1 - up, from + to)),
                _ => {}
            }
        }
        moves
    }

    /// The lengths of a rank's sent or received blocks.
    fn lengths(self, rank: usize, end: usize) -> Vec<usize> {
        let moves = self.moves();
        let mut lengths: Vec<usize> =
            (0..).map_while(|block| moves.iter().find(|it| it.ends[end] == (rank, block)).map(|it| it.len)).collect();
        if self.kind == ExclusiveScan && end == SENT {
            // The last rank has an operand too, though it goes nowhere.
            lengths.resize(1, self.size);
        }
        lengths
    }

    /// A rank's buffer at one end, in which each block is the sum of the patterns of `sources(block)`.
    fn buffer(self, rank: usize, end: usize, sources: impl Fn(Block) -> Vec<Block>) -> Vec<f64> {
        // Repeating a short pattern fills megabytes quickly, also in a debug build.
        const PERIOD: usize = 61;
        let mut buffer = Vec::new();
        for (block, len) in self.lengths(rank, end).into_iter().enumerate() {
            let mut pattern = [0.0; PERIOD];
            for (rank, block) in sources((rank, block)) {
                let number = 1 + block + 10 * rank;
                (0..PERIOD).for_each(|at| pattern[at] += (number * (number + at)) as f64);
            }
            buffer.extend_from_slice(&pattern.repeat(len.div_ceil(PERIOD))[..len]);
        }
        buffer
    }

    /// The operands at the sent end, and the seeds at the received one.
    fn given(self, rank: usize, end: usize) -> Vec<f64> {
        self.buffer(rank, end, |block| vec![block])
    }

    /// The results at the received end, and the gradient at the sent one.
    fn expected(self, rank: usize, end: usize) -> Vec<f64> {
        let moves = self.moves();
        self.buffer(rank, end, |block| {
            moves.iter().filter(|it| it.ends[end] == block).map(|it| it.ends[1 - end]).collect()
        })
    }

    fn run<T: Scalar>(self, comm: &Communicator, operand: Vec<T>) -> ampi::Result<Vec<T>> {
        let (kind, rank) = (self.kind, comm.rank());
        let [sent, received] = [SENT, RECEIVED].map(|end| Blocks::new(self.lengths(rank, end)));
        let mut result = 0..received.extent();
        let mut room = [T::zero()].repeat(result.len().max(self.size));
        if kind == Broadcast {
            return broadcast(comm, self.timing, self.root, if rank == self.root { operand } else { room });
        }
        let own = |blocks: &Blocks| blocks.ranges().get(rank).cloned();
        let sends_blocks = matches!(kind, Scatter | ReduceScatter);
        let buffer = if self.is_in_place {
            match (kind, own(&sent), own(&received)) {
                (Gather | AllGather, _, Some(own)) => room[own].copy_from_slice(&operand),
                (Scatter, Some(own), _) => (room, result) = (operand, own),
                (Scatter, None, _) => {}
                _ => room = operand,
            }
            match self.is_varying {
                true => self.call(comm, InPlace, if sends_blocks { sent } else { received }.over(room))?.into_buffer(),
                false => self.call(comm, InPlace, room)?,
            }
        } else {
            match kind {
                _ if !self.is_varying => self.call(comm, operand, room)?,
                Scatter | ReduceScatter => self.call(comm, sent.over(operand), room)?,
                AllToAll | NeighborAllToAll => self.call(comm, sent.over(operand), received.over(room))?.into_buffer(),
                _ => self.call(comm, operand, received.over(room))?.into_buffer(),
            }
        };
        Ok(buffer[result].to_vec())
    }

    fn call<T: Scalar, S, R>(self, comm: &Communicator, send: S, receive: R) -> ampi::Result<R>
    where
        S: SendBuffer<T> + Send + 'static,
        R: ReceiveBuffer<T> + Send + 'static,
    {
        let which = (self.kind, self.timing, self.root);
        if self.has_user_op {
            call(comm, which, OrderedSum, send, receive)
        } else {
            call(comm, which, Sum, send, receive)
        }
    }

    #[track_caller]
    fn check(self, rank: usize, end: usize, found: &[f64]) {
        let expected = self.expected(rank, end);
        if bytemuck::cast_slice::<f64, u8>(found) != bytemuck::cast_slice::<f64, u8>(&expected) {
            let at = found.iter().zip(&expected).position(|(found, expected)| found != expected);
            panic!("{self:?}: wrong {} at {at:?} of {}", ["gradient", "result"][end], found.len());
        }
    }

    fn check_plain(self, comm: &Communicator) -> Outcome {
        self.check(comm.rank(), RECEIVED, &self.run(comm, self.given(comm.rank(), SENT))?);
        Ok(())
    }

    fn check_active(self, comm: &Communicator) -> Outcome {
        let (rank, recording) = (comm.rank(), comm.record()?);
        let operand: Vec<Real> = recording.input(&self.given(rank, SENT));
        let result = self.run(comm, operand.clone())?;
        self.check(rank, RECEIVED, &Vec::from_iter(result.iter().map(|x| x.value())));
        recording.seed(&result, &self.given(rank, RECEIVED))?;
        recording.sweep()?;
        self.check(rank, SENT, &recording.adjoint(&operand)?);
        Ok(())
    }
}

/// Runs `body` on a ring, so that the neighbour collectives work too.
fn on_rings(ranks: Range<usize>, body: impl FnOnce(&Communicator) -> Outcome) {
    let job = Job::new(ranks).env("AMPI_CHECKS", "false");
    job.run(|world| body(&world.cartesian(&[Dimension::periodic(world.size())])?.expect("all ranks are in it")));
}

/// Three ranks and four, since powers of two have algorithms of their own.
#[test]
fn plain_data_in_every_form_at_every_threshold() {
    on_rings(3..5, |ring| {
        let all = SIZES.into_iter().flat_map(|size| cases(ring.size(), size));
        // The callback is slow in a debug build, so the longest size takes every fifth of those cases.
        let mut chosen =
            all.enumerate().filter(|(index, case)| !case.has_user_op || case.size < 20_000 || index % 5 == 0);
        chosen.try_for_each(|(_, case)| case.check_plain(ring))
    });
}

#[test]
fn megabytes_of_plain_data_in_every_form() {
    on_rings(3..4, |ring| {
        cases(3, MEGABYTES).into_iter().filter(|case| !case.has_user_op).try_for_each(|case| case.check_plain(ring))
    });
}

#[test]
fn gradients_in_every_form() {
    on_rings(3..4, |ring| {
        [257, 1_537].into_iter().flat_map(|size| cases(3, size)).try_for_each(|case| case.check_active(ring))
    });
}

/// Each collective at each size, in a form that changes with both.
#[test]
fn gradients_of_long_buffers() {
    on_rings(3..4, |ring| {
        for (turn, size) in [10_500, 66_000, MEGABYTES].into_iter().enumerate() {
            for (index, kind) in KINDS.into_iter().enumerate() {
                if size == MEGABYTES && !matches!(kind, Broadcast | Reduce | AllReduce) {
                    // Recording megabytes is slow in a debug build.
                    continue;
                }
                let is_wanted = |case: &Case| case.kind == kind && !(case.has_user_op && size > 20_000);
                let forms = Vec::from_iter(cases(3, size).into_iter().filter(is_wanted));
                forms[(7 * turn + 5 * index) % forms.len()].check_active(ring)?;
            }
        }
        Ok(())
    });
}

#[test]
fn reduce_gives_its_result_at_the_last_of_two_ranks() {
    on_ranks(2, |world| {
        assert_eq!(world.reduce(vec![1.0; 257], Sum, 1)?, (world.rank() == 1).then(|| vec![2.0; 257]));
        Ok(())
    });
}
