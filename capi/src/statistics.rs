//! How large a recording is.

use std::ffi::{c_char, c_int};

use crate::arguments::{Loan, required};
use crate::job::Handle;
use crate::recording::on_whole;

/// C's `ampi_region_statistics`.
#[repr(C)]
struct Region {
    name: *const c_char,
    entries: usize,
    bytes: usize,
    imports: usize,
}

/// C's `ampi_statistics`.
#[repr(C)]
struct Statistics {
    entries: usize,
    variables: usize,
    bytes: usize,
    allocated_bytes: usize,
    stale_uses: usize,
    imports: usize,
    threads: usize,
    regions: *const Region,
    region_count: usize,
}

#[unsafe(no_mangle)]
extern "C" fn ampi_get_statistics(handle: Handle, statistics: Option<&mut Statistics>) -> c_int {
    on_whole("statistics", handle, |open| {
        let (statistics, mut loan) = (required(statistics, "statistics")?, Loan::default());
        let ampi::Statistics {
            entries, variables, bytes, allocated_bytes, stale_uses, imports, threads, regions, ..
        } = open.recording.statistics();
        let describe = |&ampi::RegionStatistics { ref name, entries, bytes, imports, .. }| Region {
            name: loan.text(name),
            entries,
            bytes,
            imports,
        };
        let (region_count, regions) = (regions.len(), regions.iter().map(describe).collect());
        let regions = loan.array(regions);
        *statistics = Statistics {
            entries,
            variables,
            bytes,
            allocated_bytes,
            stale_uses,
            imports,
            threads,
            regions,
            region_count,
        };
        loan.keep();
        Ok(())
    })
}
