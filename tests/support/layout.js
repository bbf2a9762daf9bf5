// The faults of a page's text, as it is laid out now: what is cut off, and what lies on other text.
() => {
  const SLACK = 1.5;  // pixels
  const LEADING = 0.2;  // of a line's box, above and below, in which glyphs leave no ink
  const faults = new Set();
  const quoted = (text) => JSON.stringify(text.trim().slice(0, 40));
  const cornersOf = ({ x, y, width, height }, leading) => {
    const [top, bottom] = [y + leading * height, y + (1 - leading) * height];
    return [[x, top], [x + width, top], [x + width, bottom], [x, bottom]].map((at) => new DOMPoint(...at));
  };
  const placed = (box, element, leading) => cornersOf(box, leading).map((p) => p.matrixTransform(element.getScreenCTM()));
  const boundsOf = (corners) => {
    const [xs, ys] = [corners.map((p) => p.x), corners.map((p) => p.y)];
    return { left: Math.min(...xs), right: Math.max(...xs), top: Math.min(...ys), bottom: Math.max(...ys) };
  };

  /** Four corners for each line. An SVG's text may be turned. */
  function linesOf(node) {
    const parent = node.parentElement;
    if (parent instanceof SVGElement) return [placed(parent.getBBox(), parent, LEADING)];
    const range = new Range();
    return [...node.data.matchAll(/\S+/g)].flatMap((word) => {  // a space may hang beyond a line's end
      range.setStart(node, word.index);
      range.setEnd(node, word.index + word[0].length);
      return [...range.getClientRects()].filter((box) => box.width).map((box) => cornersOf(box, LEADING));
    });
  }

  const frames = new Map();
  /** The elements around this one that cut off, scroll or visibly frame what they hold. */
  function framesOf(element) {
    if (element === document.body) return [];
    if (!frames.has(element)) {
      const style = getComputedStyle(element);
      const floats = style.position === "absolute" && element.matches(".menu > div");
      const cuts = /hidden|clip/.test(style.overflowX), scrolls = /auto|scroll/.test(style.overflowX);
      const painted = !(element instanceof SVGElement) && (style.backgroundColor !== "rgba(0, 0, 0, 0)" || parseFloat(style.borderRightWidth));
      const own = cuts || scrolls || painted ? [{ element, box: element.getBoundingClientRect(), scrolls, floats }] : [];
      const path = document.getElementById(/#([^"')]+)/.exec(style.clipPath)?.[1])?.firstElementChild;
      if (path) own.push({ element, box: boundsOf(placed(path.getBBox(), element, 0)) });
      frames.set(element, [...own, ...(floats ? [] : framesOf(element.parentElement))]);
    }
    return frames.get(element);
  }

  /** Returns what scrolls or floats with the line, since only that can be in its way. */
  function checkFrames(node, at) {
    for (const { element, box, scrolls, floats } of framesOf(node.parentElement)) {
      if (scrolls) return element;
      if (at.left < box.left - SLACK || at.right > box.right + SLACK || at.top < box.top - SLACK || at.bottom > box.bottom + SLACK) {
        faults.add(`${quoted(node.data)} leaves its <${element.localName} class="${element.getAttribute("class") ?? ""}">`);
      }
      if (floats) return element;
    }
    return null;
  }

  function intersect(first, second) {
    return [first, second].flatMap((own) => [[own[0], own[1]], [own[1], own[2]]]).every(([a, b]) => {
      const length = Math.hypot(b.x - a.x, b.y - a.y);
      const [one, other] = [first, second].map((own) => own.map((p) => (p.x * (b.x - a.x) + p.y * (b.y - a.y)) / length));
      return Math.min(Math.max(...one), Math.max(...other)) - Math.max(Math.min(...one), Math.min(...other)) > SLACK;
    });
  }

  const lines = [], walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  const width = document.documentElement.clientWidth;
  while (walker.nextNode()) {
    const node = walker.currentNode, parent = node.parentElement;
    if (!node.data.trim() || parent.closest("select, .skip, #js-plotly-tester") || !parent.checkVisibility({ visibilityProperty: true, opacityProperty: true })) continue;
    for (const corners of linesOf(node)) {
      const at = boundsOf(corners), layer = checkFrames(node, at);
      const scrolled = framesOf(parent).some((frame) => frame.scrolls);
      if (!scrolled && (at.left + scrollX < -SLACK || at.right + scrollX > width + SLACK)) faults.add(`${quoted(node.data)} leaves the window`);
      lines.push({ node, owner: parent.closest("text") ?? node, corners, layer, ...at });
    }
  }
  lines.sort((a, b) => a.top - b.top);
  for (const [place, line] of lines.entries()) {
    for (let next = place + 1; lines[next]?.top < line.bottom; next++) {
      const other = lines[next];
      const near = other.left < line.right && line.left < other.right && other.layer === line.layer && other.owner !== line.owner;
      if (near && intersect(line.corners, other.corners)) faults.add(`${quoted(line.node.data)} lies on ${quoted(other.node.data)}`);
    }
  }

  const pen = new OffscreenCanvas(1, 1).getContext("2d");
  for (const input of document.querySelectorAll("input[placeholder]")) {
    const style = getComputedStyle(input);
    pen.font = `${getComputedStyle(input, "::placeholder").fontSize} ${style.fontFamily}`;
    const room = input.clientWidth - parseFloat(style.paddingLeft) - parseFloat(style.paddingRight);
    if (input.checkVisibility() && pen.measureText(input.placeholder).width > room + SLACK) faults.add(`${quoted(input.placeholder)} leaves its <input>`);
  }
  if (document.documentElement.scrollWidth > width) faults.add("the page scrolls sideways");
  return [...faults];
}
