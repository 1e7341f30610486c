//! Colours the columns so that no row has two of one colour. One direction then gives all columns of a colour.
//!
//! Each rank colours its own columns. Ranks that share a row take turns, so no two choose at once.

use super::numbering::{Ghosts, Numbering};
use super::products::LANES;
use super::rows::Rows;
use crate::communicator::Communicator;
use crate::error::Result;
use crate::op::{Max, Sum};
use crate::wire::mix;

const NONE: u32 = u32::MAX;
/// In each turn, a lack of colour is passed on to a neighbour so many times.
const STEPS: usize = 32;
/// So many rounds may pass without progress while few columns lack a colour, and while many do.
const PATIENCE: [usize; 2] = [100, 2];
/// A lack of colour can be trapped among a few columns. After so many rounds without progress, those choose anew.
const ROUNDS_IN_A_TRAP: usize = 4;

/// A colour for each column, of which this rank knows those that it asked for.
pub struct Colouring {
    pub count: usize,
    ghosts: Ghosts,
    colours: Vec<u32>,
}

impl Colouring {
    /// For the `rows` of all ranks, which are sorted. It is collective. If it is to be `reused`, it works harder.
    ///
    /// It knows the colours of the owned columns, of those in the rows, and of one `more`.
    pub fn new<'a>(
        private: &Communicator,
        columns: &Numbering,
        rows: impl Iterator<Item = &'a [usize]> + Clone,
        more: Option<usize>,
        is_reused: bool,
    ) -> Result<Self> {
        let mut graph = Graph::new(private, columns, rows.clone())?;
        for turn in 0..graph.turn[1] {
            (0..if turn == graph.turn[0] { graph.rows_of.len() } else { 0 })
                .for_each(|column| graph.colour_first_fit(column));
            graph.ghosts.update(private, &mut graph.colours)?;
        }
        if is_reused {
            graph.reduce(columns)?;
        }
        let (count, ghosts) = (graph.count()?, Ghosts::new(private, columns, rows.flatten().copied().chain(more))?);
        ghosts.update(private, &mut graph.colours)?;
        Ok(Self { count, ghosts, colours: graph.colours })
    }

    pub fn of(&self, column: usize) -> usize {
        self.colours[self.ghosts.place(column)] as usize
    }
}

/// The rows that have one of this rank's columns. A column is its place in `colours` here.
struct Graph<'a> {
    private: &'a Communicator,
    rows: Rows,
    /// For each own column, the rows that have it.
    rows_of: Rows,
    ghosts: Ghosts,
    colours: Vec<u32>,
    /// This rank's turn, and how many there are.
    turn: [usize; 2],
    /// For each colour, the last `visit` that has found it among a column's neighbours, and the neighbour if only one has it.
    seen: Vec<(u64, Option<usize>)>,
    visit: u64,
}

