//! The baseline: the chains on `f64`, as a C program would call MPI.

#![allow(unsafe_code)]

use std::mem::MaybeUninit;

use ampi::mpi::ffi;
use ampi::{Communicator, Result};

use crate::Workload;

pub struct Raw {
    comm: ffi::MPI_Comm,
    other: i32,
}

impl Raw {
    pub fn new(world: &Communicator) -> Result<Self> {
        Ok(Self { comm: world.as_raw()?, other: 1 - world.rank() as i32 })
    }

    pub fn chain(&self, workload: Workload, links: usize, mut buffers: [Vec<f64>; 2]) -> [Vec<f64>; 2] {
        let (comm, other, count) = (self.comm, self.other, buffers[0].len() as i32);
        for _ in 0..links {
            let (input, output) = (buffers[0].as_ptr().cast(), buffers[1].as_mut_ptr().cast());
            // SAFETY: both buffers hold `count` doubles, and MPI is done with them at the end of the block.
            unsafe {
                match workload {
                    Workload::Sum | Workload::PlainSum => {
                        ffi::MPI_Allreduce(input, output, count, ffi::RSMPI_DOUBLE, ffi::RSMPI_SUM, comm)
                    }
                    Workload::Max => ffi::MPI_Allreduce(input, output, count, ffi::RSMPI_DOUBLE, ffi::RSMPI_MAX, comm),
                    _ => {
                        let mut requests = [MaybeUninit::uninit(); 2];
                        ffi::MPI_Irecv(output, count, ffi::RSMPI_DOUBLE, other, 0, comm, requests[0].as_mut_ptr());
                        ffi::MPI_Isend(input, count, ffi::RSMPI_DOUBLE, other, 0, comm, requests[1].as_mut_ptr());
                        ffi::MPI_Waitall(2, requests.as_mut_ptr().cast(), ffi::RSMPI_STATUSES_IGNORE)
                    }
                };
            }
            buffers.swap(0, 1);
        }
        buffers
    }
}
