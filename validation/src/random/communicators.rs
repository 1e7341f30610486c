//! Makes and frees communicators of every kind.

use super::{Comm, Generator, Part};
use crate::case::{CommName, Constructor, Control, Create, Step};
use crate::group::Group;

impl Generator {
    pub(super) fn change_communicators(&mut self, comm: &Comm) -> Option<()> {
        let size = comm.group.size();
        let asked = match self.random.usize(..12) {
            0..2 if comm.name != CommName::default() => return self.free_communicator(comm),
            0..3 => vec![Constructor::Duplicate; size],
            _ if comm.group.is_inter() => {
                let first_is_high = self.random.bool();
                (0..size)
                    .map(|m| Constructor::Merge { high: (comm.group.peers(m).start > 0) == first_is_high })
                    .collect()
            }
            3..5 => self.colors(size, &[Some(0), Some(0), Some(0), Some(1), Some(1), None]),
            5..7 => vec![self.grid(size); size],
            7..9 => self.graph(size),
            _ => return self.intercommunicator(comm),
        };
        self.create(comm, &asked);
        Some(())
    }

    /// Writes the steps, and returns the communicators that they make.
    fn create(&mut self, parent: &Comm, asked: &[Constructor]) -> Vec<Comm> {
        let groups = parent.group.derive(&Vec::from_iter(asked)).expect("the generator asks for legal communicators");
        let made: Vec<_> = groups.into_iter().map(|group| Comm { name: CommName(self.new_name('c')), group }).collect();
        self.write_creation(parent, asked, &made);
        self.comms.extend(made.clone());
        made
    }

    fn write_creation(&mut self, parent: &Comm, asked: &[Constructor], made: &[Comm]) {
        let part = |(&rank, constructor): (&usize, &Constructor)| {
            let own = made.iter().find(|comm| comm.group.world_ranks.contains(&rank));
            let name = own.map_or(CommName("nothing".into()), |comm| comm.name.clone());
            Part::new(rank, Step::Create(Create { constructor: constructor.clone(), comm: parent.name.clone(), name }))
        };
        self.run_blocking(&parent.name, parent.group.world_ranks.iter().zip(asked).map(part).collect());
    }

    fn colors(&mut self, size: usize, colors: &[Option<usize>]) -> Vec<Constructor> {
        (0..size).map(|_| Constructor::Split { color: self.pick(colors), key: self.random.i32(-2..3) }).collect()
    }

    fn grid(&mut self, size: usize) -> Constructor {
        let rows = self.pick(&Vec::from_iter((1..=size).filter(|rows| size.is_multiple_of(*rows))));
        let dims = if self.one_in(2) { vec![size] } else { vec![rows, size / rows] };
        Constructor::Cartesian { periodic: dims.iter().map(|_| self.random.bool()).collect(), dims }
    }

    /// Edges may repeat, and may lead from a member to itself.
    fn graph(&mut self, size: usize) -> Vec<Constructor> {
        let count = self.random.usize(..=2 * size);
        let edges: Vec<_> = (0..count).map(|_| (self.random.usize(..size), self.random.usize(..size))).collect();
        let lists = |member| {
            let mut sources: Vec<_> = edges.iter().filter(|edge| edge.1 == member).map(|edge| edge.0).collect();
            self.random.shuffle(&mut sources);
            let destinations = edges.iter().filter(|edge| edge.0 == member).map(|edge| edge.1).collect();
            Constructor::Graph { sources, destinations }
        };
        (0..size).map(lists).collect()
    }

    fn intercommunicator(&mut self, parent: &Comm) -> Option<()> {
        let colors = self.colors(parent.group.size(), &[Some(0), Some(1)]);
        let [one, other] = <[Comm; 2]>::try_from(self.create(parent, &colors)).ok()?;
        let inter = [Comm { name: CommName(self.new_name('c')), group: Group::inter(&one.group, &other.group) }];
        for (side, remote) in [(&one, &other), (&other, &one)] {
            let constructor = Constructor::Intercommunicator { remote_leader: remote.group.world_ranks[0] };
            self.write_creation(side, &vec![constructor; side.group.size()], &inter);
        }
        self.comms.extend(inter);
        Some(())
    }

    fn free_communicator(&mut self, comm: &Comm) -> Option<()> {
        self.prepare_to_free(&comm.name);
        let step = Step::Control(Control::Free { request: None, comm: Some(comm.name.clone()) });
        self.run_blocking(
            &comm.name,
            comm.group.world_ranks.iter().map(|&rank| Part::new(rank, step.clone())).collect(),
        );
        self.comms.retain(|kept| kept.name != comm.name);
        Some(())
    }
}
