//! Meshes as people save them, and input that must be refused.

use ampi::testing::Job;
use approx::assert_relative_eq;
use clap::Parser;

use super::{Workspace, mixed_mesh};
use crate::mesh::{Mesh, naca, partition, signed_area, su2};
use crate::options::Options;

/// A square of one quadrilateral and two triangles, with a floor for a wall.
const BOX: &str = "\
NDIME= 2
NELEM= 3
9 0 1 4 3
5 1 2 5
5 1 5 4
NPOIN= 6
0 0
1 0
2 0
0 2
1 2
2 2
NMARK= 2
MARKER_TAG= airfoil
MARKER_ELEMS= 2
3 0 1
3 1 2
MARKER_TAG= farfield
MARKER_ELEMS= 4
3 2 5
3 5 4
3 4 3
3 3 0
";

fn boxed() -> Mesh {
    Mesh {
        points: vec![[0.0, 0.0], [1.0, 0.0], [2.0, 0.0], [0.0, 2.0], [1.0, 2.0], [2.0, 2.0]],
        cells: vec![vec![0, 1, 4, 3], vec![1, 2, 5], vec![1, 5, 4]],
        wall: vec![[0, 1], [1, 2]],
        farfield: vec![[2, 5], [5, 4], [4, 3], [3, 0]],
        aoa_offset: 0.0,
    }
}

