// Arrow keys move through a deck, and each slide shrinks until it fits.
// This runs before the slides have arrived, so that the keys work as soon as the first is in sight.

const slides = document.getElementsByTagName("section"); // a live list, which grows as they come
const inView = () => Math.round(scrollY / innerHeight);

// The slide in view takes the focus, so that Tab goes on from there.
function focusOn(slide) {
  if (slide && !slide.contains(document.activeElement)) slide.focus({ preventScroll: true });
}

addEventListener("keydown", (event) => {
  if (event.key === "Tab") focusOn(slides[inView()]);
  const isForAControl = event.target.matches("input, select") && event.key.startsWith("Arrow");
  const step = { ArrowRight: 1, ArrowDown: 1, PageDown: 1, ArrowLeft: -1, ArrowUp: -1, PageUp: -1 }[event.key];
  if (!step || isForAControl || event.altKey) return;
  event.preventDefault();
  const next = slides[inView() + step];
  next?.scrollIntoView();
  focusOn(next);
});

function fit(slide) {
  const overflows = () => slide.scrollHeight > slide.clientHeight || slide.scrollWidth > slide.clientWidth;
  for (let size = 100; size >= 60; size -= 5) {
    slide.style.fontSize = `${size}%`;
    if (!overflows()) break;
  }
}

for (const kind of ["load", "resize"]) addEventListener(kind, () => [...slides].forEach(fit));
addEventListener("toggle", (event) => fit(event.target.closest("section")), true);
