// Every page works without this. It adds the two switches, search, copying, and following a running run.
(() => {
  const root = document.documentElement;
  const all = (selector, within = document) => [...within.querySelectorAll(selector)];
  const remembered = (key, value) => {
    try {
      return value ? localStorage.setItem(`evx-${key}`, value) : localStorage.getItem(`evx-${key}`);
    } catch {
      return null; // Storage may be turned off.
    }
  };

  root.classList.add("js");
  if (remembered("theme")) root.dataset.theme = remembered("theme");

  function swapTheme() {
    const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    remembered("theme", (root.dataset.theme = dark ? "light" : "dark"));
  }

  // Each data-zh attribute holds the wording that is not on show.
  function swapLanguage() {
    const chinese = root.lang === "en";
    root.lang = chinese ? "zh-Hans" : "en";
    for (const each of all("[data-zh]")) [each.textContent, each.dataset.zh] = [each.dataset.zh, each.textContent];
    for (const name of ["aria-label", "placeholder", "title"]) {
      for (const each of all(`[data-zh-${name}]`)) {
        const shown = each.getAttribute(name);
        each.setAttribute(name, each.getAttribute(`data-zh-${name}`));
        each.setAttribute(`data-zh-${name}`, shown);
      }
    }
    Object.assign(all("[data-switch=language]")[0], chinese ? { textContent: "English", lang: "en" } : { textContent: "中文", lang: "zh-Hans" });
  }

  function search(input) {
    const wanted = input.value.trim().toLowerCase();
    const items = all("[data-item]", input.closest("[data-searchable]"));
    const ranges = [];
    for (const item of items) {
      item.hidden = !item.textContent.toLowerCase().includes(wanted);
      const texts = document.createTreeWalker(item, NodeFilter.SHOW_TEXT);
      while (wanted && !item.hidden && texts.nextNode()) {
        const node = texts.currentNode;
        const text = node.data.toLowerCase().slice(0, node.length);
        for (let at = text.indexOf(wanted); at >= 0 && ranges.length < 2000; at = text.indexOf(wanted, at + wanted.length)) {
          ranges.push(new StaticRange({ startContainer: node, startOffset: at, endContainer: node, endOffset: at + wanted.length }));
          for (let box = node.parentElement; (box = box.closest("details")); box = box.parentElement) box.open = true;
        }
      }
    }
    input.nextElementSibling.textContent = wanted && `${items.filter((item) => !item.hidden).length} / ${items.length}`;
    CSS.highlights?.set("found", new Highlight(...ranges));
  }

  // The text stays selected, for where the clipboard is not to be had.
  function copy(text) {
    getSelection().selectAllChildren(text);
    navigator.clipboard?.writeText(text.textContent).catch(() => {});
  }

  async function follow() {
    const state = await (await fetch("revision")).json();
    const stale = document.getElementById("stale");
    if (stale) [stale.hidden, stale.lastElementChild.textContent] = [!state.problem, state.problem];
    const reading = all("input[type=search]").some((input) => input.value) || all(".steps > li, .advice details[open]").length;
    if (state.revision !== root.dataset.revision && !reading) location.reload();
    else setTimeout(() => follow().catch(() => {}), 1000);
  }

  addEventListener("DOMContentLoaded", () => {
    if ((remembered("language") ?? navigator.language).startsWith("zh")) swapLanguage();
    if (root.dataset.revision) follow().catch(() => {}); // It ends when the server does.
  });
  addEventListener("input", ({ target }) => target.matches(".search input") && search(target));
  addEventListener("click", (event) => {
    const button = event.target.closest("button, .skip");
    if (button?.dataset.switch === "theme") swapTheme();
    if (button?.dataset.switch === "language") swapLanguage(), remembered("language", root.lang);
    if (button?.matches("[data-copy]")) copy(button.previousElementSibling);
    if (button?.matches(".skip")) event.preventDefault(), document.getElementById("main").focus();
  });
})();
