//! Line plots, as SVG.

use std::ops::Range;

use anyhow::Result;
use plotters::coord::Shift;
use plotters::prelude::*;

use super::Snapshot;
use crate::euler::Forces;
use crate::mesh::{Mesh, range};

pub const FONT: &str = "sans-serif";
const COLOURS: [RGBColor; 2] = [RGBColor(31, 119, 180), RGBColor(214, 69, 40)];

const LEAST_HEIGHT_FOR_LEGEND: u32 = 400;

pub type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;

/// The SVG text of what `draw` puts on a white page.
pub fn page(size: (u32, u32), draw: impl FnOnce(&Area) -> Result<()>) -> Result<String> {
    let mut text = String::new();
    {
        let area = SVGBackend::with_string(&mut text, size).into_drawing_area();
        area.fill(&WHITE)?;
        draw(&area)?;
        area.present()?;
    }
    Ok(text)
}

/// Lines of one colour, under one name.
struct Curve<'a> {
    name: &'a str,
    lines: Vec<Vec<(f64, f64)>>,
}

fn padded((low, high): (f64, f64)) -> Range<f64> {
    let margin = ((high - low) * 0.05).max(1e-9);
    low - margin..high + margin
}

/// Draws the curves. The share `outliers` of the values may lie off the chart at each end.
fn chart(area: &Area, [title, x_name, y_name]: [&str; 3], curves: &[Curve], outliers: f64) -> Result<()> {
    let points = || curves.iter().flat_map(|curve| curve.lines.iter().flatten());
    let mut heights: Vec<_> = points().map(|point| point.1).collect();
    heights.sort_by(f64::total_cmp);
    let skipped = (outliers * heights.len() as f64) as usize;
    let mut chart = ChartBuilder::on(area)
        .caption(title, (FONT, 30))
        .margin(20)
        .x_label_area_size(60)
        .y_label_area_size(100)
        .build_cartesian_2d(
            padded(range(points().map(|point| point.0))),
            padded((heights[skipped], heights[heights.len() - 1 - skipped])),
        )?;
    let tick = |value: &f64| ((value * 1e9).round() / 1e9 + 0.0).to_string();
    let mut axes = chart.configure_mesh();
    axes.x_desc(x_name).y_desc(y_name).y_labels(8).label_style((FONT, 22));
    axes.x_label_formatter(&tick).y_label_formatter(&tick).max_light_lines(0).bold_line_style(BLACK.mix(0.1)).draw()?;
    for (curve, colour) in curves.iter().zip(COLOURS) {
        let style = colour.stroke_width(3);
        chart
            .draw_series(curve.lines.iter().map(|line| PathElement::new(line.clone(), style)))?
            .label(curve.name)
            .legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], style));
    }
    if curves.len() > 1 && area.dim_in_pixel().1 >= LEAST_HEIGHT_FOR_LEGEND {
        let mut legend = chart.configure_series_labels();
        legend
            .position(SeriesLabelPosition::LowerMiddle)
            .label_font((FONT, 24))
            .background_style(WHITE.mix(0.8))
            .draw()?;
    }
    Ok(())
}

/// The pressure on the wall, above the wall's shape.
pub fn pressure(flows: &[(&str, &Snapshot)]) -> Result<String> {
    let along_wall = |values: fn(&Snapshot) -> Vec<f64>| -> Vec<_> {
        let curve = |&(name, flow): &(_, &Snapshot)| {
            let values = values(flow);
            let line =
                |chain: Vec<usize>| chain.iter().map(|&point| (flow.mesh.points[point][0], values[point])).collect();
            Curve { name, lines: flow.mesh.wall_chains().into_iter().map(line).collect() }
        };
        flows.iter().map(curve).collect()
    };
    let suction = along_wall(|flow| flow.pressure_coefficients().iter().map(|coefficient| -coefficient).collect());
    let shape = along_wall(|flow| flow.mesh.points.iter().map(|point| point[1]).collect());
    page((1200, 1000), |page| {
        let (top, bottom) = page.split_vertically(680);
        chart(&top, ["Pressure on the wall", "x", "−Cp"], &suction, 0.0)?;
        chart(&bottom, ["Shape", "x", "y"], &shape, 0.0)
    })
}

/// How drag changes when a unit length of wall moves into the fluid.
pub fn sensitivity(mesh: &Mesh, gradient: &[[f64; 2]]) -> Result<String> {
    let mut sides = ["upper side", "lower side"].map(|name| Curve { name, lines: Vec::new() });
    for chain in mesh.wall_chains() {
        let value = |points: &[usize]| {
            let ([from, to], [by_x, by_y]) =
                ([points[0], points[2]].map(|point| mesh.points[point]), gradient[points[1]]);
            let (dx, dy) = ((to[0] - from[0]) / 2.0, (to[1] - from[1]) / 2.0);
            (usize::from(dx < 0.0), (mesh.points[points[1]][0], (by_y * dx - by_x * dy) / (dx * dx + dy * dy)))
        };
        for run in chain.windows(3).map(value).collect::<Vec<_>>().chunk_by(|a, b| a.0 == b.0) {
            sides[run[0].0].lines.push(run.iter().map(|&(_, point)| point).collect());
        }
    }
    // The values at a sharp trailing edge would dwarf all others.
    let labels = ["Sensitivity of drag to moving the wall outwards", "x", "dCD/dn per length of wall"];
    page((1200, 700), |page| chart(page, labels, &sides, 0.08))
}

pub fn history(designs: &[Forces<f64>]) -> Result<String> {
    let curve = |name, value: fn(&Forces<f64>) -> f64| {
        [Curve { name, lines: vec![designs.iter().enumerate().map(|(k, forces)| (k as f64, value(forces))).collect()] }]
    };
    page((1200, 1000), |page| {
        let (top, bottom) = page.split_vertically(600);
        chart(&top, ["Drag", "design", "CD"], &curve("drag", |forces| forces.cd), 0.0)?;
        chart(&bottom, ["Lift", "design", "CL"], &curve("lift", |forces| forces.cl), 0.0)
    })
}
