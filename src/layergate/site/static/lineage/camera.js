// Pans and zooms. A position is the point at the centre and the scale, so a link fits any screen.
class Camera {
  static READABLE = 0.78;

  constructor(canvas, world, onMove) {
    Object.assign(this, { canvas, world, onMove, position: [0, 0, 1], dragged: 0 });
    canvas.addEventListener("pointerdown", (event) => {
      this.pointer = event;
      this.dragged = 0;
    });
    canvas.addEventListener("pointermove", (event) => {
      if (!event.buttons || event.pointerId !== this.pointer?.pointerId) return;
      const [right, down] = [event.clientX - this.pointer.clientX, event.clientY - this.pointer.clientY];
      this.pointer = event;
      this.dragged += Math.hypot(right, down);
      this.pan(-right, -down);
    });
    canvas.addEventListener("wheel", (event) => {
      event.preventDefault();
      const { left, top, width, height } = canvas.getBoundingClientRect();
      this.zoom(Math.exp(-event.deltaY / 400), event.clientX - left - width / 2, event.clientY - top - height / 2);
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

  show(position) {
    const [x, y, scale] = (this.position = position);
    const { clientWidth, clientHeight } = this.canvas;
    this.world.setAttribute("transform", `translate(${clientWidth / 2} ${clientHeight / 2}) scale(${scale}) translate(${-x} ${-y})`);
  }

  move(position) {
    this.show(position);
    this.onMove([Math.round(position[0]), Math.round(position[1]), Number(position[2].toPrecision(3))]);
  }

  pan(right, down) {
    const [x, y, scale] = this.position;
    this.move([x + right / scale, y + down / scale, scale]);
  }

  // The point that is this far from the centre stays where it is.
  zoom(factor, right = 0, down = 0) {
    const [x, y, scale] = this.position;
    const next = Math.min(Math.max(scale * factor, 0.02), 3);
    this.move([x + right / scale - right / next, y + down / scale - down / next, next]);
  }

  // All of the drawing or, where that would be too small to read, as much as fits around one place.
  framing({ x, y, width, height }, place) {
    const { clientWidth, clientHeight } = this.canvas;
    const scale = Math.max(Math.min(clientWidth / width, clientHeight / height, 1.1), place ? Camera.READABLE : 0);
    const centre = (start, length, room, wanted) =>
      length <= room + 1 ? start + length / 2 : Math.min(Math.max(wanted, start + room / 2), start + length - room / 2);
    return [centre(x, width, clientWidth / scale, place?.x + BOX.width / 2), centre(y, height, clientHeight / scale, place?.y), scale];
  }
}
