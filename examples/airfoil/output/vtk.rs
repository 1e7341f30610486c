//! The fields for ParaView, in VTK's legacy format: lines of text, each followed by its big-endian numbers.

use std::io::Write;

use anyhow::Result;

use super::{Sensitivity, Snapshot};
use crate::euler::gas::Gas;
use crate::mesh::Mesh;

/// VTK's codes for cells.
const TRIANGLE: usize = 5;
const QUADRILATERAL: usize = 9;

/// One value for each point of the mesh.
pub enum Values {
    Scalars(Vec<f64>),
    Vectors(Vec<[f64; 2]>),
}

pub fn format(flow: &Snapshot, sensitivity: &Sensitivity) -> Result<Vec<u8>> {
    use Values::{Scalars, Vectors};
    let gas = || flow.state.iter().map(|&state| Gas::of(state));
    let adjoint = || sensitivity.adjoint.iter();
    let fields = [
        ("Mach", Scalars(flow.mach())),
        ("Density", Scalars(gas().map(|gas| gas.density).collect())),
        ("Pressure", Scalars(gas().map(|gas| gas.pressure).collect())),
        ("Pressure_Coefficient", Scalars(flow.pressure_coefficients())),
        ("Velocity", Vectors(gas().map(|gas| gas.velocity).collect())),
        ("Drag_Adjoint_Density", Scalars(adjoint().map(|adjoint| adjoint[0]).collect())),
        ("Drag_Adjoint_Momentum", Vectors(adjoint().map(|adjoint| [adjoint[1], adjoint[2]]).collect())),
        ("Drag_Adjoint_Energy", Scalars(adjoint().map(|adjoint| adjoint[3]).collect())),
        ("Drag_Sensitivity", Vectors(sensitivity.points.clone())),
    ];
    grid(&flow.mesh, &fields)
}

/// The file of an unstructured grid with these named fields.
pub fn grid(mesh: &Mesh, fields: &[(&str, Values)]) -> Result<Vec<u8>> {
    let (points, cells) = (mesh.points.len(), mesh.cells.len());
    let in_space = |vectors: &[[f64; 2]]| Vec::from_iter(vectors.iter().flat_map(|&[x, y]| [x, y, 0.0]));
    let corners = Vec::from_iter(mesh.cells.iter().flat_map(|cell| [&[cell.len()], &cell[..]].concat()));
    let codes = Vec::from_iter(mesh.cells.iter().map(|cell| if cell.len() == 3 { TRIANGLE } else { QUADRILATERAL }));

    let mut file = Vec::from("# vtk DataFile Version 4.2\nairfoil\nBINARY\nDATASET UNSTRUCTURED_GRID\n");
    doubles(&mut file, &format!("POINTS {points} double"), &in_space(&mesh.points))?;
    integers(&mut file, &format!("CELLS {cells} {}", corners.len()), &corners)?;
    integers(&mut file, &format!("CELL_TYPES {cells}"), &codes)?;
    writeln!(file, "POINT_DATA {points}")?;
    for (name, values) in fields {
        match values {
            Values::Scalars(all) => doubles(&mut file, &format!("SCALARS {name} double 1\nLOOKUP_TABLE default"), all)?,
            Values::Vectors(all) => doubles(&mut file, &format!("VECTORS {name} double"), &in_space(all))?,
        }
    }
    Ok(file)
}

fn doubles(file: &mut Vec<u8>, heading: &str, numbers: &[f64]) -> Result<()> {
    writeln!(file, "{heading}")?;
    file.extend(numbers.iter().flat_map(|number| number.to_be_bytes()));
    Ok(writeln!(file)?)
}

fn integers(file: &mut Vec<u8>, heading: &str, numbers: &[usize]) -> Result<()> {
    writeln!(file, "{heading}")?;
    for &number in numbers {
        file.extend(i32::try_from(number)?.to_be_bytes());
    }
    Ok(writeln!(file)?)
}
