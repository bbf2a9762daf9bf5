// One panel of a series' chart as SVG: the lines that share a unit, over the runs in view.
"use strict";

// Eight colours and six dashes give 24 different lines.
const LINE_DASHES = ["none", "7 4", "2 3", "7 3 2 3", "12 4", "12 3 2 3"];
const POINT_SHAPES = [
  "m-3 0a3 3 0 1 0 6 0a3 3 0 1 0-6 0", "m-3-3h6v6h-6z", "m0-4l4 7h-8z", "m0-4l4 4l-4 4l-4-4z",
  "m-1-4h2v3h3v2h-3v3h-2v-3h-3v-2h3z", "m0 4l4-7h-8z", "m-4 0l7 4v-8z", "m-4-3l8 6v-6l-8 6z",
];
const CROSS = "m-4-4l8 8m0-8l-8 8";
const DIAMOND = "m0-7l7 7l-7 7l-7-7z";
const POINTS_UP_TO = 120;  // beyond that they hide the line
const FURTHEST = 1e307;  // an axis stays within it and its inverse, or its ends would overflow
// In pixels:
const ROW = 17;
const BESIDE = 32;  // for a comparison's sides, after the last run
const RUN_LABEL = 110;
const TICK_GAP = 55;

const ruler = document.createElement("canvas").getContext("2d");
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const sequence = (first, last) => Array.from({ length: last - first + 1 }, (_, n) => first + n);
const pairs = (points) => points.map(([x, y]) => `${x.toFixed(1)},${y.toFixed(1)}`).join(" ");

function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

function textWidth(text) {
  ruler.font = `12px ${getComputedStyle(document.body).fontFamily}`;
  return ruler.measureText(text).width;
}

function evenTicks(low, high, count) {
  const decade = 10 ** Math.floor(Math.log10((high - low) / count));
  const step = decade * [1, 2, 5, 10].find((digit) => digit * decade * count * 1.4 >= high - low);
  return sequence(Math.ceil(low / step), Math.floor(high / step)).map((n) => n * step);
}

function logTicks(low, high, count) {
  if (high < 10 * low) return evenTicks(low, high, count);
  const decades = sequence(Math.floor(Math.log10(low)), Math.floor(Math.log10(high)));
  const digits = Math.log10(high / low) <= count * 0.6 ? [1, 2, 5] : [1];
  const ticks = decades.flatMap((power) => digits.map((digit) => digit * 10 ** power)).filter((tick) => tick >= low && tick <= high);
  return ticks.filter((_, n) => n % Math.ceil(ticks.length / (2 * count)) === 0);
}

function tickText(tick) {
  const round = Number(tick.toPrecision(12));
  const plain = !round || (Math.abs(round) >= 1e-4 && Math.abs(round) < 1e9);
  return plain ? round.toLocaleString("en", { maximumSignificantDigits: 12 }) : round.toExponential();
}

/** It fits the values. `share` tells how far up a value lies, and the ticks are in `unit`. */
function valueAxis(values, { log, scales }, count) {
  if (!values.length) return { share: () => 0.5, ticks: [], unit: "" };
  const [there, back] = log ? [Math.log10, (power) => 10 ** power] : [Number, Number];
  const [least, most] = [Math.min, Math.max].map((pick) => values.reduce((a, b) => pick(a, b)));
  const largest = Math.max(-least, most);
  const steady = most - least <= 1e-9 * largest;
  const margin = steady ? (log ? 0.02 : 0.05 * largest || 1) : 0.06 * (there(most) - there(least));
  const limit = there(FURTHEST);
  const [low, high] = [there(least) - margin, there(most) + margin].map((end) => clamp(end, -limit, limit));
  const [unit, size] = scales.findLast(([, size]) => size <= largest) ?? scales[0];
  const ticks = (log ? logTicks : evenTicks)(back(low) / size, back(high) / size, count);
  const share = (value) => (log && value <= 0 ? 0 : clamp((there(value) - low) / (high - low), 0, 1));
  return { share, ticks: ticks.map((tick) => [tick * size, tickText(tick)]), unit };
}

/** What a panel shows of the runs from `first` to `last`, and the axis that fits it. */
function inView(panel, { first, last, beside }, height) {
  const within = ({ place }) => place >= first && place <= last;
  const lines = panel.lines.map((line) => ({ ...line, points: line.points.filter(within) }));
  const sides = beside ? panel.sides : [];
  const values = [...lines.flatMap((line) => line.points), ...sides]
    .flatMap(({ value, low, high }) => [value, low, high])
    .filter((value) => Number.isFinite(value) && (value > 0 || !panel.log));
  const axis = valueAxis(values, panel, Math.max(3, Math.round(height / TICK_GAP) - 1));
  return { lines, sides, axis, marks: panel.marks.map((row) => row.filter(within)).filter((row) => row.length) };
}

function lineStyle(number) {
  const colours = getComputedStyle(document.body).getPropertyValue("--lines").trim().split(" ");
  return {
    color: colours[number % colours.length],
    stroke: { class: "line", "stroke-width": number ? 1.4 : 2, "stroke-dasharray": LINE_DASHES[number % LINE_DASHES.length] },
    point: (x, y) => shape("path", { class: "point", d: `M${x} ${y}${POINT_SHAPES[number % POINT_SHAPES.length]}` }),
  };
}

