//! An all-gather of one's own, made of P − 1 shifts around a ring, as an ordinary request.

use ampi::{Communicator, Composite, Pending, Real, Request, Result, Scalar, Status};

struct RingGather<T: 'static> {
    ring: Communicator,
    tag: i32,
    /// One value for each rank. This rank's is there from the start.
    all: Vec<T>,
    shifts: usize,
    /// The receive and the send of the shift that is under way.
    requests: Vec<Request<T>>,
}

impl<T: Scalar> RingGather<T> {
    fn new(ring: &Communicator, own: T, tag: i32) -> Self {
        Self { ring: ring.clone(), tag, all: vec![own; ring.size()], shifts: 0, requests: Vec::new() }
    }

    /// The rank so many places to the left.
    fn left(&self, places: usize) -> usize {
        (self.ring.rank() + self.ring.size() - places % self.ring.size()) % self.ring.size()
    }

    /// Passes on what came last.
    fn shift(&mut self) -> Result<()> {
        let (left, right) = (self.left(1), self.left(self.ring.size() - 1));
        self.requests.clear();
        if self.shifts + 1 < self.ring.size() {
            self.requests.push(self.ring.immediate_receive(T::zero(), (left, self.tag))?);
            self.requests.push(self.ring.immediate_send(self.all[self.left(self.shifts)], (right, self.tag))?);
        }
        Ok(())
    }
}

impl<T: Scalar> Composite for RingGather<T> {
    fn start(&mut self) -> Result<()> {
        self.shifts = 0;
        self.shift()
    }

    fn requests(&mut self) -> Vec<&mut dyn Pending> {
        self.requests.iter_mut().map(|request| request as _).collect()
    }

    fn step(&mut self, _: &[(usize, Status)]) -> Result<Option<Status>> {
        if !self.requests.is_empty() && !self.requests.iter().any(Request::is_open) {
            self.shifts += 1;
            let origin = self.left(self.shifts);
            self.all[origin] = *self.requests[0].data()?;
            self.shift()?;
        }
        Ok(self.requests.is_empty().then(Status::default))
    }
}

fn main() {
    ampi::run(|world| {
        let recording = world.record()?;
        let x = recording.input(&(world.rank() as f64 + 2.0));
        let mut gathers = [
            world.immediate_composite(RingGather::new(world, x, 1))?,
            world.immediate_composite(RingGather::new(world, x * x, 2))?,
        ];
        while ampi::wait_any(&mut gathers)?.is_some() {}
        let ours = [&gathers[0].data()?.all[..], &gathers[1].data()?.all].concat();
        let built_in = [world.all_gather(&x)?, world.all_gather(&(x * x))?].concat();
        assert_eq!(ours, built_in);

        let derivative = |all: &[Real]| {
            let share = all.iter().zip(1..).map(|(&value, k)| value * f64::from(k + world.rank() as u32)).sum();
            ampi::Result::<f64>::Ok(recording.gradient_of_sum(share)?.of(&x)?)
        };
        println!("rank {}: dJ/dx = {}", world.rank(), derivative(&ours)?);
        assert_eq!(derivative(&ours)?, derivative(&built_in)?);
        Ok(())
    })
}

#[test]
fn runs() {
    ampi::testing::Job::new([1, 2, 3]).run_main(main);
}
