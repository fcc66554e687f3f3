// After a search, Sphinx marks the words in the page. Go to the best mark, unfolding it if need be.

function worth(mark) {
  const passage = mark.closest("p, li, td, pre, h1, h2, h3") ?? mark;
  const marks = [...passage.querySelectorAll(".highlighted")];
  const nWords = new Set(marks.map((each) => each.textContent.toLowerCase())).size;
  const isDefinedHere = Boolean(mark.closest("strong"));
  const isInTheOpen = !mark.closest("details");
  return 4 * nWords + 2 * isDefinedHere + isInTheOpen;
}

function goToTheBestMark() {
  const chosen = document.querySelector(":target")?.closest("section") ?? document.querySelector("article");
  const marks = [...chosen.querySelectorAll(".highlighted")];
  if (marks.length === 0) return;
  const best = marks.reduce((first, later) => (worth(later) > worth(first) ? later : first));
  for (let fold = best.closest("details"); fold; fold = fold.parentElement.closest("details")) fold.open = true;
  best.scrollIntoView({ block: "center", behavior: "instant" });
}

// The marks may come before or after the pictures, which move the text as they arrive.
const isLoaded = new Promise((resolve) => addEventListener("load", resolve));
const isMarked = new Promise((resolve) => {
  const marks = document.getElementsByClassName("highlighted");
  const observer = new MutationObserver(() => {
    if (marks.length === 0) return;
    observer.disconnect();
    resolve();
  });
  addEventListener("DOMContentLoaded", () => observer.observe(document.body, { childList: true, subtree: true }));
});
Promise.all([isLoaded, isMarked]).then(() => requestAnimationFrame(goToTheBestMark));
