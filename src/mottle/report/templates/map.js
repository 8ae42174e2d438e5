// The viewers of a map's report. Places are in full-resolution pixels, and `zoom` is CSS pixels to one of those.
const controls = document.querySelector(".controls");
const switches = [...controls.querySelectorAll(".switches input")];
const names = new Map(switches.map((each) => [Number(each.value), each.parentElement.textContent]));
const UNITS = [["km", 1e3], ["m", 1], ["cm", 1e-2], ["mm", 1e-3], ["µm", 1e-6], ["nm", 1e-9]];
const DAMAGED = 255;
const MOST_OVERLAY_PIXELS = 2e6;

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const channels = (color) => [1, 3, 5].map((at) => parseInt(color.slice(at, at + 2), 16));
const packed = (rgb, alpha) => new Uint32Array(Uint8Array.of(...rgb, 255 * alpha).buffer)[0];
const newCanvas = (width, height) => Object.assign(document.createElement("canvas"), { width, height });

// The colours of the overlay, as the controls stand: by label, and by shade of uncertainty.
let palette;
function readControls() {
  const [mode, opacity] = [controls.elements.mode.value, Number(controls.elements.opacity.value)];
  const [fill, line, solid] = [new Uint32Array(256), new Uint32Array(256), new Uint32Array(256)];
  for (const { value, dataset } of switches.filter((each) => each.checked)) {
    fill[value] = packed(channels(dataset.color), mode === "outlines" ? 0 : opacity);
    line[value] = packed(channels(dataset.color), Math.min(1, 2.5 * opacity));
    solid[value] = packed(channels(dataset.color), 1);
  }
  const stops = controls.dataset.ramp.split(", ").map(channels);
  const shades = Uint32Array.from({ length: controls.dataset.shades }, (_, shade) => {
    const place = (shade / (controls.dataset.shades - 1)) * (stops.length - 1);
    const [low, high] = [stops[Math.floor(place)], stops[Math.ceil(place)]];
    return packed(low.map((value, at) => value + (high[at] - value) * (place % 1)), Math.min(1, 2 * opacity));
  });
  palette = { mode, fill, line, shades, solid, showsMarks: controls.elements.marks?.checked };
  document.getElementById("ramp").hidden = mode !== "uncertainty";
}

