// A series' chart: selecting a run, zooming, and keeping both in the address.
"use strict";

const DRAG_FROM = 6;  // pixels; a shorter move is a click

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

function describeRun(data, place) {
  const run = data.runs[place];
  const commit = run.commit && element(run.url ? "a" : "span", run.url ? { href: run.url, rel: "noreferrer" } : {},
    element("code", {}, run.commit.slice(0, 10)), ` ${run.subject ?? ""}`);
  const time = (text) => `${text.slice(0, 16).replace("T", " ")} UTC`;
  const when = [run.committed && `committed ${time(run.committed)}`, `run ${run.id} at ${time(run.started)}`].filter(Boolean);
  const values = data.panels.flatMap((panel) => panel.lines).flatMap(({ name, points }) =>
    points.filter((point) => point.place === place).map(({ result, text, remark }) =>
      element("p", {}, `${name}: `, element("a", { href: data.results.replace(/0$/, result) }, element("b", {}, text)), remark)));
  return [element("p", {}, commit, element("span", { className: "muted" }, `${commit ? " · " : ""}${when.join(" · ")}`)), ...values];
}

/** Shows a spot's value and commit beside it, or nothing if there is no spot. */
function showTip(tip, spot, runs) {
  tip.hidden = !spot;
  if (!spot) return;
  const run = runs[spot.place];
  const where = run && (run.commit ? `${run.commit.slice(0, 10)} ${run.subject ?? ""}` : `run ${run.id}`);
  tip.replaceChildren(element("div", {}, element("b", {}, spot.text), ` ${spot.name}`), element("div", {}, where));
  const room = tip.parentElement.clientWidth - tip.offsetWidth;
  Object.assign(tip.style, { left: `${clamp(spot.x - tip.offsetWidth / 2, 0, room)}px`, top: `${spot.y - tip.offsetHeight - 10}px` });
}

function historyChart(figure) {
  const data = JSON.parse(figure.querySelector("script").textContent);
  const plot = figure.querySelector(".plot");
  const parts = [...plot.querySelectorAll(".panel")];
  const svgs = parts.map((part) => part.querySelector(".area > svg"));
  const end = data.runs.length - 1;
  let { selected, first, last } = data;
  let drawn = [];

  function draw() {
    const view = { selected, first, last, beside: last === end && data.panels[0].sides.length > 0 };
    const shown = data.panels.map((panel, n) => inView(panel, view, svgs[n].clientHeight));
    const left = 10 + Math.max(0, ...shown.flatMap(({ axis }) => axis.ticks.map(([, text]) => textWidth(text))));
    drawn = shown.map((panel, n) => drawPanel(svgs[n], panel, data.runs, view, left));
    shown.forEach(({ axis }, n) => (parts[n].querySelector(".unit").textContent = axis.unit && `(${axis.unit})`));
    for (const swatch of plot.querySelectorAll("[data-line]")) drawSwatch(swatch, Number(swatch.dataset.line));
    for (const tip of plot.querySelectorAll(".tip")) showTip(tip, null);
  }

  /** A link to another range takes no zoom along, and the selected run only if it is in that range. */
  function keepInLinks() {
    const now = new URL(location.href).searchParams;
    for (const link of figure.parentElement.querySelectorAll("[data-keeps] a")) {
      const address = new URL(link.href);
      const ranged = link.closest("[data-keeps]").dataset.keeps === "run";
      const outside = end - selected >= Number(address.searchParams.get("last"));
      for (const name of ranged ? ["run"] : ["run", "from", "to"]) {
        if (now.has(name) && !(ranged && outside)) address.searchParams.set(name, now.get(name));
        else address.searchParams.delete(name);
      }
      link.href = address;
    }
  }

  function show(changes) {
    draw();
    const zoomed = first > 0 || last < end;
    remember({ ...changes, from: zoomed && data.runs[first].id, to: zoomed && data.runs[last].id });
    keepInLinks();
  }

  function pan(runs) {
    const by = clamp(runs, -first, end - last);
    [first, last] = [first + by, last + by];
  }

  function select(place) {
    selected = clamp(place, 0, end);
    pan(selected - clamp(selected, first, last));
    figure.querySelector(".selected").replaceChildren(...describeRun(data, selected));
    show({ run: data.runs[selected].id });
  }

  function zoom(from, to) {
    const [start, stop] = [Math.max(Math.ceil(from), 0), Math.min(Math.floor(to), end)];
    if (start <= stop) [first, last] = [start, stop];
    show();
  }

  function followPointer(svg, n) {
    const tip = parts[n].querySelector(".tip");
    let drag = null;
    function position({ clientX, clientY }) {
      const { left, top } = svg.getBoundingClientRect();
      return { x: clientX - left, y: clientY - top };
    }
    function nearest({ x, y }) {
      const height = data.panels[n].lines.length > 1 ? 1 : 0.01;  // on one line, only the run counts
      const distance = (spot) => Math.hypot(spot.x - x, height * (spot.y - y));
      return drawn[n].spots.reduce((best, spot) => (best && distance(best) <= distance(spot) ? best : spot), null);
    }
    svg.addEventListener("pointerdown", (event) => {
      if (event.button) return;
      svg.setPointerCapture(event.pointerId);
      const { x, y } = position(event);
      drag = { x, first, panning: y > drawn[n].bottom, moved: false };
    });
    svg.addEventListener("pointermove", (event) => {
      const at = position(event);
      showTip(tip, !drag && nearest(at), data.runs);
      if (!drag || !(drag.moved ||= Math.abs(at.x - drag.x) >= DRAG_FROM)) return;
      if (drag.panning) {
        pan(drag.first - first + Math.round((drag.x - at.x) / drawn[n].step));
        return draw();
      }
      drawn[n].brush.setAttribute("x", Math.min(at.x, drag.x));
      drawn[n].brush.setAttribute("width", Math.abs(at.x - drag.x));
    });
    svg.addEventListener("pointerup", (event) => {
      if (!drag) return;
      const at = position(event);
      if (!drag.moved) select(nearest(at)?.place ?? clamp(selected, first, last));
      else if (drag.panning) show();
      else zoom(...[drag.x, at.x].map(drawn[n].placeAt).sort((a, b) => a - b));
      drag = null;
      plot.focus({ preventScroll: true });
    });
    svg.addEventListener("pointercancel", () => ((drag = null), draw()));
    svg.addEventListener("pointerleave", () => showTip(tip, null));
    svg.addEventListener("dblclick", () => zoom(0, end));
  }

  // ← and → also work while nothing has the focus, as after a click on a tab has loaded the page.
  document.addEventListener("keydown", (event) => {
    const unfocused = event.target === document.body && /^(ArrowLeft|ArrowRight|Escape)$/.test(event.key);
    if (!(event.target === plot || unfocused) || event.altKey || event.metaKey || event.ctrlKey) return;
    const step = { ArrowLeft: -1, ArrowRight: 1, PageUp: -10, PageDown: 10, Home: -Infinity, End: Infinity }[event.key];
    const visible = clamp(selected, first, last);
    if (step) select(visible === selected || !Number.isFinite(step) ? selected + step : visible);
    else if (event.key === "Enter") figure.querySelector(".selected a")?.click();
    else if (event.key === "Escape") zoom(0, end);
    else return;
    event.preventDefault();
  });
  svgs.forEach(followPointer);
  figure.querySelector(".selected").replaceChildren(...describeRun(data, selected));
  draw();
  keepInLinks();
  addEventListener("resize", draw);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);
  figure.dataset.drawn = "";
}

historyChart(document.querySelector("[data-chart=history]"));
