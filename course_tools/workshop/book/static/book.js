// After a search, Sphinx marks the matches in the page. Go to the first, unfolding it if need be.

addEventListener("load", () => {
  const matches = [...document.querySelectorAll("article .highlighted")];
  const first = matches.find((match) => !match.closest("details")) ?? matches[0];
  if (!first || location.hash) return;
  for (let fold = first; (fold = fold.parentElement.closest("details")); ) fold.open = true;
  first.scrollIntoView({ block: "center" });
});
