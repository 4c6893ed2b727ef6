// At each side of the drawing, a button that counts the boxes beyond it and moves towards the nearest of them.
const SIDES = {
  left: { arrow: "←", past: (place, seen) => seen.x - place.x },
  right: { arrow: "→", past: (place, seen) => place.x + place.width - seen.x - seen.width },
  up: { arrow: "↑", past: (place, seen) => seen.y - place.y },
  down: { arrow: "↓", past: (place, seen) => place.y + place.height - seen.y - seen.height },
};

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
