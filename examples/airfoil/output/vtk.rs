//! The fields, for ParaView.

use anyhow::Result;
use vtkio::model::{
    Attribute, Attributes, ByteOrder, CellType, Cells, UnstructuredGridPiece, Version, VertexNumbers, Vtk,
};

use super::{Sensitivity, Snapshot};
use crate::euler::gas::Gas;

pub fn format(flow: &Snapshot, sensitivity: &Sensitivity) -> Result<Vec<u8>> {
    let Snapshot { mesh, state, .. } = flow;
    let in_space = |vectors: &[[f64; 2]]| vectors.iter().flat_map(|&[x, y]| [x, y, 0.0]).collect::<Vec<_>>();
    let scalars = |name: &str, values: Vec<f64>| Attribute::scalars(name, 1).with_data(values);
    let vectors = |name: &str, values: Vec<[f64; 2]>| Attribute::vectors(name).with_data(in_space(&values));
    let gas = || state.iter().map(|&state| Gas::of(state));
    let adjoint = || sensitivity.adjoint.iter();
    let point = vec![
        scalars("Mach", flow.mach()),
        scalars("Density", gas().map(|gas| gas.density).collect()),
        scalars("Pressure", gas().map(|gas| gas.pressure).collect()),
        scalars("Pressure_Coefficient", flow.pressure_coefficients()),
        vectors("Velocity", gas().map(|gas| gas.velocity).collect()),
        scalars("Drag_Adjoint_Density", adjoint().map(|adjoint| adjoint[0]).collect()),
        vectors("Drag_Adjoint_Momentum", adjoint().map(|adjoint| [adjoint[1], adjoint[2]]).collect()),
        scalars("Drag_Adjoint_Energy", adjoint().map(|adjoint| adjoint[3]).collect()),
        vectors("Drag_Sensitivity", sensitivity.points.clone()),
    ];

    let vertices = mesh.cells.iter().flat_map(|cell| std::iter::once(cell.len()).chain(cell.iter().copied()));
    let cells = Cells {
        cell_verts: VertexNumbers::Legacy {
            num_cells: mesh.cells.len().try_into()?,
            vertices: vertices.map(u32::try_from).collect::<Result<_, _>>()?,
        },
        types: mesh
            .cells
            .iter()
            .map(|cell| if cell.len() == 3 { CellType::Triangle } else { CellType::Quad })
            .collect(),
    };
    let grid = UnstructuredGridPiece {
        points: in_space(&mesh.points).into(),
        cells,
        data: Attributes { point, cell: vec![] },
    };
    let file = Vtk {
        version: Version::new_legacy(4, 2),
        title: "airfoil".into(),
        byte_order: ByteOrder::BigEndian,
        data: grid.into(),
        file_path: None,
    };
    let mut bytes = Vec::new();
    file.write_legacy(&mut bytes)?;
    Ok(bytes)
}
