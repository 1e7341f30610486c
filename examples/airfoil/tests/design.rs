//! The design run, and the files that it leaves.

use ampi::testing::on_ranks;
use approx::assert_relative_eq;

use super::{Workspace, mixed_mesh};
use crate::design::Progress;
use crate::design::shape::{Deformation, PARAMETERS, Profile};
use crate::euler::Forces;
use crate::mesh::markers::MarkerNames;
use crate::mesh::{Mesh, points_of, su2};
use crate::output::vtk;

#[test]
fn any_shape_keeps_the_thickness_and_the_far_field() -> anyhow::Result<()> {
    let mesh = mixed_mesh();
    let profile = Profile::new(&mesh)?;
    let deformation = Deformation::new(&profile, &mesh.points);
    assert_relative_eq!(deformation.points(&[0.0; PARAMETERS]).as_flattened(), mesh.points.as_flattened());

    let parameters: Vec<_> = (0..PARAMETERS).map(|k| (k as f64).sin()).collect();
    let moved = Mesh { points: deformation.points(&parameters), ..mesh.clone() };
    assert!(points_of(&mesh.wall).iter().any(|&point| (moved.points[point][1] - mesh.points[point][1]).abs() > 1e-3));
    assert!(points_of(&mesh.farfield).iter().all(|&point| moved.points[point] == mesh.points[point]));
    assert_relative_eq!(Profile::new(&moved)?.thickness(), profile.thickness(), max_relative = 1e-9);
    Ok(())
}

#[test]
fn a_design_run_lowers_the_drag_resumes_and_writes_its_files() {
    on_ranks(3, |world| {
        let workspace = Workspace::new()?;
        let run = |designs| workspace.run(world, &format!("--optimize --scheme roe --designs {designs} --output @out"));
        let saved = workspace.path("out/design.json");
        let history = |first: Forces<f64>| Progress::load(Some(&saved), first).map(|progress| progress.history);

        let early = run(1)?.map(|report| history(report.initial.unwrap())).transpose()?;
        let late = run(4)?;
        let again = workspace.run(world, "--mesh @out/mesh.su2")?;
        let (Some(early), Some(late), Some(again)) = (early, late, again) else { return Ok(()) };

        let initial = late.initial.unwrap();
        let designs = history(initial)?;
        assert!(designs.len() > early.len() && designs.starts_with(&early));
        assert!(late.forces.cd < early.last().unwrap().cd && early.last().unwrap().cd < initial.cd);
        assert_relative_eq!(late.forces.cl, initial.cl, max_relative = 0.01);
        assert_relative_eq!(again.forces.cd, late.forces.cd, epsilon = 1e-10);
        let foreign = history(late.forces).unwrap_err();
        assert!(format!("{foreign:#}").contains("made with another mesh"));

        let mesh = su2::read(&workspace.path("out/mesh.su2"), &MarkerNames::default())?;
        assert!(std::fs::read(workspace.path("out/flow.vtk"))?.starts_with(&vtk::grid(&mesh, &[])?));
        for plot in ["mach", "pressure", "sensitivity", "history"] {
            assert!(std::fs::read_to_string(workspace.path(format!("out/{plot}.svg")))?.contains("<polyline"));
        }
        Ok(())
    });
}

/// The first release wrote this file, with `--optimize --scheme roe --designs 4` on the mixed mesh.
const FORMAT_1: &str = include_str!("design-1.json");

#[test]
fn a_design_of_format_1_resumes() {
    on_ranks(2, |world| {
        let workspace = Workspace::new()?;
        std::fs::write(workspace.path("design.json"), FORMAT_1)?;
        let Some(report) = workspace.run(world, "--optimize --scheme roe --designs 4 --output @")? else {
            return Ok(());
        };
        // No design is left to make, so the stored parameters must give the stored forces.
        let stored: Progress = serde_json::from_str(FORMAT_1)?;
        let last = stored.history[stored.designs()];
        assert!(last.cd < 0.99 * stored.history[0].cd);
        assert_relative_eq!(report.forces.cd, last.cd, epsilon = 1e-10);
        assert_relative_eq!(report.forces.cl, last.cl, epsilon = 1e-10);
        assert_eq!(std::fs::read_to_string(workspace.path("design.json"))?, FORMAT_1);
        Ok(())
    });
}

#[cfg(target_os = "linux")]
#[test]
fn a_design_that_cannot_be_synced_does_not_replace_the_last() -> anyhow::Result<()> {
    let (workspace, progress) = (Workspace::new()?, serde_json::from_str::<Progress>(FORMAT_1)?);
    let file = workspace.path("design.json");
    progress.save(&file)?;
    // This device takes every write, and refuses a sync.
    std::os::unix::fs::symlink("/dev/null", workspace.path("design.draft"))?;
    assert!(progress.save(&file).unwrap_err().to_string().contains("cannot save the design"));
    assert_eq!(std::fs::read_to_string(file)?, FORMAT_1);
    Ok(())
}