// Labels come as bytes and not as a picture, since browsers may add noise to what is read from a canvas.
async function unpack(layer) {
  if (!layer) return;
  const bytes = Uint8Array.from(atob(layer.packed), (character) => character.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  const [reader, cells] = [stream.getReader(), new Uint8Array(layer.shape[0] * layer.shape[1])];
  for (let at = 0, part; (part = (await reader.read()).value); at += part.length) cells.set(part, at);
  layer.cells = cells;
}

// A page that is being scrolled keeps the wheel when a map passes under the pointer.
let scrolledAt = -Infinity;

class Viewer {
  constructor(stage) {
    Object.assign(this, JSON.parse(stage.querySelector("script").textContent));
    this.stage = stage;
    [this.picture, this.overlay] = stage.querySelectorAll("canvas");
    [this.height, this.width] = this.fullShape;
    [this.x, this.y, this.zoom, this.isFitted] = [0, 0, 0, true];
    this.pointers = new Map();
    stage.addEventListener("wheel", (event) => this.onWheel(event), { passive: false });
    stage.addEventListener("pointerdown", (event) => {
      if (event.button || event.target.closest("button")) return;
      stage.setPointerCapture(event.pointerId);
      this.pointers.set(event.pointerId, this.offset(event));
      this.showLabelAt(this.offset(event));
    });
    stage.addEventListener("pointermove", (event) => this.onMove(event));
    stage.addEventListener("lostpointercapture", (event) => this.pointers.delete(event.pointerId));
    stage.addEventListener("pointerleave", ({ pointerType }) => pointerType === "touch" || this.clearReadout());
    stage.addEventListener("dblclick", (event) => event.target.closest("button") || this.zoomBy(2, this.offset(event)));
    stage.addEventListener("click", ({ target }) => this.onKey(target.dataset.key));
    stage.addEventListener("keydown", (event) => {
      if (!(event.ctrlKey || event.metaKey || event.altKey) && this.onKey(event.key)) event.preventDefault();
    });
    new ResizeObserver(() => this.moveTo(this.x, this.y, this.isFitted ? 0 : this.zoom)).observe(stage);
  }

  // The picture at its own size and at each half of that, so that drawing never shrinks it far.
  async load() {
    const whole = newCanvas(this.shape[1], this.shape[0]);
    const context = whole.getContext("2d");
    context.fillStyle = `rgb(${Array(3).fill(controls.dataset.glass)})`;
    context.fillRect(0, 0, whole.width, whole.height);
    for (const tile of this.stage.querySelectorAll("img")) context.drawImage(tile, ...tile.dataset.box.split(" "));
    const levels = [whole];
    for (let last = whole; Math.max(last.width, last.height) > 400; last = levels.at(-1)) {
      const half = newCanvas(Math.ceil(last.width / 2), Math.ceil(last.height / 2));
      half.getContext("2d").drawImage(last, 0, 0, half.width, half.height);
      levels.push(half);
    }
    await Promise.all([this.labels, this.uncertainty, this.marks].map(unpack));
    this.levels = levels;
    this.redraw();
  }

  // From the middle of the stage, in CSS pixels.
  offset({ clientX, clientY }) {
    const { left, top, width, height } = this.stage.getBoundingClientRect();
    return [clientX - left - width / 2, clientY - top - height / 2];
  }

  moveTo(x, y, zoom) {
    const { clientWidth, clientHeight } = this.stage;
    if (!clientWidth) return;
    const fit = Math.min(clientWidth / this.width, clientHeight / this.height);
    this.zoom = clamp(zoom, fit, Math.max(4 * fit, (8 * this.shape[1]) / this.width));
    this.isFitted = this.zoom <= fit * 1.0001;
    const within = (middle, side, seen) => (seen >= side ? side / 2 : clamp(middle, seen / 2, side - seen / 2));
    this.x = within(x, this.width, clientWidth / this.zoom);
    this.y = within(y, this.height, clientHeight / this.zoom);
    this.stage.classList.toggle("zoomed", !this.isFitted);
    this.redraw();
  }

  // What lies at `from` ends up at `to`.
  zoomBy(factor, from = [0, 0], to = from) {
    const [x, y] = [this.x + from[0] / this.zoom, this.y + from[1] / this.zoom];
    this.moveTo(x, y, this.zoom * factor);
    this.moveTo(x - to[0] / this.zoom, y - to[1] / this.zoom, this.zoom);
  }

  onWheel(event) {
    const isScrolling = event.timeStamp - scrolledAt < 300 || (this.isFitted && event.deltaY >= 0);
    if (isScrolling && !event.ctrlKey) return;
    event.preventDefault();
    // A pinch on a touchpad comes as small steps with Ctrl.
    const pixels = event.deltaY * (event.deltaMode ? 30 : 1) * (event.ctrlKey ? 4 : 1);
    this.zoomBy(2 ** clamp(-pixels / 240, -1, 1), this.offset(event));
  }

  onMove(event) {
    const to = this.offset(event);
    if (!this.pointers.has(event.pointerId)) return this.showLabelAt(to);
    const from = this.pointers.get(event.pointerId);
    const other = [...this.pointers].find(([id]) => id !== event.pointerId)?.[1];
    this.pointers.set(event.pointerId, to);
    if (!other) return this.zoomBy(1, from, to);
    const span = (point) => Math.max(Math.hypot(point[0] - other[0], point[1] - other[1]), 1);
    const middle = (point) => point.map((value, axis) => (value + other[axis]) / 2);
    this.zoomBy(span(to) / span(from), middle(from), middle(to));
  }

  onKey(key) {
    const step = { ArrowLeft: [80, 0], ArrowRight: [-80, 0], ArrowUp: [0, 80], ArrowDown: [0, -80] }[key];
    const factor = { "+": 2, "=": 2, "-": 0.5, 0: 0 }[key];
    if (step && !this.isFitted) this.zoomBy(1, [0, 0], step);
    else if (factor !== undefined) this.zoomBy(factor);
    else if (key === "e") this.enlarge(!this.stage.closest(".enlarged"));
    else return false;
    this.clearReadout();
    return true;
  }

  enlarge(isLarge) {
    this.stage.parentElement.classList.toggle("enlarged", isLarge);
    this.stage.querySelector("[aria-pressed]")?.setAttribute("aria-pressed", isLarge);
    this.stage.scrollIntoView({ block: "nearest" });
  }

  showExample(x, y, side) {
    this.enlarge(true);
    this.stage.focus({ preventScroll: true });
    this.marked = [x - side / 2, y - side / 2, side, side];
    this.moveTo(x, y, Math.min(this.stage.clientHeight / (4 * side), (4 * this.shape[1]) / this.width));
  }

  showLabelAt([across, down]) {
    const [x, y] = [this.x + across / this.zoom, this.y + down / this.zoom];
    let text = "";
    if (this.levels && x >= 0 && y >= 0 && x < this.width && y < this.height) {
      const name = names.get(this.sample(this.labels, x, y, 0, 1, 1, this.smooth)[0]) ?? "background";
      text = `${name} at ${Math.floor(x)}, ${Math.floor(y)}`;
    }
    this.stage.querySelector(".readout").textContent = text;
  }

  clearReadout() {
    this.stage.querySelector(".readout").textContent = "";
  }

  redraw() {
    this.frame ||= requestAnimationFrame(() => {
      this.frame = 0;
      if (!this.levels || !this.zoom) return;
      this.drawPicture();
      this.drawOverlay();
      this.drawScale();
      this.stage.dataset.view = [this.x, this.y, this.zoom].join(" ");
    });
  }

  // Sizes a canvas at `density` pixels to a CSS pixel. Returns where it starts, and its pixels to the picture's.
  fitCanvas(canvas, density) {
    [canvas.width, canvas.height] = [this.stage.clientWidth, this.stage.clientHeight].map((side) => Math.ceil(side * density));
    const scale = this.zoom * density;
    return [this.x - canvas.width / 2 / scale, this.y - canvas.height / 2 / scale, scale];
  }

  drawPicture() {
    const [left, top, scale] = this.fitCanvas(this.picture, devicePixelRatio);
    const level = this.levels.findLast((each) => each.width >= this.width * scale) ?? this.levels[0];
    const context = this.picture.getContext("2d");
    context.setTransform(scale, 0, 0, scale, -left * scale, -top * scale);
    context.drawImage(level, 0, 0, this.width, this.height);
  }

  drawOverlay() {
    const density = Math.min(devicePixelRatio, Math.sqrt(MOST_OVERLAY_PIXELS / this.stage.clientWidth / this.stage.clientHeight));
    const [left, top, scale] = this.fitCanvas(this.overlay, density);
    // Only the part of the canvas that the picture covers.
    const [x0, y0] = [left, top].map((edge) => Math.max(Math.round(-edge * scale), 0));
    const width = clamp(Math.round((this.width - left) * scale) - x0, 1, this.overlay.width - x0);
    const height = clamp(Math.round((this.height - top) * scale) - y0, 1, this.overlay.height - y0);
    const sample = (layer, smooth) =>
      this.sample(layer, left + (x0 + 0.5) / scale, top + (y0 + 0.5) / scale, 1 / scale, width, height, smooth);
    const { mode, fill, line, shades, solid, showsMarks } = palette;
    const labels = sample(this.labels, this.smooth);
    const image = new ImageData(width, height);
    const pixels = new Uint32Array(image.data.buffer);
    if (mode === "uncertainty") {
      this.uncertainty && sample(this.uncertainty, false).forEach((shade, at) => {
        if (line[labels[at]] && labels[at] !== DAMAGED) pixels[at] = shades[shade];
      });
    } else {
      // Each label draws its own side of a boundary.
      const reach = Math.max(1, Math.round(density * (mode === "outlines" ? 1.5 : 1)));
      for (let y = 0, at = 0; y < height; y++) {
        const [up, down] = [Math.min(reach, y) * width, Math.min(reach, height - 1 - y) * width];
        for (let x = 0; x < width; x++, at++) {
          const label = labels[at];
          const isEdge =
            label !== labels[at - up] || label !== labels[at + down] ||
            label !== labels[at - Math.min(reach, x)] || label !== labels[at + Math.min(reach, width - 1 - x)];
          pixels[at] = isEdge ? line[label] : fill[label];
        }
      }
    }
    if (showsMarks && this.marks) {
      // Marks have a dark rim, which sets them off from their own label. A wide one lets the picture through.
      const marks = sample(this.marks, false);
      const [rim, wide] = [packed([0, 0, 0], 1), Math.round(4 * density)];
      const differs = (at, by) => marks[at] !== marks[at - by] || marks[at] !== marks[at + by];
      marks.forEach((mark, at) => {
        if (!solid[mark]) return;
        if (differs(at, 1) || differs(at, width)) pixels[at] = rim;
        else if (differs(at, wide) || differs(at, wide * width)) pixels[at] = solid[mark];
      });
    }
    const context = this.overlay.getContext("2d");
    context.putImageData(image, x0, y0);
    if (!this.marked || this.isFitted) return;
    context.setTransform(scale, 0, 0, scale, -left * scale, -top * scale);
    for (const [color, thickness] of [["#000", 4], ["#fff", 2]]) {
      Object.assign(context, { strokeStyle: color, lineWidth: thickness / this.zoom });
      context.strokeRect(...this.marked);
    }
  }

  // A layer's values on a grid of places. If `smooth`, the four nearest cells vote by their bilinear weights.
  sample({ cells, shape: [rows, columns], step }, left, top, spacing, width, height, smooth) {
    const taps = (start, count, cell, limit) => {
      const [low, high, share] = [new Int32Array(count), new Int32Array(count), new Float32Array(count)];
      for (let at = 0; at < count; at++) {
        const place = clamp((start + at * spacing) / cell / step - 0.5, 0, limit - 1);
        [low[at], high[at], share[at]] = smooth ? [place, Math.ceil(place), place % 1] : [place + 0.5, place + 0.5, 0];
      }
      return [low, high, share];
    };
    const [lefts, rights, across] = taps(left, width, this.cell[1], columns);
    const [tops, bottoms, down] = taps(top, height, this.cell[0], rows);
    const [values, votes] = [new Uint8Array(width * height), new Float32Array(256)];
    for (let y = 0, at = 0; y < height; y++) {
      const upper = tops[y] * columns, lower = bottoms[y] * columns, v = down[y];
      for (let x = 0; x < width; x++, at++) {
        const a = cells[upper + lefts[x]], b = cells[upper + rights[x]], c = cells[lower + lefts[x]], d = cells[lower + rights[x]];
        let best = a;
        if (a !== b || a !== c || a !== d) {
          const u = across[x];
          votes[a] = votes[b] = votes[c] = votes[d] = 0;
          votes[a] += (1 - u) * (1 - v);
          votes[b] += u * (1 - v);
          votes[c] += (1 - u) * v;
          votes[d] += u * v;
          if (votes[b] > votes[best]) best = b;
          if (votes[c] > votes[best]) best = c;
          if (votes[d] > votes[best]) best = d;
        }
        values[at] = best;
      }
    }
    return values;
  }

  // A round length of up to a quarter of the stage.
  drawScale() {
    const perPixel = (this.meters ?? 1) / this.zoom;
    const most = (this.stage.clientWidth / 4) * perPixel;
    const power = 10 ** Math.floor(Math.log10(most));
    const length = power * ([5, 2].find((step) => step * power <= most) ?? 1);
    const [unit, size] = this.meters ? (UNITS.find((each) => length >= each[1] * 0.99) ?? UNITS.at(-1)) : ["px", 1];
    const bar = this.stage.querySelector(".scale");
    bar.style.width = `${length / perPixel}px`;
    bar.firstChild.textContent = `${(length / size).toLocaleString("en")} ${unit}`;
  }
}

readControls();
const viewers = [...document.querySelectorAll(".stage")].map((stage) => new Viewer(stage));

function applyControls(shown = viewers) {
  readControls();
  for (const viewer of shown) viewer.redraw();
}

function isInSight({ stage }) {
  const { top, bottom } = stage.getBoundingClientRect();
  return bottom > 0 && top < innerHeight;
}

// Hundreds of maps could not follow the slider, so the rest wait until it is let go.
controls.addEventListener("input", () => applyControls(viewers.filter(isInSight)));
controls.addEventListener("change", () => applyControls());
addEventListener("wheel", (event) => event.defaultPrevented || (scrolledAt = event.timeStamp), { passive: true });
document.addEventListener("click", ({ target }) => {
  const place = target.closest("[data-place]")?.dataset.place.split(" ").map(Number);
  if (place) viewers[place[0]].showExample(...place.slice(1));
  if (!target.dataset.all) return;
  for (const each of switches) each.checked = target.dataset.all === "on";
  applyControls();
});
addEventListener("load", async () => {
  for (const viewer of viewers) await viewer.load();
});
