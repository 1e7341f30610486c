//! Ragged data: a structure is sent whole once, and then only its numbers.

use ampi::{Real, Structure};

#[derive(Clone, Debug, PartialEq, Structure)]
struct Patch<T> {
    name: String,
    faces: Vec<Vec<T>>,
    inflow: Option<T>,
}

fn main() {
    ampi::run(|world| {
        let (rank, size) = (world.rank(), world.size());
        let (left, right) = ((rank + size - 1) % size, (rank + 1) % size);
        let recording = world.record()?;
        let patch =
            Patch { name: format!("patch {rank}"), faces: vec![vec![3.0; rank + 1], vec![]], inflow: Some(1.0) };
        let own = recording.input(&patch);

        // The receiver knows nothing of the size.
        let arriving = world.immediate_receive_structure::<Patch<Real>>(left)?;
        world.send_structure(&own, right)?;
        let theirs = arriving.into_data()?.ok_or("nothing arrived")?;
        assert_eq!((&theirs.name, theirs.faces[0].len()), (&format!("patch {left}"), left + 1));

        // Both sides have the skeleton now.
        let arriving = world.immediate_receive_content(theirs, left)?;
        world.send_content(&ampi::Shape::map_scalars(&own, &mut |x: Real| x * x), right)?;
        let share = arriving.into_data()?.faces.concat().into_iter().sum();

        let gradient = recording.gradient_of_sum(share)?.of(&own)?;
        println!("rank {rank}: {gradient:?}");
        assert_eq!(gradient, Patch { faces: vec![vec![6.0; rank + 1], vec![]], inflow: Some(0.0), ..patch });
        Ok(())
    })
}

#[test]
fn runs() {
    ampi::testing::Job::new([1, 2, 3]).run_main(main);
}
