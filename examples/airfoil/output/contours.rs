//! The Mach number around the airfoil, as filled contours in SVG.

use anyhow::Result;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::Snapshot;
use super::plots::{Area, FONT, page};
use crate::mesh::range;

const PANEL: (u32, u32) = (1200, 1000);
const TITLE_HEIGHT: u32 = 80;
const SCALE_HEIGHT: u32 = 130;
/// How many chords a panel shows from left to right.
const PANEL_WIDTH: f64 = 1.6;
/// The number of bands below the free stream's Mach number, and above it.
const BANDS: i32 = 14;

/// A corner of a polygon: x and y in pixels, and the Mach number in bands from the free stream's.
type Corner = [f64; 3];

/// Blue for slower than the free stream, red for faster.
fn colour(band: i32) -> RGBColor {
    let stops = [(20, 50, 110), (70, 145, 200), (245, 245, 240), (240, 140, 70), (150, 15, 35)];
    let map = DerivedColorMap::new(&stops.map(|(red, green, blue)| RGBColor(red, green, blue)));
    map.get_color_normalized(f64::from(band), f64::from(-BANDS), f64::from(BANDS))
}

/// The flows side by side, on one scale.
pub fn mach(flows: &[(&str, &Snapshot)]) -> Result<String> {
    let first = flows[0].1;
    let stream = first.stream.mach;
    let (slowest, fastest) = range(flows.iter().flat_map(|(_, flow)| flow.mach()));
    let band = (fastest - stream).max((stream - slowest) / 2.0).max(1e-6) / f64::from(BANDS);
    let [(front, back), (low, high)] =
        [0, 1].map(|axis| range(first.mesh.wall.iter().map(|ends| first.mesh.points[ends[0]][axis])));
    let pixels = f64::from(PANEL.0) / (PANEL_WIDTH * (back - front).max(high - low));
    let pixel = |[x, y]: [f64; 2]| {
        [
            f64::from(PANEL.0) * 0.5 + (x - (front + back) / 2.0) * pixels,
            f64::from(PANEL.1) * 0.64 - (y - (low + high) / 2.0) * pixels,
        ]
    };

    page((PANEL.0 * flows.len() as u32, TITLE_HEIGHT + PANEL.1 + SCALE_HEIGHT), |page| {
        let (top, bottom) = page.split_vertically(TITLE_HEIGHT + PANEL.1);
        for (area, (name, flow)) in top.split_evenly((1, flows.len())).iter().zip(flows) {
            let (title, panel) = area.split_vertically(TITLE_HEIGHT);
            let caption = format!("{name}: CL {:.4}, CD {:.5}", flow.forces.cl, flow.forces.cd);
            label(&title, &caption, 52, (PANEL.0 as i32 / 2, TITLE_HEIGHT as i32 / 2))?;
            let corner = |(&point, mach): (_, f64)| {
                let [x, y] = pixel(point);
                [x, y, ((mach - stream) / band).clamp(f64::from(-BANDS), f64::from(BANDS))]
            };
            field(&panel, flow, &flow.mesh.points.iter().zip(flow.mach()).map(corner).collect::<Vec<_>>())?;
        }
        scale(&bottom, |bands| stream + f64::from(bands) * band)
    })
}

fn field(area: &Area, flow: &Snapshot, corners: &[Corner]) -> Result<()> {
    let outline = |polygon: &[Corner]| {
        polygon.iter().chain(polygon.first()).map(|&[x, y, _]| (x.round() as i32, y.round() as i32)).collect::<Vec<_>>()
    };
    let polygon = |points: &[usize]| {
        let polygon: Vec<_> = points.iter().map(|&point| corners[point]).collect();
        clip(&clip(&polygon, 0, 10.0, f64::from(PANEL.0) - 10.0), 1, 0.0, f64::from(PANEL.1))
    };
    for cell in flow.mesh.cells.iter().map(|cell| polygon(cell)).filter(|cell| !cell.is_empty()) {
        let (low, high) = range(cell.iter().map(|corner| corner[2]));
        for band in low.round() as i32..=high.round() as i32 {
            let part = outline(&clip(&cell, 2, f64::from(band) - 0.5, f64::from(band) + 0.5));
            area.draw(&Polygon::new(part.clone(), colour(band)))?;
            // Without an outline, viewers let the page shine through between polygons.
            area.draw(&PathElement::new(part, colour(band)))?;
        }
    }
    for chain in flow.mesh.wall_chains() {
        area.draw(&Polygon::new(outline(&polygon(&chain)), RGBColor(45, 45, 50)))?;
    }
    Ok(())
}

/// The part of a polygon in which entry `axis` of the corners lies between `low` and `high`.
fn clip(polygon: &[Corner], axis: usize, low: f64, high: f64) -> Vec<Corner> {
    [(low, 1.0), (high, -1.0)].iter().fold(polygon.to_vec(), |polygon, (limit, sign)| {
        let mut kept = Vec::new();
        for (a, b) in polygon.iter().zip(polygon.iter().cycle().skip(1)) {
            let (depth_a, depth_b) = (sign * (a[axis] - limit), sign * (b[axis] - limit));
            kept.extend((depth_a >= 0.0).then_some(*a));
            kept.extend(
                (depth_a * depth_b < 0.0)
                    .then(|| [0, 1, 2].map(|k| a[k] + (b[k] - a[k]) * depth_a / (depth_a - depth_b))),
            );
        }
        kept
    })
}

fn scale(area: &Area, mach: impl Fn(i32) -> f64) -> Result<()> {
    const STEP: i32 = 28;
    let middle = |band: i32| area.dim_in_pixel().0 as i32 / 2 + band * STEP;
    for band in (-BANDS..=BANDS).filter(|&band| mach(band) >= 0.0) {
        area.draw(&Rectangle::new(
            [(middle(band) - STEP / 2, 25), (middle(band) + STEP / 2, 65)],
            colour(band).filled(),
        ))?;
        if band % (BANDS / 2) == 0 {
            label(area, &format!("{:.2}", mach(band)), 42, (middle(band), 95))?;
        }
    }
    label(area, "Mach", 42, (middle(BANDS + 3), 45))
}

fn label(area: &Area, text: &str, size: u32, centre: (i32, i32)) -> Result<()> {
    let style = TextStyle::from((FONT, size)).pos(Pos::new(HPos::Center, VPos::Center));
    Ok(area.draw_text(text, &style, centre)?)
}
