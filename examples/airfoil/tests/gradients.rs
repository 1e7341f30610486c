//! Forces and derivatives against SU2 and against finite differences.

use ampi::testing::{Job, on_ranks};
use approx::{assert_abs_diff_eq, assert_relative_eq};

use super::{Workspace, mixed_mesh};
use crate::design::shape::{Deformation, PARAMETERS, Profile};
use crate::domain::{Domain, ROOT};
use crate::euler::{Case, Scheme, Stream};
use crate::mesh::naca;
use crate::{adjoint, flow};

/// `lift` and `drag` are what SU2 8.5.0 gives on the mixed mesh: the coefficient, `Sens_AoA` and `Sens_Mach`.
fn matches_su2(ranks: &[usize], arguments: &str, lift: [f64; 3], drag: [f64; 3]) {
    Job::new(ranks.iter().copied()).run(|world| {
        let Some(report) = Workspace::new()?.run(world, arguments)? else { return Ok(()) };
        assert_abs_diff_eq!([report.forces.cl, report.forces.cd][..], [lift[0], drag[0]], epsilon = 1e-10);
        // SU2 leaves out that the axes of lift and drag turn with the angle.
        let expected = [lift[1] - drag[0].to_radians(), lift[2], drag[1] + lift[0].to_radians(), drag[2]];
        assert_abs_diff_eq!(
            [report.dcl_daoa, report.dcl_dmach, report.dcd_daoa, report.dcd_dmach][..],
            expected,
            epsilon = 1e-8
        );
        Ok(())
    });
}

#[test]
fn transonic_roe() {
    let lift = [0.05730382223603014, 0.09089837706025172, 0.08818291996775417];
    let drag = [0.08798441485216138, 0.00248896125493311, 0.1067618001928731];
    matches_su2(&[1, 2, 5], "--scheme roe --mach 0.8 --aoa 1.25", lift, drag);
}

#[test]
fn subsonic_jst() {
    let lift = [-0.3065896442804157, 0.1027326098561664, -0.3156572105440829];
    let drag = [0.02370344227091965, -0.001110151910033492, 0.004333084124881455];
    matches_su2(&[3], "--scheme jst --mach 0.5 --aoa -3", lift, drag);
}

#[test]
fn supersonic_jst() {
    let lift = [0.2308817381313168, 0.05632518310120153, -0.3690666921889075];
    let drag = [0.1134863148011172, 0.004311380719339964, 0.0120957288955938];
    matches_su2(&[2], "--scheme jst --mach 1.4 --aoa 4", lift, drag);
}

#[test]
fn four_times_the_points_need_hardly_more_sweeps() {
    on_ranks(1, |world| {
        let sweeps = |around| {
            let domain = &Domain::distribute(world, Some(&naca::mesh(around, around / 4)))?;
            let stream = Stream { mach: 0.5, aoa: 1.0 };
            let case = Case { domain, scheme: Scheme::Roe, stream, points: domain.points().to_vec() };
            let state = flow::solve(&case, None, 100, drop)?;
            anyhow::Ok(adjoint::solve(&case, &state, |forces| forces.cd, adjoint::EXACT)?.sweeps)
        };
        let (coarse, fine) = (sweeps(32)?, sweeps(64)?);
        // Without multigrid, the number of sweeps would grow by more than half.
        assert!(10 * fine <= 13 * coarse, "{coarse} sweeps, and then {fine}");
        Ok(())
    });
}

#[test]
fn the_gradient_through_the_mesh_deformation_matches_a_difference() {
    on_ranks(3, |world| {
        let mesh = mixed_mesh();
        let domain = &Domain::distribute(world, (world.rank() == ROOT).then_some(&mesh))?;
        let profile = Profile::new(&mesh)?;
        let deformation = Deformation::new(&profile, domain.points());
        let direction = |k: usize| (k as f64).cos();
        let parameters =
            |step: f64| (0..PARAMETERS).map(|k| 0.2 * (k as f64).sin() + step * direction(k)).collect::<Vec<_>>();
        let stream = Stream { mach: 0.7, aoa: 2.0 };
        let case = |step| Case { domain, scheme: Scheme::Jst, stream, points: deformation.points(&parameters(step)) };

        let state = flow::solve(&case(0.0), None, 100, drop)?;
        let by_points = adjoint::solve(&case(0.0), &state, |forces| forces.cd, adjoint::EXACT)?.points;
        let gradient = deformation.pull_back(world, &parameters(0.0), &by_points)?;
        let slope: f64 = gradient.iter().enumerate().map(|(k, derivative)| derivative * direction(k)).sum();

        let drag =
            |step| anyhow::Ok(case(step).equations()?.forces(&flow::solve(&case(step), Some(&state), 100, drop)?)?.cd);
        assert_relative_eq!(slope, (drag(1e-4)? - drag(-1e-4)?) / 2e-4, max_relative = 1e-5);
        Ok(())
    });
}
