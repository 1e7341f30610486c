// A program that leaves its communication to Boost.MPI.
#include <ampi/boost.hpp>
#include <boost/mpi/collectives/all_reduce.hpp>
#include <boost/mpi/communicator.hpp>
#include <boost/mpi/skeleton_and_content.hpp>
#include <boost/serialization/list.hpp>

#include "differences.hpp"

namespace {

Reals serialized_and_reduced(const Reals& x) {
    const boost::mpi::communicator world;
    const std::list<Real> own{x[0], x[1] * x[2]};
    std::list<Real> copy, content(2);
    world.sendrecv(right, 0, own, left, 0, copy);
    EXPECT_NEAR(ampi::value(copy.front()), input_of(left, 0), 1e-5);
    const boost::mpi::content sent = boost::mpi::get_content(own), received = boost::mpi::get_content(content);
    boost::mpi::request request = world.isend(left, 1, sent);
    world.recv(right, 1, received);
    request.wait();
    EXPECT_NEAR(ampi::value(content.front()), input_of(right, 0), 1e-5);
    return {copy.back(), content.back(), all_reduce(world, x[2], std::multiplies<Real>()),
            all_reduce(world, x[3], boost::mpi::minimum<Real>())};
}

}  // namespace

int main() {
    start_mpi(MPI_THREAD_SINGLE);
    EXPECT_GRADIENT(serialized_and_reduced);
    MPI_Finalize();
}
