// Pans and zooms. A position is the point at the centre and the scale, so a link fits any screen.
class Camera {
  static FAR = 0.4; // below this no text can be read
  static SMALLEST = 0.7;
  static READABLE = 0.9;

  // `onShow` hears of every new position, and `onMove` of those that the user chose.
  constructor(canvas, world, onShow, onMove) {
    Object.assign(this, { canvas, world, onShow, onMove, position: [0, 0, 1], pointers: new Map(), dragged: 0 });
    canvas.addEventListener("pointerdown", (event) => {
      if (event.button) return;
      if (event.isPrimary) [this.pointers, this.dragged] = [new Map(), 0];
      this.pointers.set(event.pointerId, this.fromCentre(event));
    });
    addEventListener("pointermove", (event) => event.buttons && this.pointers.has(event.pointerId) && this.drag(event));
    for (const name of ["pointerup", "pointercancel"]) addEventListener(name, (event) => this.pointers.delete(event.pointerId));
    canvas.addEventListener("wheel", (event) => {
      event.preventDefault();
      this.zoom(Math.exp(-event.deltaY / (event.ctrlKey ? 100 : 400)), ...this.fromCentre(event)); // a touchpad's pinch comes with Ctrl
    }, { passive: false });
    canvas.addEventListener("keydown", (event) => {
      const step = { ArrowLeft: [-80, 0], ArrowRight: [80, 0], ArrowUp: [0, -80], ArrowDown: [0, 80] }[event.key];
      const factor = { "+": 1.25, "=": 1.25, "-": 0.8 }[event.key];
      if (event.ctrlKey || event.metaKey || event.altKey || !(step || factor)) return;
      event.preventDefault();
      step ? this.pan(...step) : this.zoom(factor);
    });
    addEventListener("resize", () => this.show(this.position));
  }

  fromCentre({ clientX, clientY }) {
    const { left, top, width, height } = this.canvas.getBoundingClientRect();
    return [clientX - left - width / 2, clientY - top - height / 2];
  }

  // One pointer pans. With two, what is under each finger stays under it.
  drag(event) {
    const [before, now] = [this.pointers.get(event.pointerId), this.fromCentre(event)];
    const other = [...this.pointers].find(([id]) => id !== event.pointerId)?.[1];
    const distance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);
    this.pointers.set(event.pointerId, now);
    this.dragged += distance(before, now);
    if (!other) return this.pan(before[0] - now[0], before[1] - now[1]);
    const between = (point) => [(point[0] + other[0]) / 2, (point[1] + other[1]) / 2];
    this.zoom(Math.max(distance(now, other), 1) / Math.max(distance(before, other), 1), ...between(before));
    this.pan((before[0] - now[0]) / 2, (before[1] - now[1]) / 2);
  }

  // The part of the drawing that is in view.
  window() {
    const [x, y, scale] = this.position;
    const [width, height] = [this.canvas.clientWidth / scale, this.canvas.clientHeight / scale];
    return { x: x - width / 2, y: y - height / 2, width, height };
  }

  show(position) {
    const [x, y, scale] = (this.position = position);
    const { clientWidth, clientHeight } = this.canvas;
    this.world.setAttribute("transform", `translate(${clientWidth / 2} ${clientHeight / 2}) scale(${scale}) translate(${-x} ${-y})`);
    this.canvas.classList.toggle("far", scale < Camera.FAR);
    this.onShow();
  }

  move(position) {
    this.show(position);
    this.onMove(this.rounded());
  }

  rounded() {
    const [x, y, scale] = this.position;
    return [Math.round(x), Math.round(y), Number(scale.toPrecision(3))];
  }

  pan(right, down) {
    const [x, y, scale] = this.position;
    this.move([x + right / scale, y + down / scale, scale]);
  }

  // The point that is this far from the centre stays where it is.
  zoom(factor, right = 0, down = 0) {
    const [x, y, scale] = this.position;
    const next = Math.min(Math.max(scale * factor, 0.005), 3);
    this.move([x + right / scale - right / next, y + down / scale - down / next, next]);
  }

  // All of the drawing or, where that would be too small to read, as much as fits around one place.
  framing({ x, y, width, height }, place) {
    const { clientWidth, clientHeight } = this.canvas;
    const fitting = Math.min(clientWidth / width, (clientHeight - 48) / height, 1.1); // clear of the headings
    const scale = place && fitting < Camera.SMALLEST ? Camera.READABLE : fitting;
    const centre = (start, length, room, wanted) =>
      length <= room + 1 ? start + length / 2 : Math.min(Math.max(wanted, start + room / 2), start + length - room / 2);
    return [centre(x, width, clientWidth / scale, place?.x + place?.width / 2), centre(y, height, clientHeight / scale, place?.y + place?.height / 2), scale];
  }
}
