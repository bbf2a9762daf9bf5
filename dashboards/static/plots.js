// A run's plots, from their description in benchsys/report/plots. It uses the helpers of charts.js.
"use strict";

const GAP_ROW = 0.075;  // of the plot's height, for each word of the cases without a value
const CELL_HEIGHT = 15;  // pixels that a cell needs for its label

function describedAxis({ title, range, log, ticks }) {
  return {
    title: { text: plain(title), standoff: 8 }, type: log ? "log" : "linear", range: log ? range.map(Math.log10) : range,
    fixedrange: true, gridcolor: colour("border"), ticklabelstandoff: 4, exponentformat: "none", autotickangles: [0, -35, -90],
    ...(ticks.length && { tickvals: ticks.map(([value]) => value), ticktext: ticks.map(([, name]) => plain(name)) }),
  };
}

const hovering = (marks) => ({ hoverinfo: "text", hovertext: marks.map((mark) => plain(mark.text)), customdata: marks.map((mark) => mark.result) });

function lineColour(number) {
  const colours = colour("lines").split(" ");
  return colours[number % colours.length];
}

function lineTrace({ name, colour: number, style, points }) {
  const trace = { name: plain(name), x: points.map((p) => p.x), y: points.map((p) => p.y), ...hovering(points) };
  if (style === "roof") return { ...trace, mode: "lines", hoverinfo: "name", line: { color: colour("muted"), width: 1.2, dash: DASHES[number] } };
  if (style === "limits") return { ...trace, mode: "markers", marker: { symbol: "line-ew", size: 13, line: { color: colour("text"), width: 1.6 } } };
  const color = lineColour(number);
  return {
    ...trace, mode: style === "line" ? "lines+markers" : "markers", line: { color },
    marker: { size: points.length > MARKERS_UP_TO ? 3 : 8, symbol: SYMBOLS[number % 7], color: points.map((p) => (p.doubtful ? colour("card") : color)), line: { color, width: 1.3 } },
    error_y: { array: points.map((p) => (p.high ?? p.y) - p.y), arrayminus: points.map((p) => p.y - (p.low ?? p.y)), color, thickness: 1.2, width: 3 },
  };
}

/** The cases without a value get rows of their own above the axes. */
function linePlot(data) {
  const words = [...new Set(data.gaps.map((gap) => gap.word))];
  const colours = [...new Set(data.gaps.map((gap) => gap.colour))].sort();
  const top = 1 - GAP_ROW * words.length;
  const gaps = {
    yaxis: "y2", mode: "markers", showlegend: false, cliponaxis: false, ...hovering(data.gaps), x: data.gaps.map((gap) => gap.x),
    y: data.gaps.map((gap) => words.indexOf(gap.word) + (colours.indexOf(gap.colour) + 1) / (colours.length + 1)),
    marker: { symbol: "x", size: 10, color: data.gaps.map((gap) => lineColour(gap.colour)) },
  };
  const layout = frame(describedAxis(data.x), { ...describedAxis(data.y), domain: [0, top - 0.02] }, { showlegend: true });
  Object.assign(layout.legend, { y: 1.01, yanchor: "bottom", itemclick: "toggle" });
  if (!words.length) return [data.lines.map(lineTrace), layout];
  layout.shapes = [{ type: "rect", xref: "paper", yref: "paper", x0: 0, x1: 1, y0: top, y1: 1, fillcolor: colour("sunken"), line: { width: 0 }, layer: "between" }];
  layout.yaxis2 = {
    domain: [top, 1], range: [words.length, 0], tickvals: words.map((_, row) => row + 0.5), ticktext: words,
    tickfont: { color: colour("bad") }, showgrid: false, zeroline: false, fixedrange: true, automargin: true,
  };
  return [[...data.lines.map(lineTrace), gaps], layout, words.length];
}

function heatMap(data, plot) {
  const [columns, rows] = [data.x, data.y].map((axis) => axis.range[1] + 0.5);
  const z = Array.from({ length: rows }, () => Array(columns).fill(null));
  for (const cell of data.cells) z[cell.row][cell.column] = cell.shade;
  const [faster, slower] = [0, 1].map(lineColour);
  const shades = {
    type: "heatmap", z, zmin: -1, zmax: 1, xgap: 2, ygap: 2, hoverinfo: "skip",
    colorscale: [[0, faded(slower, 0.6)], [0.5, faded(slower, 0)], [0.5, faded(faster, 0)], [1, faded(faster, 0.6)]],
    colorbar: { thickness: 10, outlinewidth: 0, xpad: 4, tickvals: [-1, -0.5, 0, 0.5, 1], ticktext: ["¼×", "½×", "1×", "2×", "4×"] },
  };
  const widthOf = (texts) => LETTER * Math.max(...texts.map((text) => text.length + 1));
  const room = plot.clientWidth - 90 - widthOf(data.y.ticks.map(([, name]) => name));
  const roomy = room / columns >= widthOf(data.cells.map((cell) => cell.label)) && (plot.clientHeight - 70) / rows >= CELL_HEIGHT;
  const labels = {
    mode: "text", x: data.cells.map((cell) => cell.column), y: data.cells.map((cell) => cell.row), ...hovering(data.cells),
    text: data.cells.map((cell) => (roomy ? cell.label : cell.shade === null ? "✕" : " ")),
    textfont: { color: data.cells.map((cell) => colour(cell.shade === null ? "bad" : "text")) },
  };
  const [x, y] = [data.x, data.y].map((axis) => ({ ...describedAxis(axis), showgrid: false }));
  return [[shades, labels], frame(x, { ...y, range: y.range.toReversed() }, { showlegend: false })];
}

function runChart(figure, plot, data) {
  const draw = () => drawFitted(plot, ...(data.cells.length ? heatMap(data, plot) : linePlot(data)));
  const drawn = draw();
  plot.on("plotly_click", ({ points: [{ customdata }] }) => customdata && location.assign(figure.dataset.results.replace(/0$/, customdata)));
  return [drawn, draw];
}
