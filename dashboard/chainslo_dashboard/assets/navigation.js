// Keeps the page in step with the address: follows links without a reload, and refreshes.
(() => {
  const narrow = matchMedia("(max-width: 760px)");
  const root = document.documentElement;
  const here = () => location.pathname + location.search;
  // Ticks are counted, not timed: a busy tab takes a while to draw an answer that has come.
  const TICK_MS = 500;
  const TICKS_UNDRAWN = 8;
  const TICKS_UNANSWERED = 120;

  let asked = { serial: 0 };
  let shown = null;
  let shownAt = 0;
  let scrollWhenDrawn = history.state?.scroll ?? null;
  let revealWhenDrawn = null;
  history.scrollRestoration = "manual";

  function ask(refresh) {
    asked = { serial: asked.serial + 1, busyTicks: 0, idleTicks: 0 };
    if (!refresh) root.classList.add("loading");
    dash_clientside.set_props("visit", {
      data: {
        serial: asked.serial,
        address: here(),
        origin: location.origin,
        narrow: narrow.matches,
        showing: refresh && shown?.address === here() ? shown.title : null,
      },
    });
  }

  const keepPlace = () => history.replaceState({ scroll: scrollY }, "");

  function go(address, { toTop = false, replace = false } = {}) {
    const to = new URL(address, location.href);
    scrollWhenDrawn = toTop || to.pathname !== location.pathname ? 0 : null;
    keepPlace();
    history[replace || to.href === location.href ? "replaceState" : "pushState"](null, "", to);
    ask(false);
  }

  const isBusy = () => document.querySelector("#body[data-dash-is-loading]") !== null;

  // The server then answers with its sign-in page, and comes back here afterwards.
  async function reloadIfSignedOut() {
    const answer = await fetch("/_dash-layout").catch(() => null);
    if (answer?.status === 401) location.reload();
  }

  function refreshIfDue() {
    if (!asked.serial || document.hidden) return;
    if (shown?.serial !== asked.serial) {
      const lost = isBusy()
        ? ++asked.busyTicks > TICKS_UNANSWERED
        : ++asked.idleTicks > TICKS_UNDRAWN;
      if (lost) root.classList.add("lost");
      if (lost && !isBusy()) reloadIfSignedOut();
      if (lost && !isBusy()) ask(true);
      return;
    }
    const due = shown.refresh_seconds && Date.now() - shownAt > shown.refresh_seconds * 1000;
    // Redrawing would take away text that the reader is about to copy, or is typing.
    const typing = document.activeElement?.matches("#body input");
    if (due && getSelection().isCollapsed && !typing) ask(true);
  }

  function restoreScroll(top, framesLeft = 60) {
    scrollTo(0, top);
    if (scrollY < top - 1 && framesLeft) {
      requestAnimationFrame(() => restoreScroll(top, framesLeft - 1));
    }
  }

  addEventListener("click", (event) => {
    if (event.button || event.metaKey || event.ctrlKey || event.shiftKey || event.altKey) return;
    // A click anywhere in a grid's row follows the row's own link.
    const link =
      event.target.closest("a[href]") ??
      (getSelection().isCollapsed && event.target.closest(".ag-row")?.querySelector("a.row-link"));
    if (!link || link.target || link.hasAttribute("download")) return;
    if (link.origin !== location.origin) return;
    event.preventDefault();
    revealWhenDrawn = link.matches("#waterfall a.name") ? "#inspector h2" : null;
    go(link.href, {
      toTop: link.classList.contains("turn"),
      replace: link.closest("#waterfall") !== null,
    });
  });

  addEventListener("click", async ({ target }) => {
    if (!target.dataset?.copy) return;
    // A page that is not served over TLS has no clipboard, so there the text is shown to select.
    if (!navigator.clipboard) return void prompt("Copy this:", target.dataset.copy);
    await navigator.clipboard.writeText(target.dataset.copy);
    target.textContent = "Copied";
  });

  addEventListener("submit", (event) => {
    event.preventDefault();
    const to = new URL(location.href);
    const fields = new FormData(event.target);
    // A whole id names its runs, so no other filter should hide them.
    if (fields.get("search")?.trim()) to.search = "";
    for (const name of ["page", "as_of"]) to.searchParams.delete(name);
    for (const [name, value] of fields) {
      if (value.trim()) to.searchParams.set(name, value.trim());
      else to.searchParams.delete(name);
    }
    go(to);
  });

  addEventListener("popstate", () => {
    scrollWhenDrawn = history.state?.scroll ?? 0;
    ask(false);
  });
  addEventListener("beforeunload", keepPlace);
  narrow.addEventListener("change", () => asked.serial && ask(true));
  setInterval(refreshIfDue, TICK_MS);

  const triggers = () =>
    dash_clientside.callback_context.triggered.filter(({ prop_id }) => prop_id.startsWith("{"));

  window.dash_clientside = window.dash_clientside ?? {};
  dash_clientside.chainslo = {
    drawn(page) {
      if (!page) return ask(false);
      [shown, shownAt] = [page, Date.now()];
      if (page.serial !== asked.serial) return;
      document.title = `${page.title} · chainslo`;
      root.classList.remove("loading", "lost");
      root.dataset.drawn = page.serial;
      if (scrollWhenDrawn !== null) restoreScroll(scrollWhenDrawn);
      if (revealWhenDrawn) {
        document.querySelector(revealWhenDrawn)?.scrollIntoView({ block: "nearest" });
      }
      scrollWhenDrawn = revealWhenDrawn = null;
    },

    chosen() {
      for (const { prop_id, value } of triggers()) {
        const control = JSON.parse(prop_id.slice(0, prop_id.lastIndexOf(".")));
        if ((value ?? "") !== control.shown) return go(value || control.cleared);
      }
    },

    acted() {
      // The rollup and the pager need a moment to follow.
      if (!triggers().some(({ value }) => /^(Marked|Done)/.test(value))) return;
      for (const wait of [1500, 5000]) setTimeout(() => ask(true), wait);
    },

    pointClicked() {
      const address = triggers()[0]?.value?.points?.find((point) => point.customdata)?.customdata;
      if (address) go(address);
    },
  };
})();