function drawSwatch(swatch, number) {
  const { color, stroke, point } = lineStyle(number);
  swatch.replaceChildren(shape("g", { color }, shape("path", { ...stroke, d: "M0 6H36" }), point(18, 6)));
}

function lineShapes({ number, points }, x, y) {
  const { color, stroke, point } = lineStyle(number);
  const timed = points.filter(({ value }) => value !== null);
  const bounded = timed.filter(({ low, high }) => low !== null && high !== null);
  const edge = (end) => bounded.map((one) => [x(one.place), y(one[end])]);
  const failure = { class: number ? "failure" : "failure own" };
  return shape("g", { color },
    shape("polygon", { class: "band", points: pairs([...edge("high"), ...edge("low").reverse()]) }),
    shape("polyline", { ...stroke, points: pairs(timed.map((one) => [x(one.place), y(one.value)])) }),
    ...(timed.length > POINTS_UP_TO ? [] : timed).map((one) => point(x(one.place), y(one.value))),
    shape("path", { ...failure, d: points.filter(({ value }) => value === null).map((one) => `M${x(one.place)} ${y(one.level)}${CROSS}`).join("") }));
}

/** The labels that have room in a row, each about its `x` and within the width. */
function fitted(labels, width) {
  let free = 0;
  return labels.flatMap((label) => {
    const half = textWidth(label.text) / 2 + 3;
    const x = clamp(label.x, half, width - half);
    if (x - half < free) return [];
    free = x + half;
    return { ...label, x };
  });
}

/** A line before each marked run. Where their texts have no room, the marks get signs. */
function markShapes(marks, row, x, { top, bottom, width }) {
  const placed = marks.map((mark) => ({ ...mark, x: x(mark.place - 0.5) }));
  const whole = fitted(placed, width);
  const labels = whole.length === marks.length ? whole : fitted(placed.map((mark) => ({ ...mark, text: mark.sign })), width);
  return [
    ...placed.map((mark) => shape("path", { class: `mark ${mark.style}`, d: `M${mark.x} ${top}V${bottom}` })),
    ...labels.map((mark) => shape("g", {}, shape("title", {}, mark.detail),
      shape("text", { class: `mark ${mark.style}`, x: mark.x, y: ROW * (row + 1) - 4 }, mark.text))),
  ];
}

function runLabels(runs, { first, last }, x, { left, bottom, width }) {
  const step = Math.ceil((last - first + 1) / Math.max(2, Math.floor((width - left) / RUN_LABEL)));
  const labels = sequence(first, last).filter((place) => (last - place) % step === 0)
    .map((place) => ({ place, x: x(place), text: (runs[place].committed ?? runs[place].started).slice(0, 10) }));
  return fitted(labels, width).flatMap(({ place, text, x: middle }) => [
    shape("path", { class: "rule", d: `M${x(place)} ${bottom}v5` }),
    ...[text, runs[place].commit?.slice(0, 7) ?? `run ${runs[place].id}`]
      .map((line, row) => shape("text", { x: middle, y: bottom + 4 + ROW * (row + 1) }, line)),
  ]);
}

/** Returns where things are: `x` of a run's place and its inverse, and the spots to point at. */
function drawPanel(svg, { lines, sides, axis, marks }, runs, view, left) {
  const { width, height } = svg.getBoundingClientRect();
  const box = { left, width, top: 8 + ROW * marks.length, bottom: height - 2 * ROW - 10 };
  const step = (width - left - (view.beside ? BESIDE : 6)) / (view.last - view.first + 1);
  const x = (place) => left + (place - view.first + 0.5) * step;
  const y = (value) => box.bottom - axis.share(value) * (box.bottom - box.top);
  const column = (name, start, size) => shape("rect", { class: name, x: start, width: size, y: box.top, height: box.bottom - box.top });
  const [brush, aside] = [column("brush", left, 0), width - BESIDE / 3];
  svg.setAttribute("viewBox", `0 0 ${width} ${height}`);
  svg.replaceChildren(
    ...axis.ticks.flatMap(([value, text]) => [
      shape("path", { class: "rule", d: `M${left} ${y(value)}H${width}` }),
      shape("text", { class: "tick", x: left - 6, y: y(value) + 4 }, text),
    ]),
    shape("path", { class: "rule", d: `M${left} ${box.bottom}H${width}` }),
    ...runLabels(runs, view, x, box),
    ...(view.selected >= view.first && view.selected <= view.last ? [column("cursor", x(view.selected) - 5, 10)] : []),
    ...marks.flatMap((row, n) => markShapes(row, n, x, box)),
    ...lines.toReversed().map((line) => lineShapes(line, x, y)),
    ...sides.map((side) => shape("path", { class: `side ${side.side}`, d: `M${aside} ${y(side.value)}${DIAMOND}` })),
    brush,
  );
  const spots = [
    ...lines.flatMap((line) => line.points.map((point) => ({ ...point, name: line.name, x: x(point.place), y: y(point.level) }))),
    ...sides.map((side) => ({ ...side, x: aside, y: y(side.value) })),
  ];
  return { spots, brush, step, bottom: box.bottom, placeAt: (at) => view.first - 0.5 + (at - left) / step };
}
