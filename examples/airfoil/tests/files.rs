//! Meshes as people save them, and input that must be refused.

use ampi::testing::Job;
use approx::assert_relative_eq;
use clap::Parser;

use super::{Workspace, mixed_mesh};
use crate::mesh::markers::{Marker, MarkerNames};
use crate::mesh::{Mesh, naca, partition, signed_area, su2};
use crate::options::Options;
use crate::output::vtk::{self, Values};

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
        wall_markers: vec![Marker { name: "airfoil".into(), segments: 2 }],
        farfield_markers: vec![Marker { name: "farfield".into(), segments: 4 }],
        aoa_offset: 0.0,
    }
}

/// Reads a mesh as the program does with these options.
fn parse(text: &str, options: &[&str]) -> anyhow::Result<Mesh> {
    su2::parse(text, "box", &Options::try_parse_from([&["airfoil", "--mesh", "box"], options].concat())?.markers)
}

/// The box with two walls and two open sides, in mixed order.
fn box_of_four_markers() -> String {
    let marker = |name, count, rows| format!("MARKER_TAG= {name}\nMARKER_ELEMS= {count}\n{rows}\n");
    [
        format!("{}NMARK= 4\n", &BOX[..BOX.find("NMARK").unwrap()]),
        marker("Slat", 1, "3 0 1"),
        marker("outlet", 2, "3 2 5\n3 5 4"),
        marker("main wing", 1, "3 1 2"),
        marker("inlet(1)", 2, "3 4 3\n3 3 0"),
    ]
    .concat()
}

#[test]
fn markers_are_named_in_lists_and_keep_their_names_when_written() -> anyhow::Result<()> {
    for options in [
        &["--wall", "Slat,main wing", "--farfield", "inlet(1),outlet"][..],
        &["--wall", "MAIN WING", "slat", "--farfield=outlet", "--farfield", "inlet(1)"],
        &["--wall", "Slat,", "main wing", "--farfield", "( inlet(1), outlet )"],
    ] {
        let mesh = parse(&box_of_four_markers(), options)?;
        assert_eq!((&mesh.wall, &mesh.farfield), (&boxed().wall, &boxed().farfield));
        let written = su2::format(&mesh)?;
        assert!(written.contains("MARKER_TAG= main wing\nMARKER_ELEMS= 1\n3 1 2\n"), "{written}");
        assert_eq!(parse(&written, options)?, mesh);
    }
    assert_eq!(parse(&BOX.replace("airfoil", "AirFoil").replace("farfield", "FARFIELD"), &[])?.wall, boxed().wall);
    let by_case_alone = BOX.replace("airfoil", "Side").replace("farfield", "side");
    assert_eq!(parse(&by_case_alone, &["--wall", "Side", "--farfield", "side"])?.wall, boxed().wall);
    Ok(())
}

#[test]
fn a_mistake_in_the_markers_lists_those_of_the_file_and_the_options() {
    for (options, cause) in [
        (&[][..], "box:14: unknown marker `Slat`"),
        (&["--wall", "Slat", "--farfield", "inlet(1),outlet"], "box:21: unknown marker `main wing`"),
        (&["--wall", "Slat,main wing,flap", "--farfield", "inlet(1),outlet"], "no marker `flap` for --wall"),
        (&["--wall", "Slat,main wing", "--farfield", "inlet(1),outlet,slat"], "`Slat` is both wall and far field"),
    ] {
        let error = parse(&box_of_four_markers(), options).unwrap_err().to_string();
        for part in [cause, "`Slat`, `outlet`, `main wing`, `inlet(1)`", "--wall NAMES", "--farfield NAMES"] {
            assert!(error.contains(part), "{error}");
        }
    }
    assert!(Options::try_parse_from(["airfoil", "--wall", "wing"]).unwrap_err().to_string().contains("--mesh"));
}

