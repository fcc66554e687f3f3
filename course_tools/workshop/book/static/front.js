// The front page's layer is cut and joined again by itself, until the reader takes over.

const cutting = document.querySelector(".cutting");
const [uncut, cut] = cutting.querySelectorAll("input");
const button = cutting.querySelector("button");
const MILLISECONDS_FOR_EACH = 3000;
let timer = null;

function play() {
  timer = setInterval(() => ((cut.checked ? uncut : cut).checked = true), MILLISECONDS_FOR_EACH);
  button.textContent = "Pause";
}

function pause() {
  clearInterval(timer);
  timer = null;
  button.textContent = "Play";
}

button.hidden = false;
button.addEventListener("click", () => (timer === null ? play() : pause()));
for (const choice of [uncut, cut]) choice.addEventListener("click", pause);
if (!matchMedia("(prefers-reduced-motion: reduce)").matches) {
  uncut.checked = true;
  play();
}
