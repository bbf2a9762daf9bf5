// The charts of a run, drawn with plotly from the JSON that the page carries.
"use strict";

const SYMBOLS = ["circle", "square", "triangle-up", "diamond", "cross", "star", "hexagon", "bowtie"];
const DASHES = ["solid", "dash", "dot", "dashdot", "longdash", "longdashdot"];
const CONFIG = { displayModeBar: false, showTips: false };
const ROW = 19, LETTER = 7, SPARE_ROWS = 2;  // a legend's row and letter in pixels, and the rows that need no more height
const MARKERS_UP_TO = 120;  // points; beyond that they hide the line

/** plotly reads its texts as a kind of HTML, so users' words go through this. */
const plain = (text) => String(text).replace(/[&<>]/g, (sign) => `&#${sign.charCodeAt(0)};`);
const shortened = (text, length) => (text.length > length ? `${text.slice(0, length - 1)}…` : text);
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

/** In rgba(), which every plotly knows. */
function faded(hex, opacity) {
  return `rgba(${[1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16))},${opacity})`;
}

function frame(xaxis, yaxis, more) {
  const axis = { gridcolor: colour("sunken"), linecolor: colour("border"), zeroline: false, automargin: true };
  return {
    font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: colour("muted") },
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    margin: { l: 56, r: 16, t: 26, b: 36 },
    hovermode: "closest",
    hoverlabel: { bgcolor: colour("card"), bordercolor: colour("border"), align: "left", font: { color: colour("text") } },
    legend: { orientation: "h", x: 0, y: -0.2, yanchor: "top", itemclick: false, itemdoubleclick: false },
    xaxis: { ...axis, ...xaxis },
    yaxis: { ...axis, fixedrange: true, ...yaxis },
    ...more,
  };
}

/** It fills the element's width, and grows in height with its legend and any other rows of labels. */
function drawFitted(plot, traces, layout, labelled = 0) {
  const names = layout.showlegend ? traces.filter((trace) => trace.showlegend !== false).map((trace) => trace.name) : [];
  const entry = 45 + LETTER * Math.max(0, ...names.map((name) => name.length));
  const rows = labelled + Math.ceil(names.length / Math.max(1, Math.floor((plot.clientWidth - 80) / entry)));
  plot.style.height = "";
  const height = plot.clientHeight + ROW * Math.max(0, rows - SPARE_ROWS);
  plot.style.height = `${height}px`;
  return Plotly.react(plot, traces, { ...layout, width: plot.clientWidth, height }, CONFIG);
}

function frontierChart(figure, plot, data) {
  function draw() {
    const colours = colour("lines").split(" ");
    const traces = [...Map.groupBy(data.points, (point) => point.name)].map(([name, points], n) => ({
      x: points.map((point) => point.throughput),
      y: points.map((point) => point.score),
      name: plain(shortened(name, 40)),
      mode: "markers",
      marker: { size: 13, color: colours[n % colours.length], symbol: SYMBOLS[n % SYMBOLS.length], line: { color: colour("card"), width: 1 } },
      hoverinfo: "text",
      hovertext: points.map((point) => `${plain(`${name} ${point.detail}: ${point.status}`)}<br>${plain(point.text)}`),
    }));
    const scores = data.points.map((point) => point.score);
    const [low, high] = [Math.min(...scores), Math.max(...scores)];
    const margin = Math.max((high - low) / 4, Math.abs(high) / 200, 1e-9);
    const layout = frame(
      { title: { text: plain(data.rate), standoff: 8 }, rangemode: "tozero", fixedrange: true },
      { title: { text: plain(shortened(data.score, 40)), standoff: 12 }, tickformat: data.percent ? "~%" : "", range: [low - margin, high + margin] },
      { showlegend: true, margin: { l: 76, r: 24, t: 8, b: 52 } },
    );
    Object.assign(layout.legend, { y: 1.02, yanchor: "bottom" });
    return drawFitted(plot, traces, layout);
  }
  return [draw(), draw];
}

for (const figure of document.querySelectorAll("[data-chart]")) {
  const chart = { frontier: frontierChart, run: runChart }[figure.dataset.chart];
  const plot = figure.querySelector(".plot");
  const [drawn, redraw] = chart(figure, plot, JSON.parse(figure.querySelector("script").textContent));
  drawn.then(() => (figure.dataset.drawn = ""));
  new ResizeObserver(() => plot.layout.width === plot.clientWidth || requestAnimationFrame(redraw)).observe(plot);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redraw);
}
