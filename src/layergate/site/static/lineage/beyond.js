// What lies out of view: the headings of the lanes, and the boxes beyond each side.
const SIDES = {
  left: { arrow: "←", past: (place, seen) => seen.x - place.x },
  right: { arrow: "→", past: (place, seen) => place.x + place.width - seen.x - seen.width },
  up: { arrow: "↑", past: (place, seen) => seen.y - place.y },
  down: { arrow: "↓", past: (place, seen) => place.y + place.height - seen.y - seen.height },
};

// They stay at the top of the canvas once the drawing's own have left it, or are too small to read.
function showHeadings(holder, camera, { lanes }) {
  const [seen, scale] = [camera.window(), camera.position[2]];
  holder.hidden = seen.y < -SPACE.heading + 10 && scale >= Camera.FAR;
  holder.replaceChildren(...lanes.filter(({ x, width }) => x + width > seen.x).map(({ layer, x }) => {
    const heading = element("span", {}, layer.toUpperCase());
    heading.style.left = `${Math.max(x - seen.x, 0) * scale}px`;
    return heading;
  }));
}

// Each side's button counts them, and moves to the nearest.
function showBeyond(holder, camera, { places }) {
  const seen = camera.window();
  for (const [side, { arrow, past }] of Object.entries(SIDES)) {
    const beyond = [...places.values()].filter((place) => past(place, seen) > 1);
    const moveThere = () => {
      const [x, y, scale] = camera.position;
      const distance = (place) => Math.hypot(place.x + place.width / 2 - x, middle(place) - y);
      const place = beyond.reduce((a, b) => (distance(b) < distance(a) ? b : a));
      camera.move([place.x + place.width / 2, middle(place), scale]);
    };
    Object.assign(holder.querySelector(`.${side}`), { hidden: !beyond.length, textContent: `${arrow} ${beyond.length} more`, onclick: moveThere });
  }
}