#[test]
fn a_mesh_reads_the_same_however_it_was_saved() -> anyhow::Result<()> {
    let (cells, points) = (&BOX[BOX.find("NELEM").unwrap()..BOX.find("NPOIN").unwrap()], "NMARK");
    let texts = [
        BOX.into(),
        BOX.replace('\n', "\r\n"),
        BOX.replace('\n', "\r"),
        BOX.replace(' ', " \t").replace('\n', " \n\t"),
        BOX.replace("= ", "="),
        BOX.to_lowercase(),
        BOX.replace("MARKER_ELEMS", "MARKER_ELEM"),
        BOX.replace("MARKER_ELEMS", "MARKER_ELEMENTS"),
        format!(
            "{BOX}FFD_NBOX= 1\nFFD_BLENDING= BSPLINE_UNIFORM\nBSPLINE_ORDER_I= 3\nBSPLINE_ORDER_J= 2\nFFD_PARENTS= 0"
        ),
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
        assert_eq!(su2::read(file.path(), &MarkerNames::default())?, boxed(), "{}", String::from_utf8_lossy(&bytes));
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
        ("airfoil", "farfield", "box:18: there is no marker `airfoil` for --wall"),
        ("2\n3 0 1\n3 1 2", "0", "box:16: the markers of --wall have no segments"),
        ("MARKER_ELEMS= 2\n3 0 1\n3 1 2\n", "", "box:15: expected MARKER_ELEMS="),
        ("NELEM", "BSPLINE_ORDER_I= 3\nNELEM", "box:2: unknown keyword"),
        ("3 3 0", "3 3 0\nFFD_NBOX= 0\nAOS_OFFSET= 1", "box:25: a 2-D flow cannot have a sideslip"),
        ("3 1 2", "3 1 4", "box:17: the segment 1-4 is not on the mesh's boundary"),
        ("4\n3 2 5", "3", "box:4: the boundary side 2-5 is in no marker"),
    ] {
        let error = parse(&BOX.replace(good, bad), &[]).unwrap_err().to_string();
        assert!(error.starts_with(message), "{error}");
    }
}

#[test]
fn a_mesh_that_is_cut_off_anywhere_is_refused() {
    for end in 0..BOX.trim_end().len() {
        assert!(parse(&BOX[..end], &[]).is_err(), "{}", &BOX[..end]);
    }
}

#[test]
fn a_written_mesh_reads_back_bit_for_bit() -> anyhow::Result<()> {
    for mesh in [Mesh { aoa_offset: -0.1, ..mixed_mesh() }, naca::mesh(128, 40)] {
        assert_eq!(parse(&su2::format(&mesh)?, &[])?, mesh);
    }
    Ok(())
}

#[test]
fn fields_are_written_in_the_legacy_format_of_vtk() -> anyhow::Result<()> {
    let fields = [("p", Values::Scalars(vec![0.5; 6])), ("v", Values::Vectors(vec![[1.0, -2.0]; 6]))];
    let doubles = |numbers: &[i32]| Vec::from_iter(numbers.iter().flat_map(|&x| f64::from(x).to_be_bytes()));
    let integers = |numbers: &[i32]| Vec::from_iter(numbers.iter().flat_map(|x| x.to_be_bytes()));
    let expected = [
        "# vtk DataFile Version 4.2\nairfoil\nBINARY\nDATASET UNSTRUCTURED_GRID\nPOINTS 6 double\n".into(),
        doubles(&[0, 0, 0, 1, 0, 0, 2, 0, 0, 0, 2, 0, 1, 2, 0, 2, 2, 0]),
        "\nCELLS 3 13\n".into(),
        integers(&[4, 0, 1, 4, 3, 3, 1, 2, 5, 3, 1, 5, 4]),
        "\nCELL_TYPES 3\n".into(),
        integers(&[9, 5, 5]),
        "\nPOINT_DATA 6\nSCALARS p double 1\nLOOKUP_TABLE default\n".into(),
        [0x3f, 0xe0, 0, 0, 0, 0, 0, 0].repeat(6),
        "\nVECTORS v double\n".into(),
        doubles(&[1, -2, 0].repeat(6)),
        "\n".into(),
    ];
    assert_eq!(vtk::grid(&boxed(), &fields)?, expected.concat());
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
