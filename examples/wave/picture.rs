//! Models side by side, in SVG.

use anyhow::Result;
use plotters::prelude::*;

use crate::survey::{BACKGROUND, Point, SPACING, Survey};

const PANEL: u32 = 520;
const SCALE: u32 = 150;
/// The colours span the background's speed plus and minus this, in so many bands each way.
const RANGE: f64 = 180.0;
const BANDS: f64 = 18.0;

/// Blue for slower than the background, red for faster.
fn colour(speed: f64) -> RGBColor {
    let stops = [(20, 50, 110), (70, 145, 200), (245, 245, 240), (240, 140, 70), (150, 15, 35)];
    let map = DerivedColorMap::new(&stops.map(|(red, green, blue)| RGBColor(red, green, blue)));
    map.get_color_normalized(((speed - BACKGROUND) / RANGE * BANDS).round().clamp(-BANDS, BANDS), -BANDS, BANDS)
}

/// Each model is a title, and the speed at each point.
pub fn draw(survey: &Survey, models: [(&str, &[f64]); 2]) -> Result<String> {
    let (mut svg, font) = (String::new(), ("sans-serif", 17));
    let page = SVGBackend::with_string(&mut svg, (2 * PANEL + SCALE, PANEL)).into_drawing_area();
    page.fill(&WHITE)?;
    let (panels, scale) = page.split_horizontally(2 * PANEL);
    let (metres, whole) = (|index: usize| index as f64 * SPACING, |x: &f64| format!("{x:.0}"));
    let middle = |[j, i]: Point| (metres(i) + SPACING / 2.0, metres(j) + SPACING / 2.0);
    for (panel, (title, speeds)) in panels.split_evenly((1, 2)).iter().zip(models) {
        let mut builder = ChartBuilder::on(panel);
        builder.caption(title, ("sans-serif", 22)).margin(14).x_label_area_size(45).y_label_area_size(70);
        let mut chart = builder.build_cartesian_2d(0.0..metres(survey.side), 0.0..metres(survey.side))?;
        for (j, line) in speeds.chunks(survey.side).enumerate() {
            let mut i = 0;
            chart.draw_series(line.chunk_by(|&a, &b| colour(a) == colour(b)).map(|alike| {
                i += alike.len();
                // They overlap, or viewers would let the page shine through between them.
                let corners = [(metres(i - alike.len()), metres(j)), (metres(i + 1), metres(j + 2))];
                Rectangle::new(corners, colour(alike[0]).filled())
            }))?;
        }
        chart.draw_series(survey.receivers().map(|at| Circle::new(middle(at), 2, BLACK.filled())))?;
        chart.draw_series(survey.sources().map(|at| TriangleMarker::new(middle(at), 7, BLACK.filled())))?;
        let mut axes = chart.configure_mesh();
        axes.disable_mesh().x_labels(5).y_labels(5).x_label_formatter(&whole).y_label_formatter(&whole);
        axes.x_desc("x in m").y_desc("y in m").label_style(font).draw()?;
    }
    let mut builder = ChartBuilder::on(&scale);
    builder.margin(14).margin_top(46).margin_bottom(59).right_y_label_area_size(85);
    let mut chart = builder.build_cartesian_2d(0.0..1.0, BACKGROUND - RANGE..BACKGROUND + RANGE)?;
    let bands = (-BANDS as i32..=BANDS as i32).map(|band| BACKGROUND + f64::from(band) * RANGE / BANDS);
    chart.draw_series(bands.map(|speed| {
        Rectangle::new([(0.0, speed - RANGE / BANDS / 2.0), (1.0, BACKGROUND + RANGE)], colour(speed).filled())
    }))?;
    chart.configure_mesh().disable_mesh().y_label_formatter(&whole).y_desc("speed in m/s").label_style(font).draw()?;
    page.present()?;
    drop((chart, page, panels, scale));
    Ok(svg)
}
