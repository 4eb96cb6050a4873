//! A bar for each ratio. The scale is logarithmic and bars start at 1, so that half SQLite's speed
//! is as long a bar as twice its speed.

use std::fmt::Write;

use anyhow::{Result, ensure};

use super::{Outcome, figure};

const WIDTH: f64 = 820.0;
const LEFT: f64 = 170.0;
const RIGHT: f64 = 690.0;
const TOP: f64 = 86.0;
const ROW: f64 = 24.0;

const MET: (&str, &str) = ("#1a7f64", "target met");
const MISSED: (&str, &str) = ("#e0a030", "faster, but below target");
const SLOWER: (&str, &str) = ("#c8372d", "slower than SQLite");

pub(super) fn draw(outcomes: &[Outcome]) -> Result<String> {
    let bars: Vec<_> = outcomes.iter().filter_map(|it| Some((it, it.ratio?))).collect();
    ensure!(!bars.is_empty(), "the results have no ratios to draw");
    let values = || bars.iter().flat_map(|(outcome, ratio)| [outcome.target, *ratio]);
    ensure!(values().all(|value| value > 0.0), "a ratio or a target isn't above zero");
    let least = values().fold(0.5, f64::min).log10().floor();
    let most = values().fold(2.0, f64::max).log10().ceil();
    let x = |ratio: f64| LEFT + (ratio.log10() - least) / (most - least) * (RIGHT - LEFT);
    let bottom = TOP + ROW * bars.len() as f64;

    let mut svg = String::new();
    writeln!(
        svg,
        r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {}" font-family="sans-serif" font-size="13" fill="#222">
<rect width="100%" height="100%" fill="white"/>
<text x="16" y="28" font-size="16" font-weight="bold">Lodger's speed as a multiple of SQLite's</text>"##,
        bottom + 34.0
    )?;
    for (left, (colour, meaning)) in [(16, MET), (130, MISSED), (340, SLOWER)] {
        writeln!(svg, r#"<rect x="{left}" y="45" width="12" height="12" fill="{colour}"/>"#)?;
        writeln!(svg, r#"<text x="{}" y="56">{meaning}</text>"#, left + 18)?;
    }
    writeln!(
        svg,
        r#"<rect x="516" y="42" width="2" height="18"/><text x="526" y="56">target</text>"#
    )?;
    for (end, heading) in [(RIGHT + 56.0, "Ratio"), (WIDTH - 14.0, "Target")] {
        writeln!(
            svg,
            r#"<text x="{end}" y="{}" text-anchor="end" font-weight="bold">{heading}</text>"#,
            TOP - 4.0
        )?;
    }
    for power in least as i32..=most as i32 {
        let (ratio, colour) = (10f64.powi(power), if power == 0 { "#555" } else { "#ddd" });
        let x = x(ratio);
        writeln!(svg, r#"<path d="M{x:.1} {TOP}V{bottom}" stroke="{colour}"/>"#)?;
        writeln!(
            svg,
            r#"<text x="{x:.1}" y="{}" text-anchor="middle">{ratio}×</text>"#,
            bottom + 18.0
        )?;
    }
    for (row, &(outcome, ratio)) in bars.iter().enumerate() {
        let (top, target) = (TOP + ROW * row as f64, outcome.target);
        let (colour, _) = if ratio >= target {
            MET
        } else if ratio >= 1.0 {
            MISSED
        } else {
            SLOWER
        };
        let (start, length) = (x(ratio.min(1.0)), (x(ratio) - x(1.0)).abs());
        writeln!(
            svg,
            r#"<rect x="{start:.1}" y="{}" width="{length:.1}" height="14" fill="{colour}"/>"#,
            top + 5.0
        )?;
        writeln!(
            svg,
            r#"<rect x="{:.1}" y="{}" width="2" height="20"/>"#,
            x(target) - 1.0,
            top + 2.0
        )?;
        let id = outcome.id.replace('&', "&amp;").replace('<', "&lt;");
        let labels = [
            (LEFT - 10.0, id),
            (RIGHT + 56.0, figure(ratio) + "×"),
            (WIDTH - 14.0, format!("{target}×")),
        ];
        for (end, label) in labels {
            writeln!(
                svg,
                r#"<text x="{end}" y="{}" text-anchor="end">{label}</text>"#,
                top + 16.5
            )?;
        }
    }
    Ok(svg + "</svg>\n")
}
