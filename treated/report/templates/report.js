const PAGE = 8;

for (const section of document.querySelectorAll(".examples")) {
  const form = section.querySelector("form");
  const more = section.querySelector("button");
  const { search, attack, flagged, detector, whole, count } = form.elements;
  const examples = [...section.querySelectorAll("article")].map((card) => ({
    card,
    words: [".about", ".text"].map((part) => card.querySelector(part).textContent).join(" ").toLowerCase(),
    verdicts: new Map([...card.querySelectorAll("li")].map(({ dataset }) => [dataset.detector, dataset.flagged])),
  }));
  let limit = PAGE;

  const show = () => {
    const terms = search.value.toLowerCase().split(/\s+/);
    let matches = 0;
    for (const { card, words, verdicts } of examples) {
      const match =
        (!attack.value || card.dataset.attack === attack.value) &&
        (!flagged.value || verdicts.get(detector.value) === flagged.value) &&
        terms.every((term) => words.includes(term));
      card.hidden = !match || ++matches > limit;
    }
    section.classList.toggle("folded", !whole.checked);
    detector.disabled = !flagged.value;
    more.hidden = matches <= limit;
    count.value = `${matches} of ${examples.length} match`;
  };

  form.addEventListener("input", (event) => {
    if (event.target !== whole) limit = PAGE;
    show();
  });
  form.addEventListener("submit", (event) => event.preventDefault());
  more.addEventListener("click", () => {
    limit += 3 * PAGE;
    show();
  });
  show();
}

for (const link of document.querySelectorAll('a[href^="#run-"]')) {
  link.addEventListener("click", () => (document.querySelector(link.hash).open = true));
}
