// The large charts, drawn with plotly from the JSON that the page carries.
"use strict";

const SYMBOLS = ["circle", "square", "triangle-up", "diamond", "cross", "star", "hexagon", "bowtie"];
const DASHES = ["solid", "dash", "dot", "dashdot", "longdash", "longdashdot"];
const CONFIG = { displayModeBar: false, responsive: true, showTips: false, doubleClick: "autosize" };
const MARKERS_UP_TO = 120;  // points; beyond that they hide the line
const LABELS_UP_TO = 8;

/** plotly reads its texts as a kind of HTML, so users' words go through this. */
const plain = (text) => String(text).replace(/[&<>]/g, (sign) => `&#${sign.charCodeAt(0)};`);
const shortened = (text, length) => (text.length > length ? `${text.slice(0, length - 1)}…` : text);
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

/** In rgba(), which every plotly knows. */
function faded(hex, opacity) {
  return `rgba(${[1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16))},${opacity})`;
}

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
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

function historyTraces(data, place, size) {
  const colours = colour("lines").split(" ");
  const traces = data.series.flatMap((series, n) => {
    const points = series.points.map((point, i) => ({ ...point, text: data.texts[n][i], x: place.get(point.run) }));
    const timed = points.filter((point) => point.value !== null);
    const bounded = timed.filter((point) => point.low !== null && point.high !== null);
    const trace = (some, more) => ({
      x: some.map((point) => point.x),
      hoverinfo: "text",
      hovertext: some.map((point) => {
        const run = data.runs[point.x];
        const commit = run.commit ? `${run.commit.slice(0, 10)} ${shortened(run.subject ?? "", 60)}` : `run ${run.id}`;
        return `<b>${plain(point.text)}</b> ${plain(shortened(data.names[n], 40))}<br>${plain(commit)}`;
      }),
      ...more,
    });
    let level = timed[0]?.value ?? size;  // a failure has no value, so it goes where the line last was
    const failed = points.map((point) => ({ ...point, level: (level = point.value ?? level) })).filter((point) => point.value === null);
    return [
      {
        x: [...bounded, ...bounded.toReversed()].map((point) => point.x),
        y: [...bounded.map((point) => point.high / size), ...bounded.toReversed().map((point) => point.low / size)],
        mode: "none", fill: "toself", fillcolor: faded(colours[n], 0.14), hoverinfo: "skip", showlegend: false,
      },
      trace(timed, {
        y: timed.map((point) => point.value / size),
        name: plain(shortened(data.names[n], 40)),
        mode: timed.length > MARKERS_UP_TO ? "lines" : "lines+markers",
        line: { color: colours[n], width: n ? 1.4 : 2, dash: DASHES[n % DASHES.length] },
        marker: { symbol: SYMBOLS[n], size: 6 },
      }),
      trace(failed, {
        y: failed.map((point) => point.level / size),
        mode: "markers", showlegend: false,
        marker: { symbol: "x-thin", size: 9, line: { color: n ? colours[n] : colour("bad"), width: 2.5 } },
      }),
    ].filter((made) => made.x.length);
  });
  const sides = ["base", "head"].filter((side) => (data.comparison?.[side] ?? null) !== null);
  return traces.concat(sides.map((side) => ({
    x: [data.runs.length - 1 + Math.max(1, data.runs.length / 40)],
    y: [data.comparison[side] / size],
    mode: "markers", showlegend: false, hoverinfo: "text",
    hovertext: `<b>${plain(data.compared[side])}</b> ${side === "head" ? plain(data.comparison.name) : "its base"}`,
    marker: { symbol: side === "head" ? "diamond" : "diamond-open", size: 12, color: colour("extra") },
  })));
}

/** A line before each run at which the series or a version changed. */
function historyMarks(data, place) {
  const upgrades = [...Map.groupBy(data.versions, (version) => version.run)].map(([run, versions]) => ({
    run, dash: "dot", color: colour("muted"), y: 0, sign: "⚙",
    text: `${versions[0].package} ${versions[0].after ?? "removed"}`,
    more: versions.map((v) => plain(`${v.package} ${v.before ?? "absent"} to ${v.after ?? "absent"}`)).join("<br>"),
  }));
  const changes = data.changes.map((change) => ({
    run: change.run, dash: "dash", color: colour(change.kind === "node" ? "muted" : "warn"), y: 1,
    sign: change.after > change.before ? "▲" : "▼",
    text: change.size + (change.way && `, ${change.way}`) + (change.kind === "step" ? "" : ` ${change.kind}`),
  }));
  const marks = [changes, upgrades].flatMap((kind) =>
    kind.filter((mark) => place.has(mark.run)).map((mark, _, all) => ({ ...mark, x: place.get(mark.run) - 0.5, crowded: all.length > LABELS_UP_TO })));
  return {
    shapes: marks.map(({ x, dash, color }) => ({ type: "line", x0: x, x1: x, yref: "paper", y0: 0, y1: 1, layer: "below", line: { dash, color, width: 1.3 } })),
    annotations: marks.map((mark) => ({
      x: mark.x, y: mark.y, yref: "paper", yanchor: "bottom", xanchor: mark.y ? "center" : "left", showarrow: false,
      text: mark.crowded ? mark.sign : plain(mark.text), hovertext: mark.more ?? plain(mark.text), font: { color: mark.color },
    })),
  };
}

/** At 1, 2 and 5 of each decade, in full. A narrow or very wide range is left to plotly. */
function logTicks(traces, unit) {
  const powers = traces.flatMap((trace) => trace.y).filter((y) => y > 0).map(Math.log10).sort((a, b) => a - b);
  const [low, span] = [Math.floor(powers[0]), powers.at(-1) - powers[0]];
  if (!(span > 0.7 && span < 4)) return {};
  const tickvals = [0, 1, 2, 3, 4, 5].flatMap((decade) => [1, 2, 5].map((digit) => Number(`${digit}e${low + decade}`)));
  return { tickvals, ticktext: tickvals.map((value) => plain(`${value} ${unit}`)) };
}

