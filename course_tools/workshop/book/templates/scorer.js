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

  // Among terms, prefer one that is the whole query, then one that starts with it, then a shorter one.
  score([page, title, _anchor, _about, score, _file, kind]) {
    const wordsOf = (text) => splitQuery(text.toLowerCase()).join(" ");
    if (kind !== "object") return /^\d/.test(page) ? score : score - 1; // a lesson, before a list of them
    const query = wordsOf(new URLSearchParams(location.search).get("q"));
    const names = title.split(/, | \(/).map(wordsOf);
    if (names.includes(query)) return 100;
    if (names.some((name) => name.startsWith(query))) return 80 - title.length / 100;
    if (names.some((name) => ` ${name}`.includes(` ${query}`))) return 60 - title.length / 100;
    return 0; // the query is only inside a word, as "rope" is in "property"
  },
};
