//! Which types may cross threads. A change here breaks users' programs, or lets a second thread call MPI.

use ampi::check::Report;
use ampi::{
    Blocks, Cartesian, Communicator, Epoch, Error, Group, Hints, Layout, Message, PartitionedReceive, PartitionedSend,
    Position, Profile, Real, Recording, Request, Root, Source, Status, To, Trace, Window,
};

#[test]
fn what_only_describes_may_be_shared() {
    fn shared<T: Send + Sync + Clone + 'static>() {}
    shared::<(Blocks, Group, Hints, Layout, Position, Profile, Report, Root, Source, Status, To)>();
    let error: Box<dyn std::error::Error + Send + Sync> = Error::other("full").into();
    assert!(error.to_string().contains("full"));
}

/// The call is ambiguous, and so does not compile, if one of the types is `Send` or `Sync`.
#[test]
fn what_reaches_mpi_stays_on_its_thread() {
    trait Local<Why> {
        fn pin() {}
    }
    impl<T> Local<()> for T {}
    impl<T: Send> Local<u8> for T {}
    impl<T: Sync> Local<u16> for T {}
    Communicator::pin();
    Cartesian::pin();
    <Recording>::pin();
    <Request<Vec<f64>>>::pin();
    <Message<f64>>::pin();
    <PartitionedSend<Real>>::pin();
    <PartitionedReceive<Real>>::pin();
    <Window<f64>>::pin();
    <Epoch<'_, f64>>::pin();
    Trace::pin();
}