function describeRun(data, run) {
  const commit = run.commit && element(run.url ? "a" : "span", run.url ? { href: run.url, rel: "noreferrer" } : {},
    element("code", {}, run.commit.slice(0, 10)), ` ${run.subject ?? ""}`);
  const when = `${(run.committed ?? run.started).slice(0, 16).replace("T", " ")} UTC`;
  const values = data.series.flatMap((series, n) => {
    const at = series.points.findIndex((point) => point.run === run.id);
    if (at < 0) return [];
    const point = series.points[at];
    const href = data.results.replace(/0$/, point.result);
    const remark = point.value === null ? `: ${point.message.split("\n")[0]}` : point.node && ` on ${point.node}`;
    return element("p", {}, `${data.names[n]}: `, element("a", { href }, element("b", {}, data.texts[n][at])), remark);
  });
  return [element("p", {}, commit, element("span", { className: "muted" }, `${commit ? " · " : ""}run ${run.id} · ${when}`)), ...values];
}

function historyChart(figure, plot, data) {
  const place = new Map(data.runs.map((run, x) => [run.id, x]));
  const [unit, size] = data.scales[0];
  const last = data.runs.length - 1;
  let selected = place.get(data.run) ?? last;

  function keep(changes) {
    remember(changes);
    for (const link of document.querySelectorAll("[data-keeps-view] .tabs a")) {
      const address = new URL(link.href);
      const ranged = link.parentElement.ariaLabel === "Range";
      for (const [name, value] of Object.entries({ ...changes, ...(ranged && { from: null, to: null }) })) {
        if (value) address.searchParams.set(name, value);
        else address.searchParams.delete(name);
      }
      link.href = address;
    }
  }

  function ticks(first, final) {
    const step = Math.ceil((final - first + 1) / Math.max(2, Math.floor(plot.clientWidth / 130)));
    const tickvals = data.runs.map((_, x) => x).filter((x) => x >= first && x <= final && (final - x) % step === 0);
    const ticktext = tickvals.map((x) => data.runs[x]).map((run) =>
      `${(run.committed ?? run.started).slice(0, 10)}<br>${run.commit ? plain(run.commit.slice(0, 7)) : `run ${run.id}`}`);
    return { tickvals, ticktext, tickangle: 0 };
  }

  function layout() {
    const zoomed = place.has(data.from) && place.has(data.to);
    const [first, final] = zoomed ? [place.get(data.from), place.get(data.to)] : [0, last];
    const marks = historyMarks(data, place);
    const cursor = { type: "line", x0: selected, x1: selected, yref: "paper", y0: 0, y1: 1, layer: "below", line: { color: faded(colour("accent"), 0.16), width: 10 } };
    return frame(
      { ...ticks(first, final), showgrid: false, showline: true, ...(zoomed && { range: [first - 0.5, final + 0.5] }) },
      { type: data.log ? "log" : "linear", ...(data.log && logTicks(traces, unit)), ticksuffix: unit && ` ${plain(unit)}`, ticklabelstandoff: 4, gridcolor: colour("border") },
      { ...marks, shapes: [...marks.shapes, cursor], showlegend: data.series.length > 1, hovermode: data.series.length > 1 ? "closest" : "x" },
    );
  }

  let traces;
  function draw(restyled) {
    if (restyled) traces = historyTraces(data, place, size);
    figure.querySelector(".selected").replaceChildren(...describeRun(data, data.runs[selected]));
    return Plotly.react(plot, traces, layout(), CONFIG);
  }

  const within = (x) => Math.min(Math.max(x, 0), last);
  function select(x) {
    selected = within(x);
    keep({ run: data.runs[selected].id });
    draw();
  }

  function zoom(range) {
    [data.from, data.to] = range ? [Math.ceil(range[0]), Math.floor(range[1])].map(within).sort((a, b) => a - b).map((x) => data.runs[x].id) : [];
    keep({ from: data.from, to: data.to });
    draw();
  }

  plot.addEventListener("keydown", (event) => {
    const target = { ArrowLeft: selected - 1, ArrowRight: selected + 1, PageUp: selected - 10, PageDown: selected + 10, Home: 0, End: last }[event.key];
    if (event.altKey || event.metaKey || event.ctrlKey) return;
    if (target !== undefined) select(target);
    else if (event.key === "Enter") figure.querySelector(".selected a")?.click();
    else if (event.key === "Escape") zoom(null);
    else return;
    event.preventDefault();
  });
  plot.replaceChildren();
  const drawn = draw(true);
  plot.on("plotly_click", ({ points }) => Number.isInteger(points[0].x) && select(points[0].x));
  plot.on("plotly_relayout", (change) => {
    if ("xaxis.range[0]" in change || "xaxis.range[1]" in change) zoom(plot.layout.xaxis.range);
    else if (change["xaxis.autorange"]) zoom(null);
  });
  return [drawn, () => draw(true)];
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
    return Plotly.react(plot, traces, layout, CONFIG);
  }
  return [draw(), draw];
}

for (const figure of document.querySelectorAll("[data-chart]")) {
  const chart = { history: historyChart, frontier: frontierChart, run: runChart }[figure.dataset.chart];
  const [drawn, redraw] = chart(figure, figure.querySelector(".plot"), JSON.parse(figure.querySelector("script").textContent));
  drawn.then(() => (figure.dataset.drawn = ""));
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redraw);
}
