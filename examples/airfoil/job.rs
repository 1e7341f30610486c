//! One run of the program, from the mesh to the report.

use std::time::Instant;

use ampi::Communicator;
use anyhow::{Context, Result, ensure};

use crate::design::shape::Profile;
use crate::domain::{Domain, ROOT};
use crate::euler::{Case, Stream};
use crate::flow::{self, Flow, Step};
use crate::mesh::{Mesh, naca, points_of, su2};
use crate::options::Options;
use crate::output::report::{Report, Seconds, Shape};
use crate::output::{self, Before, Sensitivity, Snapshot};
use crate::{adjoint, design, say};

/// The step in Mach number of the finite difference.
const DIFFERENCE_STEP: f64 = 1e-6;

/// Returns the report on the root.
pub fn run(world: &Communicator, options: &Options) -> Result<Option<Report>> {
    let whole = (world.rank() == ROOT).then(|| prepare(options)).transpose()?;
    let whole = whole.as_ref();
    let domain = &Domain::distribute(world, whole)?;
    let stream = Stream { mach: options.mach, aoa: options.aoa + domain.mesh.aoa_offset };
    let mut case = Case { domain, scheme: options.scheme(), stream, points: domain.points().to_vec() };
    let profile =
        options.optimize.then(|| domain.share(|| Profile::new(whole.context("the root has the mesh")?))).transpose()?;

    say!(
        domain,
        "Flow at Mach {} and {} degrees, {:?} scheme, {} rank(s)",
        stream.mach,
        stream.aoa,
        case.scheme,
        world.size()
    );
    say!(domain, "{:>8}{:>12}{:>12}{:>12}", "step", "CFL", "GMRES", "residual");
    let show = |step: Step| {
        say!(domain, "{:8}{:12.1e}{:12}{:12.2e}", step.number, step.cfl, step.linear_iterations, step.residual)
    };
    let (mut state, flow_seconds) = timed(|| flow::solve(&case, None, options.max_steps, show))?;

    let mut before = None;
    if let Some(profile) = &profile {
        say!(domain, "\nLeast drag at this lift and a thickness of {:.2}% of the chord", 100.0 * profile.thickness());
        if options.output.is_none() {
            say!(domain, "With --output DIR, the designs are saved and an interrupted run can resume.");
        }
        let optimum = design::optimize(&case, &state, profile, options.designs, options.output.as_deref())?;
        before = Snapshot::gather(&case, &state, whole)?.map(|flow| Before { flow, history: optimum.history });
        (case, state) = (optimum.case, optimum.state);
    }

    let (drag, adjoint_seconds) = timed(|| Ok(adjoint::solve(&case, &state, |forces| forces.cd, adjoint::EXACT)?))?;
    say!(domain, "\nAdjoint of drag: {} reverse sweeps", drag.sweeps);
    let lift = adjoint::solve(&case, &state, |forces| forces.cl, adjoint::EXACT)?;
    say!(domain, "Adjoint of lift: {} reverse sweeps", lift.sweeps);
    let finite_difference = check_derivative(&case, &state, drag.stream.mach, options.max_steps)?;

    let sensitivity = Sensitivity { adjoint: domain.gather(&drag.adjoint)?, points: domain.gather(&drag.points)? };
    let Some(flow) = Snapshot::gather(&case, &state, whole)? else { return Ok(None) };
    let point = points_of(&flow.mesh.wall);
    let [dcd_dx, dcd_dy] = [0, 1].map(|axis| point.iter().map(|&point| sensitivity.points[point][axis]).collect());
    let report = Report {
        mesh: mesh_name(options),
        scheme: case.scheme,
        stream,
        forces: flow.forces,
        dcl_daoa: lift.stream.aoa,
        dcl_dmach: lift.stream.mach,
        dcd_daoa: drag.stream.aoa,
        dcd_dmach: drag.stream.mach,
        finite_difference,
        shape: Shape { point, dcd_dx, dcd_dy },
        source: format!("ampi {}, {} rank(s)", env!("CARGO_PKG_VERSION"), world.size()),
        seconds: Seconds { flow: flow_seconds, adjoint: adjoint_seconds },
        tape_bytes: drag.tape_bytes,
        initial: before.as_ref().map(|before| before.flow.forces),
    };
    println!("\n{report}");
    if let Some(file) = &options.json {
        output::write(file, serde_json::to_string_pretty(&report)? + "\n")?;
    }
    if let Some(folder) = &options.output {
        output::write_all(folder, &flow, &sensitivity, before.as_ref())?;
        println!("The fields, the mesh and the plots are in {}.", folder.display());
    }
    Ok(Some(report))
}

/// Reads or generates the mesh, on the root. It also makes the output folders, so that a bad path fails before the solve.
fn prepare(options: &Options) -> Result<Mesh> {
    let around = usize::from(options.around);
    let mesh = match &options.mesh {
        Some(file) => su2::read(file, &options.markers)?,
        None => naca::mesh(around, around * 5 / 16),
    };
    let json_folder = options.json.as_ref().and_then(|file| file.parent());
    for folder in [options.output.as_deref(), json_folder].into_iter().flatten() {
        std::fs::create_dir_all(folder).with_context(|| format!("cannot create the folder {}", folder.display()))?;
    }
    println!("Mesh {}: {} points, {} cells", mesh_name(options), mesh.points.len(), mesh.cells.len());
    if mesh.aoa_offset != 0.0 {
        println!("Its AOA_OFFSET adds {} degrees to the angle of attack.", mesh.aoa_offset);
    }
    Ok(mesh)
}

fn mesh_name(options: &Options) -> String {
    options
        .mesh
        .as_ref()
        .and_then(|path| path.file_name())
        .map_or("NACA 0012".into(), |name| name.display().to_string())
}

/// Checks the `derivative` of drag by Mach number against finite differences, and returns the central one.
fn check_derivative(case: &Case, state: &Flow, derivative: f64, max_steps: usize) -> Result<f64> {
    let (mach, drag) = (case.stream.mach, case.equations()?.forces(state)?.cd);
    let slope = |step: f64| {
        let case = Case { stream: Stream { mach: mach + step, ..case.stream }, ..case.clone() };
        let moved = case.equations()?.forces(&flow::solve(&case, Some(state), max_steps, drop)?)?.cd;
        anyhow::Ok((moved - drag) / step)
    };
    let (below, above) = (slope(-DIFFERENCE_STEP)?, slope(DIFFERENCE_STEP)?);
    // The schemes have kinks, at which the two slopes differ. Rounding grows as the dynamic pressure falls.
    let allowed = (above - below).abs() + 1e-4 * derivative.abs() + 1e-5 / (mach * mach);
    let central = (below + above) / 2.0;
    ensure!(
        (derivative - central).abs() <= allowed,
        "the adjoint gives dCD/dM = {derivative}, but a finite difference {central}"
    );
    Ok(central)
}

fn timed<R>(work: impl FnOnce() -> Result<R>) -> Result<(R, f64)> {
    let start = Instant::now();
    Ok((work()?, start.elapsed().as_secs_f64()))
}