#[test]
fn a_mesh_reads_the_same_however_it_was_saved() -> anyhow::Result<()> {
    let (cells, points) = (&BOX[BOX.find("NELEM").unwrap()..BOX.find("NPOIN").unwrap()], "NMARK");
    let texts = [
        BOX.into(),
        BOX.replace('\n', "\r\n"),
        BOX.replace('\n', "\r"),
        BOX.replace(' ', " \t").replace('\n', " \n\t"),
        BOX.replace("= ", "=").replace("airfoil", "AirFoil").replace("farfield", "FARFIELD"),
        BOX.replace("\nN", " % a = b\n%\n\nN"),
        BOX.replace(cells, "").replace(points, &format!("{cells}{points}")),
        BOX.replace("9 0 1 4 3", "9 3 4 1 0 0").replace("5 1 5 4", "5 4 5 1").replace("3 0 1", "3 1 0"),
        BOX.replace("NPOIN= 6\n0 0\n1 0", "NPOIN= 6 6\n0 0 0 0\n+1.0E+000 0. 1"),
        format!("NZONE= 1\n{BOX}NPERIODIC= 1\nPERIODIC_INDEX= 0\n0 0 0\nFFD_NBOX= 1\nFFD_CORNER_POINTS= 1\n0.5 1"),
        format!("\u{feff}{BOX}"),
    ];
    let utf16 = format!("\u{feff}{BOX}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let file = tempfile::NamedTempFile::new()?;
    for bytes in texts.into_iter().map(String::into_bytes).chain([utf16]) {
        std::fs::write(&file, &bytes)?;
        assert_eq!(su2::read(file.path())?, boxed(), "{}", String::from_utf8_lossy(&bytes));
    }
    Ok(())
}

#[test]
fn a_bad_mesh_is_refused_with_its_line_and_cause() {
    for (good, bad, message) in [
        ("NDIME= 2", "NDIME= 3", "box:1: the mesh is 3-D"),
        ("NDIME= 2", "NZONE= 2", "box:1: the file has several zones"),
        ("NDIME= 2", "NDIME= 2\nAOS_OFFSET= 1", "box:2: a 2-D flow cannot have a sideslip"),
        ("NELEM= 3", "NELEM= 99999999999", "box:6: the section ends after 3 of its 99999999999 cells"),
        ("NELEM= 3", "NELEM= 2", "box:5: expected a keyword"),
        ("5 1 2 5", "10 1 2 5 4", "box:4: element type 10 is not"),
        ("5 1 2 5", "5 1 2 6", "box:4: index 6 is out of range"),
        ("5 1 2 5", "5 1 2 -1", "box:4: expected a whole number"),
        ("5 1 2 5", "5 1 2 2", "box:4: this cell has no area"),
        ("5 1 5 4", "5 1 2 4", "box:5: this cell overlaps another"),
        ("\n1 2\n", "\n1,5 2\n", "box:11: expected a finite number"),
        ("\n1 2\n", "\nNaN 2\n", "box:11: expected a finite number"),
        (
            "6\n0 0\n1 0\n2 0\n0 2\n1 2\n2 2",
            "7\n0 0\n1 0\n2 0\n0 2\n1 2\n2 2\n3 3",
            "box:13: point 6 is a corner of no cell",
        ),
        ("airfoil", "inlet", "box:14: unknown marker `inlet`"),
        ("airfoil", "farfield", "box:23: the mesh has no segments in a marker `airfoil`"),
        ("3 1 2", "3 1 4", "box:17: the segment 1-4 is not on the mesh's boundary"),
        ("4\n3 2 5", "3", "box:4: the boundary side 2-5 is in no marker"),
    ] {
        let error = su2::parse(&BOX.replace(good, bad), "box").unwrap_err().to_string();
        assert!(error.starts_with(message), "{error}");
    }
}

#[test]
fn a_mesh_that_is_cut_off_anywhere_is_refused() {
    for end in 0..BOX.trim_end().len() {
        assert!(su2::parse(&BOX[..end], "box").is_err(), "{}", &BOX[..end]);
    }
}

#[test]
fn a_written_mesh_reads_back_bit_for_bit() -> anyhow::Result<()> {
    for mesh in [Mesh { aoa_offset: -0.1, ..mixed_mesh() }, naca::mesh(128, 40)] {
        assert_eq!(su2::parse(&su2::format(&mesh)?, "written")?, mesh);
    }
    Ok(())
}

#[test]
fn the_generated_airfoil_has_the_area_of_its_formula() {
    let mesh = naca::mesh(128, 40);
    let integral = 1.2 * (0.2969 / 1.5 - 0.126 / 2.0 - 0.3516 / 3.0 + 0.2843 / 4.0 - 0.1036 / 5.0);
    assert_relative_eq!(-signed_area(&mesh.wall_chains()[0], &mesh.points), integral, max_relative = 1e-3);
}

#[test]
fn each_point_has_one_owner_and_the_shares_are_even() {
    let mesh = mixed_mesh();
    for ranks in [1, 3, 7, 200] {
        let mut all = Vec::new();
        for (rank, piece) in partition::split(&mesh, ranks).enumerate() {
            let owned = piece.owner.iter().filter(|&&owner| owner == rank).count();
            assert!(owned.abs_diff(mesh.points.len() / ranks) <= 1);
            all.extend_from_slice(&piece.global[..owned]);
        }
        all.sort_unstable();
        assert!(all.into_iter().eq(0..mesh.points.len()));
    }
}

#[test]
fn conditions_that_the_solver_cannot_handle_are_refused() {
    let parse = |name, value| Options::try_parse_from(["airfoil", name, value]);
    for mach in ["0", "-0.8", "50"] {
        assert!(parse("--mach", mach).unwrap_err().to_string().contains("Mach numbers from 0.01 to 10"));
    }
    assert!(parse("--aoa", "nan").unwrap_err().to_string().contains("finite number"));
    assert_eq!(parse("--aoa", "-2.5e-1").unwrap().aoa, -0.25);
}

#[test]
fn a_failure_ends_all_ranks_and_names_its_cause() {
    for (arguments, cause) in
        [("--mesh @missing.su2", "cannot read the mesh"), ("--max-steps 2", "the flow did not converge")]
    {
        let output =
            Job::new([3]).expect_failure().run(|world| Ok(Workspace::new()?.run(world, arguments).map(drop)?));
        assert!(output.contains(cause), "{output}");
    }
}
