//! What a second thread gains on the roe workload.

use ampi::{Real, Result, Tape};

use crate::roe::Roe;
use crate::timed;
use crate::workload::Workload;

type Objective = fn(&Roe, Vec<[Real; 4]>) -> Real;

pub fn measure(runs: u32) -> Result<()> {
    let roe = Roe::new();
    let [start] = roe.start();
    let pools = [1, 2].map(|threads| rayon::ThreadPoolBuilder::new().num_threads(threads).build().expect("no threads"));
    let levels: [(_, Objective); 2] =
        [("operators", Roe::objective_in_threads::<_, false>), ("kernel", Roe::objective_in_threads::<_, true>)];
    println!("level     1 thread s  2 threads s    gain       |gradient|²");
    for (level, objective) in levels {
        let differentiate = || {
            let tape = Tape::new();
            let inputs = tape.input(&start);
            tape.gradient(objective(&roe, inputs.clone()))?.of(&inputs)
        };
        let (gradient, mut best) = (pools[0].install(differentiate)?, [f64::INFINITY; 2]);
        for _ in 0..=runs {
            for (pool, best) in pools.iter().zip(&mut best) {
                let (seconds, again) = timed(|| pool.install(differentiate));
                assert!(again? == gradient, "the number of threads must not change a bit");
                *best = best.min(seconds);
            }
        }
        let (norm2, [one, two]) = (gradient.iter().flatten().map(|x| x * x).sum::<f64>(), best);
        println!("{level:9} {one:10.3} {two:12.3} {:7.2} {norm2:17.10e}", one / two);
    }
    Ok(())
}
