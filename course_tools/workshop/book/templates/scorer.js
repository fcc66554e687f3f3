// How Sphinx ranks a search's results. The terms of the glossary are its "objects", and come first.

var Scorer = {
  objNameMatch: 40,
  objPartialMatch: 30,
  objPrio: {},
  objPrioDefault: 0,
  title: 15,
  partialTitle: 7,
  term: 5,
  partialTerm: 2,

  score([page, title, _anchor, _about, score, _file, kind]) {
    if (kind === "object") return scoreOfTerm(title, page);
    if (pagesThatTeach.has(page)) return score + 20;
    return /^\d/.test(page) ? score : score - 1; // a lesson, before a page that lists them
  },
};

const pagesThatTeach = new Set(); // Sphinx scores the terms before the pages

// A term that is the whole query comes before one that holds it. Then the earlier lesson is first.
function scoreOfTerm(term, page) {
  const wordsOf = (text) => ` ${splitQuery(text.toLowerCase()).join(" ")}`;
  const query = wordsOf(new URLSearchParams(location.search).get("q"));
  const names = term.split(/, | \(/).map(wordsOf);
  if (!names.some((name) => name.includes(query))) return 0; // as "rope" is only inside "property"
  pagesThatTeach.add(page);
  return (names.includes(query) ? 200 : 100) - parseInt(page);
}
