//! From a job's table to the panels of its plot.

use super::chart::Chart;
use super::table::{Column, Point, TIME, Table};
use crate::plot::{Axis, Panel, Series};

const MAX_PANELS: usize = 6;
const MAX_LINES: usize = 7;

impl Table {
    /// Also gives the measurements that vary, and that the plot has no room for.
    pub(super) fn panels(&self) -> (Vec<Panel>, Vec<String>) {
        let chart = &self.chart;
        let at = |name: &str| self.columns.iter().position(|column| column.name == name);
        let Some(x) = at(&chart.x).filter(|x| self.columns[*x].span.is_some()).or(at(TIME)) else {
            return Default::default();
        };
        let mut wanted = self.measurements(x);
        let chosen: Vec<usize> = match chart.y.is_empty() {
            true => wanted.iter().copied().take(MAX_PANELS).collect(),
            false => chart.y.iter().filter_map(|name| at(name)).collect(),
        };
        wanted.retain(|y| chart.y.is_empty() && !chosen.contains(y));
        let panel = |y: &usize| Panel {
            x: axis(&self.columns[x]),
            y: axis(&self.columns[*y]),
            series: match chart.is_of_points {
                true => self.lines(x, *y, chart.lines.as_deref().and_then(at)),
                false => vec![Series { name: String::new(), points: self.columns[*y].envelope.points() }],
            },
            is_log_x: chart.is_log_x,
        };
        let mut left_out: Vec<String> = wanted.iter().map(|y| self.columns[*y].name.clone()).collect();
        if let Some(column) = chart.lines.as_deref().and_then(at).filter(|it| self.runs(Some(*it)).len() > MAX_LINES) {
            left_out.push(format!("some values of {}", self.columns[column].name));
        }
        if chart.is_log_x && self.columns[x].span.is_some_and(|(min, _)| min <= 0.0) {
            left_out.push(format!("the rows in which {} is not above 0", self.columns[x].name));
        }
        (chosen.iter().map(panel).collect(), left_out)
    }

    /// The columns that are worth a panel, the most telling first.
    fn measurements(&self, x: usize) -> Vec<usize> {
        let Chart { inputs, named, .. } = &self.chart;
        let name = |column: &usize| &self.columns[*column].name;
        let is_named = |column: &usize| named.contains(name(column));
        let is_measured =
            |column: &usize| is_named(column) || ["measured", ".value"].iter().any(|it| name(column).contains(it));
        let varies = |column: &usize| self.columns[*column].span.is_some_and(|(min, max)| min < max);
        let is_result = |column: &usize| *column != x && name(column) != TIME && !inputs.contains(name(column));
        let numeric = || (0..self.columns.len()).filter(is_result).filter(|it| self.columns[*it].span.is_some());
        let tells = |column: &usize| is_named(column) || (varies(column) && !self.follows(*column, x));
        let choices: [Vec<usize>; 4] = [
            numeric().filter(is_measured).filter(tells).collect(),
            numeric().filter(varies).collect(),
            numeric().filter(is_measured).collect(),
            numeric().collect(),
        ];
        let mut best = choices.into_iter().find(|it| !it.is_empty()).unwrap_or_default();
        best.sort_by_key(|column| !is_named(column));
        best
    }

    /// Whether a column only reads back what x has set.
    fn follows(&self, y: usize, x: usize) -> bool {
        let (min, max) = self.columns[x].span.unwrap_or_default();
        let is_near = |point: &Point| (point.number(y) - point.number(x)).abs() <= (max - min) / 50.0;
        self.chart.is_of_points && self.columns[y].unit == self.columns[x].unit && self.points.iter().all(is_near)
    }

    fn runs(&self, by: Option<usize>) -> Vec<&[Point]> {
        self.points.chunk_by(|a, b| by.is_none_or(|by| a.values.get(by) == b.values.get(by))).collect()
    }

    fn lines(&self, x: usize, y: usize, by: Option<usize>) -> Vec<Series> {
        let runs = self.runs(by);
        let name = |run: &[Point]| Some(format!("{} = {}", self.columns[by?].name, run[0].values.get(by?)?));
        let line = |run: &&[Point]| Series {
            name: name(run).unwrap_or_default(),
            points: run.iter().map(|point| (point.number(x), point.number(y))).collect(),
        };
        runs.iter().step_by(runs.len().div_ceil(MAX_LINES).max(1)).map(line).collect()
    }
}

impl Point {
    fn number(&self, column: usize) -> f64 {
        self.numbers.get(column).copied().unwrap_or(f64::NAN)
    }
}

fn axis(Column { name, unit, .. }: &Column) -> Axis {
    let label = name.strip_suffix(&format!("_{}", unit.to_lowercase())).unwrap_or(name);
    let label = label.strip_suffix(".value").unwrap_or(label);
    Axis { label: label.replace(".measured.", " ").replace(".channels.", " "), unit: unit.clone() }
}
