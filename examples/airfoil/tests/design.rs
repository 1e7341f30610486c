//! The design run, and the files that it leaves.

use ampi::testing::on_ranks;
use approx::assert_relative_eq;

use super::{Workspace, mixed_mesh};
use crate::design::Progress;
use crate::design::shape::{Deformation, PARAMETERS, Profile};
use crate::euler::Forces;
use crate::mesh::{Mesh, points_of, su2};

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

        let mesh = su2::read(&workspace.path("out/mesh.su2"))?;
        let vtkio::model::DataSet::UnstructuredGrid { pieces, .. } =
            vtkio::Vtk::import(workspace.path("out/flow.vtk"))?.data
        else {
            panic!("the fields are not on an unstructured grid");
        };
        let grid = pieces[0].load_piece_data(None)?;
        assert_eq!((grid.num_points(), grid.cells.num_cells()), (mesh.points.len(), mesh.cells.len()));
        for plot in ["mach", "pressure", "sensitivity", "history"] {
            assert!(std::fs::read_to_string(workspace.path(format!("out/{plot}.svg")))?.contains("<polyline"));
        }
        Ok(())
    });
}
