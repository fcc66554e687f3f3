// Keys move through a deck, and each slide shrinks until it fits.
// This runs before the slides have arrived, so that the keys work as soon as the first is in sight.

const slides = document.getElementsByTagName("section"); // a live list, which grows as they come
const inView = () => Math.round(scrollY / innerHeight);
const STEPS = {
  ArrowRight: 1, ArrowDown: 1, PageDown: 1, " ": 1, End: Infinity,
  ArrowLeft: -1, ArrowUp: -1, PageUp: -1, Home: -Infinity,
};

// A control that was worked by the pointer does not keep the keys.
let wasPointedAt = false;
addEventListener("pointerdown", () => (wasPointedAt = true));

function isForAControl({ key, target }) {
  if (wasPointedAt || key.startsWith("Page")) return false;
  return target.matches(key === " " ? "summary, button, select" : "input, select");
}

function move(step) {
  const next = slides[Math.max(0, Math.min(inView() + step, slides.length - 1))];
  next.scrollIntoView();
  next.focus({ preventScroll: true });
}

// Tab goes round the slide in view, and so never scrolls to another.
function tabRound(slide, step) {
  const controls = [...slide.querySelectorAll("a, button, input, select, summary, [tabindex]")];
  const stops = [slide, ...controls.filter((control) => control.tabIndex >= 0 && control.checkVisibility())];
  const now = Math.max(0, stops.indexOf(document.activeElement));
  stops.at((now + step) % stops.length).focus({ preventScroll: true });
  wasPointedAt = false;
}

addEventListener("keydown", (event) => {
  const isElsewhere = event.altKey || event.ctrlKey || event.metaKey || document.querySelector("dialog[open]");
  if (isElsewhere || event.defaultPrevented) return;
  if (event.key === "Escape") {
    slides[inView()].focus({ preventScroll: true });
  } else if (event.key === "Tab") {
    event.preventDefault();
    tabRound(slides[inView()], event.shiftKey ? -1 : 1);
  } else if (event.key in STEPS && !isForAControl(event)) {
    event.preventDefault();
    move(event.key === " " && event.shiftKey ? -1 : STEPS[event.key]);
  }
});

function fit(slide) {
  const overflows = () => slide.scrollHeight > slide.clientHeight || slide.scrollWidth > slide.clientWidth;
  for (let size = 100; size >= 60; size -= 5) {
    slide.style.fontSize = `${size}%`;
    if (!overflows()) break;
  }
}

for (const kind of ["load", "resize"]) addEventListener(kind, () => [...slides].forEach(fit));
addEventListener("toggle", ({ target }) => target.matches("details") && fit(target.closest("section")), true);