impl<'a> Graph<'a> {
    fn new<'r>(
        private: &'a Communicator,
        columns: &Numbering,
        own: impl Iterator<Item = &'r [usize]> + Clone,
    ) -> Result<Self> {
        // Neighbouring rows often have the same blocks of columns.
        let distinct =
            own.scan(&[][..], |last, row| Some((row.len() > 1 && std::mem::replace(last, row) != row).then_some(row)));
        let (distinct, mut sent) = (distinct.flatten(), vec![Vec::new(); private.size()]);
        // With room for some rows of other ranks, nothing is moved later.
        let (count, entries) = distinct.clone().fold((0, 0), |(count, entries), row| (count + 1, entries + row.len()));
        let mut rows = Rows::with_capacity(count + count / 4, entries + entries / 4);
        for row in distinct {
            let (owners, mut last) = (row.iter().map(|&column| columns.owner(column)), None);
            for owner in owners.filter(|&owner| last.replace(owner) != Some(owner)) {
                if owner == private.rank() {
                    rows.push(row.iter().copied());
                } else {
                    sent[owner].push(row.len());
                    sent[owner].extend(row);
                }
            }
        }
        for received in private.all_to_all_varcount(&{ sent })? {
            let mut rest = &received[..];
            while let Some(&length) = rest.split_off_first() {
                rows.push(rest.split_off(..length).expect("a row follows its length").iter().copied());
            }
        }
        let (ghosts, owned) = (Ghosts::new(private, columns, rows.columns.iter().copied())?, columns.owned().len());
        rows.columns.iter_mut().for_each(|column| *column = ghosts.place(*column));
        let rows_of = Rows::of_entries(
            owned,
            rows.entries().filter_map(|(row, column)| (column < owned).then_some((column, row))),
        );
        let mut neighbours: Vec<_> = ghosts.indices.iter().map(|&column| columns.owner(column)).collect();
        neighbours.dedup();
        let (colours, turn) = (vec![NONE; owned + ghosts.indices.len()], turn(private, &neighbours)?);
        Ok(Self { private, rows, rows_of, ghosts, colours, turn, seen: Vec::new(), visit: 0 })
    }

    fn count(&self) -> Result<usize> {
        self.private.all_reduce(self.colours.iter().max().map_or(0, |&colour| colour as usize + 1), Max)
    }

    /// Notes the colours of the other columns in the rows of `column`.
    fn look_around(&mut self, column: usize) {
        self.visit += 1;
        let others =
            self.rows_of.row(column).iter().flat_map(|&row| self.rows.row(row)).filter(|&&other| other != column);
        for (other, colour) in others.map(|&other| (other, self.colours[other])).filter(|&(_, colour)| colour != NONE) {
            if self.seen.len() <= colour as usize {
                self.seen.resize(colour as usize + 1, (0, None));
            }
            let seen = &mut self.seen[colour as usize];
            *seen =
                (self.visit, if seen.0 == self.visit { seen.1.filter(|&first| first == other) } else { Some(other) });
        }
    }

    fn first_free(&self) -> usize {
        self.seen.iter().position(|&(visit, _)| visit != self.visit).unwrap_or(self.seen.len())
    }

    fn colour_first_fit(&mut self, column: usize) {
        self.look_around(column);
        self.colours[column] = self.first_free() as u32;
    }

    /// First fit needs more colours where the ranks' parts meet. This tries to save as many as spare a run of the function,
    /// whose last direction is the check.
    fn reduce(&mut self, columns: &Numbering) -> Result<()> {
        let widest = self.private.all_reduce(self.rows.iter().map(<[usize]>::len).max().unwrap_or(0), Max)?;
        let limits = (1..=self.count()? / LANES).rev().map(|runs| runs * LANES - 1);
        for limit in limits.take_while(|&limit| limit >= widest) {
            let valid = self.colours.clone();
            if !self.fit_below(limit, columns)? {
                self.colours = valid;
                break;
            }
        }
        Ok(())
    }

    /// Takes away the colours from `limit` on. A column without one takes a neighbour's at random, and so on, until one of
    /// them finds a colour free. False if that stops making progress.
    fn fit_below(&mut self, limit: usize, columns: &Numbering) -> Result<bool> {
        self.colours.iter_mut().filter(|colour| **colour as usize >= limit).for_each(|colour| *colour = NONE);
        let (own, few) = (columns.owned(), columns.replicated().start / 256 + 256);
        let mut lacking: Vec<_> = (0..own.len()).filter(|&column| self.colours[column] == NONE).collect();
        let (mut fewest, mut stalled) = (usize::MAX, 0);
        loop {
            let count = self.private.all_reduce(lacking.len(), Sum)?;
            (fewest, stalled) = if count + count / 8 < fewest { (count, 0) } else { (fewest, stalled + 1) };
            if count == 0 || stalled > PATIENCE[usize::from(fewest > few)] {
                return Ok(count == 0);
            }
            for turn in 0..self.turn[1] {
                let mut robbed = vec![Vec::new(); self.private.size()];
                if turn == self.turn[0] {
                    if (stalled + 1) % ROUNDS_IN_A_TRAP == 0 {
                        self.clear_around(&mut lacking);
                    }
                    lacking = lacking.into_iter().filter_map(|column| self.pass_on(column, limit)).collect();
                    for ghost in lacking
                        .extract_if(.., |column| *column >= own.len())
                        .map(|place| self.ghosts.indices[place - own.len()])
                    {
                        robbed[columns.owner(ghost)].push(ghost);
                    }
                }
                // Two ranks may have taken the colour of one column.
                let robbed =
                    self.private.all_to_all_varcount(&robbed)?.into_iter().flatten().map(|column| column - own.start);
                lacking.extend(robbed.filter(|&column| std::mem::replace(&mut self.colours[column], NONE) != NONE));
                self.ghosts.update(self.private, &mut self.colours)?;
            }
        }
    }

    /// Takes the colours of the own columns that share a row with a `lacking` one, and adds those to them.
    fn clear_around(&mut self, lacking: &mut Vec<usize>) {
        let rows = lacking.iter().flat_map(|&column| self.rows_of.row(column));
        let around = rows.flat_map(|&row| self.rows.row(row)).copied().filter(|&other| other < self.rows_of.len());
        let cleared: Vec<_> =
            around.filter(|&other| std::mem::replace(&mut self.colours[other], NONE) != NONE).collect();
        lacking.extend(cleared);
    }

    /// The column that lacks a colour after some steps, if any does. It may be another rank's.
    fn pass_on(&mut self, mut column: usize, limit: usize) -> Option<usize> {
        for _ in 0..STEPS {
            self.look_around(column);
            if self.first_free() < limit {
                self.colours[column] = self.first_free() as u32;
                return None;
            }
            let mut alone = self.seen[..limit].iter().filter_map(|&(_, only)| only);
            let choice = (mix([self.visit, self.private.rank() as u64]) as usize).checked_rem(alone.clone().count());
            let Some(neighbour) = choice.and_then(|choice| alone.nth(choice)) else { break };
            self.colours.swap(column, neighbour);
            column = neighbour;
            if column >= self.rows_of.len() {
                break;
            }
        }
        Some(column)
    }
}

/// Colours the ranks by first fit, so that no two `neighbours` have one turn.
fn turn(private: &Communicator, neighbours: &[usize]) -> Result<[usize; 2]> {
    let mut turns = Vec::new();
    for neighbours in private.all_gather_varcount(neighbours)? {
        let is_free = |turn: &usize| neighbours.iter().all(|&rank| turns.get(rank) != Some(turn));
        turns.push((0..=neighbours.len()).find(is_free).expect("there are more turns than neighbours"));
    }
    Ok([turns[private.rank()], turns.iter().max().map_or(0, |last| last + 1)])
}
