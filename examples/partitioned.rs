//! A message whose parts leave as soon as each is computed.

use ampi::Real;

fn main() {
    ampi::run(|world| {
        let (rank, size) = (world.rank(), world.size());
        let mut send = world.partitioned_send(vec![Real::ZERO; 6], 3, (rank + 1) % size)?;
        let mut receive = world.partitioned_receive(vec![Real::ZERO; 6], 2, (rank + size - 1) % size)?;

        let recording = world.record()?;
        let x = recording.input(&2.0);
        receive.start()?;
        send.start()?;
        for part in [2, 0, 1] {
            send.partition_mut(part)?.fill(x.powi(part as i32 + 1));
            send.ready(part)?;
        }
        while !receive.arrived(1)? {}
        let second_half: Real = receive.partition(1)?.iter().sum();
        ampi::wait_all(&mut [&mut send as &mut dyn ampi::Pending, &mut receive])?;

        // The second half is x², x³ and x³.
        let derivative = recording.gradient_of_sum(second_half)?.of(&x)?;
        println!("rank {rank}: dJ/dx = {derivative}");
        assert_eq!(derivative, 4.0 + 12.0 + 12.0);
        Ok(())
    })
}

#[test]
fn runs() {
    ampi::testing::Job::new([1, 2, 3]).run_main(main);
}
